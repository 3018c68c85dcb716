-- What merging runs. Only a trace of several hosts has these tables.

-- name: create_clocks
CREATE TABLE _clock ( -- the host's reading less the trace's time is offset + drift * (reading - at)
    recording INTEGER PRIMARY KEY,
    status TEXT NOT NULL,
    reference TEXT,
    hops INTEGER NOT NULL,
    at_ns INTEGER NOT NULL,
    offset_ns INTEGER NOT NULL,
    drift_ppt INTEGER NOT NULL,
    error_ns INTEGER,
    tight_error_ns INTEGER,
    min_offset_ns INTEGER,
    max_offset_ns INTEGER
);

CREATE TABLE _rounding ( -- what undoing a correction misses a raw stamp by, where it does
    field INTEGER,
    row INTEGER,
    ns INTEGER,
    PRIMARY KEY (field, row)
) WITHOUT ROWID;

CREATE VIEW clocks AS
SELECT DISTINCT r.name AS run_id, c.host AS host, k.status AS status, k.reference AS reference,
       k.hops AS hops, k.at_ns AS at_ns, k.offset_ns AS offset_ns, k.drift_ppt / 1e6 AS drift_ppm,
       k.error_ns AS error_ns, k.tight_error_ns AS tight_error_ns,
       k.min_offset_ns AS min_offset_ns, k.max_offset_ns AS max_offset_ns
FROM _clock k
JOIN _recording c ON c.id = k.recording
JOIN _run r ON r.id = c.run;

-- name: drop_clocks
DROP VIEW clocks;
DROP TABLE _rounding;
DROP TABLE _clock;

-- name: create_filtered_clocks
CREATE TEMP VIEW clocks AS SELECT * FROM main.clocks WHERE wanted(run_id, x'', x'', x'');

-- name: has_clocks
SELECT EXISTS (SELECT 1 FROM main.sqlite_master WHERE name = '_clock');

-- name: count_hosts
SELECT count(DISTINCT host) FROM _recording;

-- name: insert_clock
INSERT INTO _clock
SELECT id, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12 FROM _recording WHERE run = ?1 AND host = ?2;

-- name: read_clocks
SELECT c.run, c.host, status, reference, hops, at_ns, offset_ns, drift_ppt, error_ns,
       tight_error_ns, min_offset_ns, max_offset_ns
FROM _clock k JOIN _recording c ON c.id = k.recording
GROUP BY c.run, c.host ORDER BY c.run, c.host;

-- name: read_corrections
SELECT recording, at_ns, offset_ns, drift_ppt FROM _clock k JOIN _recording c ON c.id = k.recording
WHERE offset_ns != 0 OR drift_ppt != 0;

-- name: read_thread_recordings
SELECT t.id, p.recording FROM _thread t JOIN _process p ON p.id = t.process ORDER BY t.id;

-- name: insert_rounding
INSERT INTO _rounding VALUES (?1, ?2, ?3);

-- name: read_roundings
SELECT field, row, ns FROM _rounding;

-- retimed() takes a number for the column, the row's id, its recording and its stamp. moving() gives
-- a thread's recording, or NULL if that keeps its stamps. Pairs follow from the order of stamps.
-- name: retime
UPDATE _event SET time_ns = retimed(0, id, moving(thread), time_ns) WHERE moving(thread);
UPDATE _gauge SET time_ns = retimed(1, id, moving(thread), time_ns) WHERE moving(thread);
UPDATE _span
SET start_ns = retimed(2, id, moving(thread), start_ns),
    duration_ns = retimed(3, id, moving(thread), start_ns + duration_ns)
                  - retimed(2, id, moving(thread), start_ns)
WHERE moving(thread);
UPDATE _process
SET started_ns = retimed(4, id, recording, started_ns),
    ended_ns = retimed(5, id, recording, ended_ns),
    last_ns = retimed(6, id, recording, last_ns);
UPDATE _recording
SET started_ns = retimed(7, id, id, started_ns), ended_ns = retimed(8, id, id, ended_ns);
DELETE FROM _occurrence;
DELETE FROM _pairing;
DELETE FROM _long_request;

-- name: cover_chunks
CREATE TEMP TABLE _cover (chunk INTEGER PRIMARY KEY, earliest_ns INTEGER, latest_ns INTEGER);
WITH bounds AS (SELECT id, last_event, last_gauge,
                       lag(last_event, 1, 0) OVER (ORDER BY id) AS event_before,
                       lag(last_gauge, 1, 0) OVER (ORDER BY id) AS gauge_before
                FROM _chunk)
