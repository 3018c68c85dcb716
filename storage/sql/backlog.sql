-- What a shipper of whole requests runs, to find what lies between two watermarks.

-- name: backlog_collected
SELECT collected_ns FROM _chunk ORDER BY id DESC LIMIT 1;

-- name: backlog_span_chunk
SELECT chunk FROM _span WHERE id = ?1;

-- name: backlog_finishes
SELECT first_span, last_span, chunk FROM _finish WHERE id > ?1;

-- The requests in (?1, ?2] that may have changed since chunk ?3, event ?4 and finish ?5; with ?6,
-- also those that have open spans.
-- name: backlog_changed_requests
SELECT r.id FROM _request r
WHERE r.id IN (SELECT q.id FROM _touch t
               CROSS JOIN _request q ON q.id BETWEEN max(t.first_request, ?1 + 1)
                                                 AND min(t.last_request, ?2)
               WHERE t.chunk >= ?3 AND t.last_request > ?1 AND t.first_request <= ?2)
  AND (EXISTS (SELECT 1 FROM _piece WHERE request = r.id AND first_event > ?4)
       OR EXISTS (SELECT 1 FROM _member m CROSS JOIN _span s ON s.id = m.span
                  WHERE m.request = r.id AND s.chunk >= ?3
                    AND m.span >= (SELECT min(first_span) FROM _finish WHERE id > ?5)))
UNION
SELECT request FROM _open_member WHERE ?6 AND request > ?1 AND request <= ?2
ORDER BY 1 LIMIT ?7;

-- name: backlog_new_requests
SELECT id FROM _request WHERE id > ?1 AND id <= ?2 ORDER BY id LIMIT ?3;

-- The next three begin with the columns of all span queries.
-- name: backlog_span
SELECT id, parent, shape, thread, start_ns, duration_ns, items, NULL,
       0, request
FROM _span WHERE id = ?1;

-- name: backlog_finished_loose_spans
SELECT s.id, s.parent, s.shape, s.thread, s.start_ns, s.duration_ns, s.items, s.metadata, 0, f.id
FROM _finish f CROSS JOIN _span s ON s.id BETWEEN f.first_span AND f.last_span
WHERE f.id > ?1 AND f.id <= ?2 AND s.request IS NULL AND s.duration_ns IS NOT NULL
ORDER BY f.id;

-- name: backlog_open_loose_spans
SELECT id, parent, shape, thread, start_ns, NULL, items, metadata, 0, id
FROM _span WHERE id > ?1 AND request IS NULL AND duration_ns IS NULL ORDER BY id;

-- Keys are given out in order, so a process that starts after ?2 has only higher span ids.
-- name: backlog_spans_before
SELECT last_span FROM _chunk WHERE id < ?1 AND collected_ns < ?2 ORDER BY id DESC LIMIT 1;
