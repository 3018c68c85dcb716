-- What readers run.

-- name: read_shapes
SELECT id, stage, name, device, peer, head, tail FROM _shape
WHERE id BETWEEN ?1 AND ?2 ORDER BY id;

-- name: read_threads
SELECT id, process, tid FROM _thread WHERE id BETWEEN ?1 AND ?2 ORDER BY id;

-- name: count_runs
SELECT count(*) FROM _run;

-- name: read_runs
SELECT id, name, has_admissions AND has_responses, has_admissions FROM _run ORDER BY id;

-- name: read_recordings
SELECT id, run, host, started_ns, ended_ns, channel, io, on_full, clock, finished, retain_ns,
       max_bytes, spool_segment, spool_offset
FROM _recording ORDER BY id;

-- Ids are used again, so they do not give the order.
-- name: read_processes
SELECT id, recording, serial, pid, ppid, command, labels, started_ns, ended_ns,
       events, spans, gauges, expired, exited, last_ns, last_stage, last_name, last_request
FROM _process ORDER BY recording, serial, id;

-- name: read_losses
SELECT process, cause, count, is_drop FROM _loss LEFT JOIN _process p ON p.id = process
ORDER BY p.recording, p.serial, p.id, cause;

-- name: read_sources
SELECT id, path, lines, skipped_lines, first_hash, known_lines, known_hash, is_cut
FROM _source ORDER BY id;

-- name: read_skipped_lines
SELECT source, line, reason FROM _skipped_line ORDER BY rowid;

-- name: read_extent
SELECT min(earliest_ns), max(latest_ns), (SELECT max(id) FROM _span),
       (SELECT collected_ns FROM _horizon), (SELECT count(*) FROM _long_request)
FROM _chunk;

-- name: read_cut_requests
SELECT run, name FROM _request WHERE is_cut AND name IS NOT NULL;

-- name: has_request
SELECT EXISTS (SELECT 1 FROM _request WHERE name = ?1);

-- name: count_events_without_request
SELECT coalesce(sum(p.events), 0)
FROM _request r CROSS JOIN _piece p ON p.request = r.id
WHERE r.name IS NULL AND (?1 = 0 OR r.run = ?1);

-- The ways to choose requests. Each gives their pieces; ?1 is a run or 0.
-- name: pieces_of_all
SELECT r.id, r.run, r.name, p.first_event, p.events, r.is_cut
FROM _request r LEFT JOIN _piece p ON p.request = r.id
WHERE +r.name IS NOT NULL AND (?1 = 0 OR r.run = ?1) AND ?2 IS NULL ORDER BY r.id;

-- name: pieces_in_name_order
SELECT r.id, r.run, r.name, p.first_event, p.events, r.is_cut
FROM _request r LEFT JOIN _piece p ON p.request = r.id
WHERE +r.name IS NOT NULL AND (?1 = 0 OR r.run = ?1) AND ?2 IS NULL
ORDER BY r.name, r.run, p.first_event;

-- name: pieces_of_name
SELECT r.id, r.run, r.name, p.first_event, p.events, r.is_cut
FROM _request r LEFT JOIN _piece p ON p.request = r.id
WHERE r.name = ?2 AND (?1 = 0 OR r.run = ?1) ORDER BY r.run, p.first_event;

-- name: pieces_of_ids
SELECT r.id, r.run, r.name, p.first_event, p.events, r.is_cut
FROM json_each(?2) j CROSS JOIN _request r ON r.id = j.value LEFT JOIN _piece p ON p.request = r.id
WHERE r.name IS NOT NULL AND (?1 = 0 OR r.run = ?1);

-- ?2 maps each request to the first event that is wanted of it.
-- name: pieces_of_tails
SELECT r.id, r.run, r.name, p.first_event, p.events, r.is_cut OR j.value > 0
FROM json_each(?2) j
CROSS JOIN _request r ON r.id = CAST(j.key AS INTEGER)
LEFT JOIN _piece p ON p.request = r.id AND p.first_event >= j.value
WHERE r.name IS NOT NULL AND (?1 = 0 OR r.run = ?1);

-- name: pieces_of_touched
SELECT r.id, r.run, r.name, p.first_event, p.events, r.is_cut
FROM _request r LEFT JOIN _piece p ON p.request = r.id
WHERE r.id IN (SELECT q.id FROM _touch t
               CROSS JOIN _request q ON q.id BETWEEN t.first_request AND t.last_request
               WHERE t.chunk >= ?2)
  AND +r.name IS NOT NULL AND (?1 = 0 OR r.run = ?1)
ORDER BY r.id;

-- name: has_members
SELECT EXISTS (SELECT 1 FROM _member), (SELECT max(id) FROM _request);

-- An aggregate function receives rows faster than stepping a statement does.
-- name: scan_events
SELECT take_event(time_ns, shape, thread, chunk_id) FROM _event WHERE id >= ?1 AND id < ?2;

-- name: scan_events_with_metadata
SELECT take_event(time_ns, shape, thread, chunk_id, metadata)
FROM _event WHERE id >= ?1 AND id < ?2;

-- The same holds for a function in the condition, which can also end the scan, by being true.
-- name: spans_of_request
SELECT 1 FROM _member m CROSS JOIN _span s ON s.id = m.span
WHERE m.request = ?1
  AND take_span(s.id, s.parent, s.shape, s.thread, s.start_ns, s.duration_ns, s.items,
                s.request IS NULL, CASE WHEN ?2 THEN s.metadata END)
LIMIT 1;

-- name: all_spans
SELECT id, parent, shape, thread, start_ns, duration_ns, items, NULL, 0 FROM _span ORDER BY id;