INSERT INTO _cover
SELECT chunk, min(earliest_ns), max(latest_ns) FROM (
    SELECT b.id AS chunk,
           (SELECT min(time_ns) FROM _event WHERE id > b.event_before AND id <= b.last_event)
               AS earliest_ns,
           (SELECT max(time_ns) FROM _event WHERE id > b.event_before AND id <= b.last_event)
               AS latest_ns
    FROM bounds b
    UNION ALL
    SELECT b.id,
           (SELECT min(time_ns) FROM _gauge WHERE id > b.gauge_before AND id <= b.last_gauge),
           (SELECT max(time_ns) FROM _gauge WHERE id > b.gauge_before AND id <= b.last_gauge)
    FROM bounds b
    UNION ALL
    SELECT chunk, min(start_ns), max(start_ns + coalesce(duration_ns, 0)) FROM _span GROUP BY chunk)
GROUP BY chunk;
UPDATE _chunk
SET (earliest_ns, latest_ns) = (SELECT earliest_ns, latest_ns FROM _cover WHERE chunk = _chunk.id);
DROP TABLE _cover;

-- What follows brings a recording up to date from another copy of it.

-- name: find_same_recording
SELECT c.id FROM _recording c JOIN _run r ON r.id = c.run
WHERE r.name IS ?1 AND c.host IS ?2 AND c.channel IS ?4 AND (?4 IS NULL OR c.started_ns = ?3);

-- Stored rows, expired rows, and whether its collector had finished.
-- name: read_books
SELECT coalesce(sum(events + spans + gauges), 0), coalesce(sum(expired), 0),
       (SELECT finished OR ended_ns IS NOT NULL FROM _recording WHERE id = ?1)
       AND NOT EXISTS (SELECT 1 FROM _process p JOIN _loss l ON l.process = p.id
                       WHERE p.recording = ?1 AND l.cause = 'unfinished')
FROM _process WHERE recording = ?1;

-- name: count_rows_of_process
SELECT events + spans + gauges + expired FROM _process WHERE id = ?1;

-- name: count_losses_of_recording
SELECT l.cause, CASE WHEN count(*) = count(l.count) THEN sum(l.count) END, l.is_drop
FROM _process p JOIN _loss l ON l.process = p.id WHERE p.recording = ?1 GROUP BY l.cause;

-- name: raise_loss
INSERT INTO _loss VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (process, cause) DO UPDATE SET count = max(count, excluded.count);

-- ?2 is how many rows it has had in all.
-- name: balance_process
UPDATE _process SET expired = max(0, ?2 - events - spans - gauges) WHERE id = ?1;

-- One copy may count a process by itself that the other has folded, so the row of the folded ones
-- gets what the others leave of the recording's total, ?2.
-- name: balance_folded
UPDATE _process
SET expired = max(0, ?2 - (SELECT total(events + spans + gauges + expired) FROM _process
                           WHERE recording = ?1 AND serial IS NOT -1))
WHERE recording = ?1 AND serial = -1;

-- name: balance_folded_loss
UPDATE _loss
SET count = max(0, ?2 - (SELECT total(l.count) FROM _process p JOIN _loss l ON l.process = p.id
                         WHERE p.recording = ?1 AND p.serial IS NOT -1 AND l.cause = ?3))
WHERE cause = ?3 AND process = (SELECT id FROM _process WHERE recording = ?1 AND serial = -1);

-- name: extend_recording
UPDATE _recording SET ended_ns = CASE WHEN ?3 THEN ?2 ELSE max(ended_ns, ?2) END WHERE id = ?1;

-- name: forget_unfinished
DELETE FROM _loss
WHERE cause = 'unfinished' AND process IN (SELECT id FROM _process WHERE recording = ?1);

-- name: forget_idle_process
DELETE FROM _process
WHERE recording = ?1 AND serial = 0 AND events + spans + gauges + expired = 0
  AND id NOT IN (SELECT process FROM _loss) AND id NOT IN (SELECT process FROM _thread);

-- Rows that have expired from one copy may all be there from another.
-- name: mend_cut_requests
UPDATE _request SET is_cut = 0
WHERE is_cut AND run NOT IN (SELECT c.run FROM _process p JOIN _recording c ON c.id = p.recording
                             WHERE p.expired > 0);

-- name: find_twin_process
SELECT p.pid FROM _recording i
CROSS JOIN _recording c ON c.run = i.run AND c.host IS coalesce(i.host, c.host)
CROSS JOIN _process p ON p.recording = c.id
CROSS JOIN _process q ON q.recording = i.id AND q.serial IS NULL AND q.pid = p.pid
WHERE i.channel IS NULL AND c.channel IS NOT NULL LIMIT 1;
