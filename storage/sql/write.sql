-- What the writer runs. A statement that ends in VALUES is completed with many rows.

-- name: highest_ids
SELECT (SELECT coalesce(max(id), 0) FROM _event),
       (SELECT coalesce(max(id), 0) FROM _span),
       (SELECT coalesce(max(id), 0) FROM _gauge),
       (SELECT coalesce(max(id), 0) FROM _request),
       (SELECT count(*) FROM _early_end);

-- name: find_run
SELECT id FROM _run WHERE name IS ?1;

-- name: insert_run
INSERT INTO _run (name) VALUES (?1);

-- name: flag_run
UPDATE _run SET has_admissions = has_admissions OR ?2, has_responses = has_responses OR ?3
WHERE id = ?1;

-- name: find_import
SELECT id FROM _recording WHERE run = ?1 AND host IS ?2 AND channel IS NULL;

-- name: insert_recording
INSERT INTO _recording (run, host, started_ns, ended_ns, channel, io, on_full, clock, span_base)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9);

-- name: read_recording
SELECT run, span_base, spool_segment, spool_offset, finished FROM _recording WHERE id = ?1;

-- name: save_position
UPDATE _recording SET spool_segment = ?2, spool_offset = ?3 WHERE id = ?1;

-- name: finish_recording
UPDATE _recording
SET finished = 1,
    started_ns = CASE WHEN channel IS NOT NULL THEN started_ns
                 ELSE (SELECT min(started_ns) FROM _process WHERE recording = ?1) END,
    ended_ns = CASE WHEN channel IS NOT NULL THEN coalesce(?2, ended_ns, (SELECT max(latest_ns) FROM _chunk))
               ELSE (SELECT max(ended_ns) FROM _process WHERE recording = ?1) END
WHERE id = ?1;

-- name: find_process
SELECT id FROM _process WHERE recording = ?1 AND serial = ?2;

-- name: find_imported_process
SELECT id FROM _process WHERE recording = ?1 AND serial IS ?2 AND pid IS ?3;

-- name: insert_process
INSERT INTO _process (recording, serial, pid) VALUES (?1, ?2, ?3);

-- name: describe_process
UPDATE _process
SET pid = coalesce(?2, pid), ppid = coalesce(?3, ppid), command = coalesce(?4, command),
    labels = coalesce(?5, labels), started_ns = coalesce(?6, started_ns),
    ended_ns = coalesce(?7, ended_ns), expired = max(?8, expired)
WHERE id = ?1;

-- An imported process is known only by its events, so they give its lifetime.
-- name: tally_process
UPDATE _process
SET events = events + ?2, spans = spans + ?3, gauges = gauges + ?4,
    started_ns = CASE WHEN serial IS NULL THEN min(coalesce(started_ns, ?5), ?5) ELSE started_ns END,
    ended_ns = CASE WHEN serial IS NULL THEN max(coalesce(ended_ns, ?6), ?6) ELSE ended_ns END
WHERE id = ?1;

-- name: set_loss
INSERT OR REPLACE INTO _loss VALUES (?1, ?2, ?3, ?4);

-- name: add_loss
INSERT INTO _loss VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (process, cause) DO UPDATE SET count = count + excluded.count;

-- name: insert_thread
INSERT INTO _thread (process, tid) VALUES (?1, ?2);

-- name: insert_shape
INSERT INTO _shape (stage, name, device, peer, hop_kind, head, tail)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7);

-- name: find_request
SELECT id FROM _request WHERE name IS ?1 AND run = ?2;

-- These four leave the id to SQLite, which appends a third faster that way. It takes the highest
-- id plus one, so whatever expires rows must keep each table's newest.
-- name: insert_requests
INSERT OR FAIL INTO _request (run, name) VALUES

-- name: insert_events
INSERT OR FAIL INTO _event (time_ns, shape, thread, chunk_id, metadata) VALUES

-- name: insert_plain_events
INSERT OR FAIL INTO _event (time_ns, shape, thread, chunk_id) VALUES

-- name: insert_gauges
INSERT OR FAIL INTO _gauge (time_ns, shape, thread, request, value, metadata) VALUES

-- name: insert_pieces
INSERT OR FAIL INTO _piece VALUES

-- name: insert_spans
INSERT OR FAIL INTO _span VALUES

-- name: insert_members
INSERT OR IGNORE INTO _member VALUES

-- name: end_span
UPDATE _span SET duration_ns = max(0, ?2 - start_ns), items = ?3, metadata = merged(metadata, ?4)
WHERE id = ?1 AND duration_ns IS NULL;

-- name: insert_open_member
INSERT OR IGNORE INTO _open_member VALUES (?1, ?2);

-- name: requests_of_open_span
SELECT request FROM _open_member WHERE span = ?1;

-- name: delete_open_members
DELETE FROM _open_member WHERE span = ?1;

-- name: insert_early_end
INSERT OR IGNORE INTO _early_end VALUES (?1, ?2, ?3, ?4);

-- name: read_early_ends
SELECT e.span, e.end_ns, e.items, e.metadata FROM _early_end e CROSS JOIN _span s ON s.id = e.span;

-- name: delete_early_ends
DELETE FROM _early_end WHERE ?1 OR EXISTS (SELECT 1 FROM _span WHERE id = span);

-- name: save_chunk
INSERT OR REPLACE INTO _chunk VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7);

-- name: insert_source
INSERT INTO _source (path, lines, skipped_lines) VALUES (?1, ?2, ?3);

-- name: insert_skipped_line
INSERT INTO _skipped_line VALUES (?1, ?2, ?3);

-- name: replace_occurrences
INSERT OR REPLACE INTO _occurrence VALUES

-- name: replace_pairings
INSERT OR REPLACE INTO _pairing VALUES