-- name: spans_of_name
SELECT id, parent, shape, thread, start_ns, duration_ns, items, NULL, 0 FROM _span
WHERE id IN (SELECT m.span FROM _request r CROSS JOIN _member m ON m.request = r.id
             WHERE r.name = ?1)
ORDER BY id;

-- The last column is the span's request, or the first of its batch.
-- name: open_spans
SELECT id, parent, shape, thread, start_ns, NULL, items, NULL, 0,
       (SELECT name FROM _request
        WHERE id = coalesce(s.request, (SELECT min(request) FROM _open_member WHERE span = s.id)))
FROM _span s
WHERE duration_ns IS NULL
  AND (?1 IS NULL OR id IN (SELECT m.span FROM _request r CROSS JOIN _member m ON m.request = r.id
                            WHERE r.name = ?1))
ORDER BY start_ns, id;

-- Each span of that name, oldest first, followed by its children.
-- name: span_families
WITH named AS (SELECT id FROM _shape WHERE name = ?1)
SELECT id, parent, shape, thread, start_ns, duration_ns, items, metadata, 0, start_ns, id, 0
FROM _span
WHERE shape IN named
  AND (?2 IS NULL OR id IN (SELECT m.span FROM _request r CROSS JOIN _member m ON m.request = r.id
                            WHERE r.name = ?2))
UNION ALL
SELECT c.id, c.parent, c.shape, c.thread, c.start_ns, c.duration_ns, c.items, NULL, 0, p.start_ns,
       p.id, 1
FROM _span c CROSS JOIN _span p ON p.id = c.parent
WHERE p.shape IN named
ORDER BY 10, 11, 12, 5;

-- name: request_of_span
SELECT r.name FROM _span s JOIN _request r ON r.id = s.request WHERE s.id = ?1;

-- Events and gauges with one of the names in the JSON array ?1, in the columns of all_entries.
-- name: named_entries
WITH named AS (SELECT id FROM _shape WHERE name IN (SELECT value FROM json_each(?1)))
SELECT 0, time_ns, id, shape, thread, NULL, metadata, chunk_id, NULL, NULL, NULL
FROM _event WHERE EXISTS (SELECT 1 FROM named) AND shape IN named
UNION ALL
SELECT 1, time_ns, id, shape, thread, request, metadata, value, NULL, NULL, NULL
FROM _gauge WHERE shape IN named
ORDER BY 2, 1, 3;

-- The next three have the same columns, and only the rows after the id ?2.
-- name: later_events
WITH named AS (SELECT id FROM _shape WHERE name = ?1)
SELECT 0, time_ns, id, shape, thread, NULL, metadata, chunk_id, NULL, NULL, NULL
FROM _event WHERE EXISTS (SELECT 1 FROM named) AND id > ?2 AND shape IN named
ORDER BY 2, 3;

-- name: later_events_without_request
WITH named AS (SELECT id FROM _shape WHERE name = ?1)
SELECT 0, e.time_ns, e.id, e.shape, e.thread, NULL, e.metadata, e.chunk_id, NULL, NULL, NULL
FROM _request r
CROSS JOIN _piece p ON p.request = r.id AND p.first_event > ?2
CROSS JOIN _event e ON e.id >= p.first_event AND e.id < p.first_event + p.events
WHERE EXISTS (SELECT 1 FROM named) AND r.name IS NULL AND e.shape IN named;

-- name: later_gauges
SELECT 1, time_ns, id, shape, thread, request, metadata, value, NULL, NULL, NULL
FROM _gauge WHERE id > ?2 AND ?1 IS NULL;

-- A GPU span runs beside its parent on the host, so it takes nothing from the parent's own time.
-- name: child_spans
SELECT parent, start_ns, duration_ns, shape FROM _span
WHERE parent IS NOT NULL AND duration_ns IS NOT NULL
ORDER BY parent, start_ns;

-- Everything. The first column is the entry's kind; ?1 is a request or NULL. Through the index of
-- their names, requests would lead to the events in a random order.
-- name: all_entries
SELECT 0, e.time_ns, e.id, e.shape, e.thread, r.name, e.metadata, e.chunk_id, NULL, NULL, NULL
FROM _request r NOT INDEXED
CROSS JOIN _piece p ON p.request = r.id
CROSS JOIN _event e ON e.id >= p.first_event AND e.id < p.first_event + p.events
WHERE ?1 IS NULL OR r.name = ?1
UNION ALL
SELECT 1, g.time_ns, g.id, g.shape, g.thread, g.request, g.metadata, g.value, NULL, NULL, NULL
FROM _gauge g
WHERE ?1 IS NULL OR g.request = ?1
UNION ALL
SELECT 2, s.start_ns, s.id, s.shape, s.thread, r.name, s.metadata, s.duration_ns, s.items,
       s.parent, b.members
FROM _span s
LEFT JOIN _request r ON r.id = s.request
LEFT JOIN (SELECT m.span, group_concat(r.name, char(0)) AS members, max(r.name = ?1) AS has_request
           FROM _member m
           CROSS JOIN _span s ON s.id = m.span AND s.request IS NULL
           CROSS JOIN _request r ON r.id = m.request
           GROUP BY m.span) b ON b.span = s.id
WHERE ?1 IS NULL OR r.name = ?1 OR b.has_request

-- name: in_time_order
ORDER BY 2, 1, 3

-- This goes before all_entries, and one of the next two after it.
-- name: choose_entries
WITH entry (kind, time_ns, id, shape, thread, request, metadata, amount, items, parent, members) AS (

-- name: only_loose_events
) SELECT * FROM entry WHERE kind = 0 AND request IS NULL;

-- name: only_spans_outermost_first
) SELECT * FROM entry WHERE kind = 2 ORDER BY time_ns, amount DESC NULLS FIRST, id;
