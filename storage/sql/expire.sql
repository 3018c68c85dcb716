-- What retention runs. The statements without parameters work on the chunk that _horizon names.

-- name: set_up_expiry
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE _expiring (request INTEGER PRIMARY KEY, survives INTEGER);
CREATE TEMP TABLE _waited_for (process INTEGER PRIMARY KEY);
CREATE TEMP TABLE _folding (process INTEGER PRIMARY KEY, recording INTEGER);

-- name: oldest_chunk
SELECT id, collected_ns FROM _chunk ORDER BY id LIMIT 1;

-- name: read_pages
SELECT (SELECT page_count FROM pragma_page_count), (SELECT freelist_count FROM pragma_freelist_count);

-- name: return_pages
PRAGMA incremental_vacuum(16);

-- name: return_all_pages
PRAGMA incremental_vacuum;

-- name: move_horizon
UPDATE _horizon
SET (chunk, last_event, last_span, last_gauge, last_request, collected_ns) =
    (SELECT id, last_event, last_span, last_gauge, last_request, collected_ns FROM _chunk
     WHERE id = ?1);

-- An open span says where a hung or killed worker stood, so it stays for as long as its process
-- lives, and then ages from the process's end. A process with more than ?1 keeps none, and those
-- with the most give way until the rest take at most ?2 bytes.
-- name: find_waited_for
INSERT INTO _waited_for
SELECT id FROM (
    SELECT p.id, sum(sum(100 + coalesce(length(s.metadata), 0))) OVER (ORDER BY count(*), p.id) AS bytes
    FROM _horizon h
    CROSS JOIN _span s ON s.id <= h.last_span AND s.chunk <= h.chunk AND s.duration_ns IS NULL
    CROSS JOIN _thread t ON t.id = s.thread
    CROSS JOIN _process p ON p.id = t.process
    CROSS JOIN _recording c ON c.id = p.recording
    WHERE coalesce(p.ended_ns, CASE WHEN c.finished THEN c.ended_ns END, h.collected_ns + 1)
          > h.collected_ns
    GROUP BY p.id HAVING count(*) <= ?1)
WHERE bytes <= ?2;

-- name: from_expired_events
FROM _event WHERE id <= (SELECT last_event FROM _horizon)

-- name: from_expired_gauges
FROM _gauge WHERE id <= (SELECT last_gauge FROM _horizon)

-- name: from_expired_spans
FROM _span
WHERE id <= (SELECT last_span FROM _horizon) AND chunk <= (SELECT chunk FROM _horizon)
  AND (duration_ns IS NOT NULL
       OR (SELECT process FROM _thread WHERE id = thread) NOT IN _waited_for)

-- name: count_by_thread
SELECT count_expired(thread)

-- name: delete
DELETE

-- name: book_expired
UPDATE _process
SET events = events - ?2, gauges = gauges - ?3, spans = spans - ?4, expired = expired + ?2 + ?3 + ?4
WHERE id = (SELECT process FROM _thread WHERE id = ?1);

-- SQLite numbers a new event from the highest, so an empty table gets a row that no piece covers.
-- name: expire_requests
INSERT INTO _event (id)
SELECT last_event FROM _horizon WHERE last_event > 0 AND NOT EXISTS (SELECT 1 FROM _event);

INSERT OR IGNORE INTO _expiring (request)
SELECT r.id
FROM _horizon h
CROSS JOIN _touch t ON t.chunk <= h.chunk
CROSS JOIN _request r ON r.id BETWEEN t.first_request AND t.last_request
WHERE EXISTS (SELECT 1 FROM _piece WHERE request = r.id AND first_event <= h.last_event)
   OR EXISTS (SELECT 1 FROM _member m WHERE m.request = r.id AND m.span <= h.last_span
              AND NOT EXISTS (SELECT 1 FROM _span WHERE id = m.span));

INSERT OR IGNORE INTO _expiring (request)
SELECT request FROM _open_member m
WHERE m.span <= (SELECT last_span FROM _horizon)
  AND NOT EXISTS (SELECT 1 FROM _span WHERE id = m.span);

DELETE FROM _open_member
WHERE span <= (SELECT last_span FROM _horizon) AND NOT EXISTS (SELECT 1 FROM _span WHERE id = span);

DELETE FROM _piece
WHERE request IN (SELECT request FROM _expiring)
  AND first_event <= (SELECT last_event FROM _horizon);

DELETE FROM _member
WHERE EXISTS (SELECT 1 FROM _member) AND request IN (SELECT request FROM _expiring)
  AND span <= (SELECT last_span FROM _horizon) AND NOT EXISTS (SELECT 1 FROM _span WHERE id = span);

