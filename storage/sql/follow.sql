-- What the cursor runs, to find what a trace has gained.

-- The highest ids so far, then those that have expired.
-- name: read_position
SELECT (SELECT coalesce(max(id), 0) FROM _event),
       max(last_gauge, (SELECT coalesce(max(id), 0) FROM _gauge)),
       (SELECT coalesce(max(id), 0) FROM _finish),
       max(last_request, (SELECT coalesce(max(id), 0) FROM _request)),
       max(chunk, (SELECT coalesce(max(id), 0) FROM _chunk)),
       last_event,
       last_gauge,
       coalesce((SELECT f.id - (f.chunk > h.chunk) FROM _finish f ORDER BY f.id LIMIT 1), 0)
FROM _horizon h;

-- The requests with events after ?2, which came in chunk ?1 or later, and the first of those.
-- name: grown_requests
SELECT r.id, (SELECT min(first_event) FROM _piece WHERE request = r.id AND first_event > ?2) AS first
FROM _request r
WHERE r.id IN (SELECT q.id FROM _touch t
               CROSS JOIN _request q ON q.id BETWEEN t.first_request AND t.last_request
               WHERE t.chunk >= ?1)
  AND +r.name IS NOT NULL AND first IS NOT NULL;

-- name: earlier_pieces
SELECT first_event, events FROM _piece WHERE request = ?1 AND first_event < ?2
ORDER BY first_event DESC;

-- name: finished_spans
SELECT s.id, s.parent, s.shape, s.thread, s.start_ns, s.duration_ns, s.items, NULL, 0
FROM _finish f CROSS JOIN _span s ON s.id BETWEEN f.first_span AND f.last_span
WHERE f.id > ?1;
