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

-- Where the chunks end that come before the first with a time of ?1 or later, if that is past
-- chunk ?2. Finishes are looked through from the newest.
-- name: position_before
SELECT c.last_event, c.last_gauge,
       coalesce((SELECT id FROM _finish WHERE chunk <= c.id ORDER BY id DESC LIMIT 1), 0),
       c.last_request, c.id
FROM _chunk c
WHERE c.id > ?2
  AND c.id = coalesce((SELECT min(id) - 1 FROM _chunk WHERE id >= ?2 AND latest_ns >= ?1),
                      (SELECT max(id) FROM _chunk));

-- name: later_loose_rows
SELECT e.thread, e.time_ns
FROM _request r
CROSS JOIN _piece p ON p.request = r.id AND p.first_event > ?1
CROSS JOIN _event e ON e.id >= p.first_event AND e.id < p.first_event + p.events
WHERE r.name IS NULL
UNION ALL
SELECT thread, time_ns FROM _gauge WHERE id > ?2;

-- name: later_finishes
SELECT first_span, last_span, id FROM _finish WHERE id > ?1 ORDER BY first_span;

-- In the columns of open_spans.
-- name: open_spans_between
SELECT id, parent, shape, thread, start_ns, NULL, items, NULL, 0,
       (SELECT name FROM _request
        WHERE id = coalesce(s.request, (SELECT min(request) FROM _open_member WHERE span = s.id)))
FROM _span s WHERE id BETWEEN ?1 AND ?2 AND duration_ns IS NULL;