UPDATE _expiring SET survives = 1
WHERE EXISTS (SELECT 1 FROM _piece p WHERE p.request = _expiring.request)
   OR EXISTS (SELECT 1 FROM _member m WHERE m.request = _expiring.request);

UPDATE _request SET is_cut = 1 WHERE id IN (SELECT request FROM _expiring WHERE survives);
DELETE FROM _occurrence WHERE request IN (SELECT request FROM _expiring WHERE survives IS NULL);
DELETE FROM _pairing WHERE request IN (SELECT request FROM _expiring WHERE survives IS NULL);
DELETE FROM _request WHERE id IN (SELECT request FROM _expiring WHERE survives IS NULL);
DELETE FROM _long_request WHERE NOT EXISTS (SELECT 1 FROM _request WHERE id = request);

-- A request with only an open span loses nothing, but the note that it is yet to be paired goes.
-- name: read_survivors
SELECT request, (SELECT coalesce(length(intervals), 0) + coalesce(length(hops), 0) FROM _pairing p
                 WHERE p.request = e.request)
FROM _expiring e WHERE survives
UNION ALL
SELECT request, 0 FROM _open_member m
WHERE m.span <= (SELECT last_span FROM _horizon)
  AND NOT EXISTS (SELECT 1 FROM _occurrence o WHERE o.request = m.request);

-- name: close_expired_chunk
DELETE FROM _expiring;
DELETE FROM _waited_for;
-- While they are few, ends stay: a begin that waits in another ring may yet come.
DELETE FROM _early_end
WHERE chunk <= (SELECT chunk FROM _horizon)
  AND (SELECT sum(30 + coalesce(length(metadata), 0)) FROM _early_end) > 131072;
DELETE FROM _touch WHERE chunk <= (SELECT chunk FROM _horizon);
-- The last row stays, since SQLite numbers the next one from it.
DELETE FROM _finish
WHERE id < coalesce((SELECT id FROM _finish WHERE chunk > (SELECT chunk FROM _horizon) ORDER BY id),
                    (SELECT max(id) FROM _finish));
DELETE FROM _chunk WHERE id <= (SELECT chunk FROM _horizon);

-- What follows sweeps the dictionaries. A span that outlasts its chunk still needs its own entries.
-- name: from_unused_shapes
FROM _shape
WHERE coalesce(chunk, 0) <= (SELECT chunk FROM _horizon)
  AND id NOT IN (SELECT shape FROM _span WHERE id <= (SELECT last_span FROM _horizon))

-- name: from_unused_threads
FROM _thread
WHERE coalesce(chunk, 0) <= (SELECT chunk FROM _horizon)
  AND id NOT IN (SELECT thread FROM _span WHERE id <= (SELECT last_span FROM _horizon))

-- name: count
SELECT count(*)

-- name: count_dictionary_rows
SELECT (SELECT count(*) FROM _shape), (SELECT count(*) FROM _thread);

-- Those that have ended and have no rows left, all but the newest ?1.
-- name: find_folding
INSERT INTO _folding
SELECT p.id, p.recording FROM _process p JOIN _recording c ON c.id = p.recording
WHERE p.events + p.spans + p.gauges = 0 AND coalesce(p.serial, 1) > 0
  AND (p.ended_ns IS NOT NULL OR c.finished)
ORDER BY coalesce(p.ended_ns, c.ended_ns) DESC, p.serial DESC LIMIT -1 OFFSET ?1;

-- name: forget_folding
DELETE FROM _folding;

-- Their counts go on in one row for each recording. That row's id is the highest plus one.
-- name: fold_processes
INSERT INTO _process (recording, serial)
SELECT DISTINCT recording, -1 FROM _folding f
WHERE NOT EXISTS (SELECT 1 FROM _process WHERE recording = f.recording AND serial = -1);

UPDATE _process
SET expired = expired + (SELECT sum(p.expired) FROM _folding f JOIN _process p ON p.id = f.process
                         WHERE f.recording = _process.recording)
WHERE serial = -1 AND recording IN (SELECT recording FROM _folding);

INSERT INTO _loss
SELECT (SELECT id FROM _process WHERE recording = f.recording AND serial = -1), l.cause, l.count,
       l.is_drop
FROM _folding f JOIN _loss l ON l.process = f.process WHERE true
ON CONFLICT (process, cause) DO UPDATE SET count = count + excluded.count;

DELETE FROM _loss WHERE process IN (SELECT process FROM _folding);
DELETE FROM _thread WHERE process IN (SELECT process FROM _folding);
DELETE FROM _process WHERE id IN (SELECT process FROM _folding);
