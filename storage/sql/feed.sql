-- What the feed runs, to read a trace's rows chunk by chunk.

-- The last column is the last finish of the chunk, if it has one after ?2.
-- name: feed_chunk
SELECT id, last_event, last_gauge,
       coalesce((SELECT f.id - 1 FROM _finish f WHERE f.id > ?2 AND f.chunk > c.id ORDER BY f.id),
                (SELECT max(id) FROM _finish), 0)
FROM _chunk c WHERE id >= ?1 ORDER BY id LIMIT 1;

-- The times of the rows that a position names.
-- name: feed_witnesses
SELECT (SELECT time_ns FROM _event WHERE id = ?1),
       (SELECT time_ns FROM _gauge WHERE id = ?2),
       (SELECT s.start_ns FROM _finish f CROSS JOIN _span s ON s.id = f.last_span WHERE f.id = ?3);

-- name: feed_touched
WITH touched AS (SELECT DISTINCT q.id FROM _touch t
                 CROSS JOIN _request q ON q.id BETWEEN t.first_request AND t.last_request
                 WHERE t.chunk = ?1)

-- name: feed_pieces
SELECT p.first_event, (SELECT name FROM _request WHERE id = p.request), p.events
FROM touched CROSS JOIN _piece p ON p.request = touched.id AND p.first_event BETWEEN ?2 AND ?3;

-- name: feed_members
SELECT m.span, (SELECT name FROM _request WHERE id = m.request), 0
FROM touched
CROSS JOIN _member m ON m.request = touched.id
WHERE m.span BETWEEN (SELECT min(first_span) FROM _finish WHERE id BETWEEN ?2 AND ?3)
                 AND (SELECT max(last_span) FROM _finish WHERE id BETWEEN ?2 AND ?3);

-- name: feed_open_members
SELECT span, (SELECT name FROM _request WHERE id = request), 0 FROM _open_member WHERE span > ?1;

-- name: feed_events
SELECT feed_event(id, time_ns, shape, thread, chunk_id, metadata)
FROM _event WHERE id BETWEEN ?1 AND ?2;

-- name: feed_gauges
SELECT id, time_ns, shape, thread, request, value, metadata FROM _gauge WHERE id BETWEEN ?1 AND ?2;

-- name: feed_span
SELECT s.id, s.parent, s.shape, s.thread, s.start_ns, s.duration_ns, s.items, s.metadata, 0,
       (SELECT name FROM _request WHERE id = s.request)

-- name: feed_from_finished
FROM _finish f CROSS JOIN _span s ON s.id BETWEEN f.first_span AND f.last_span
WHERE f.id BETWEEN ?1 AND ?2;

-- name: feed_from_open
FROM _span s WHERE s.id > ?1 AND s.duration_ns IS NULL AND s.chunk >= ?2 ORDER BY s.id LIMIT ?3;
