-- What the writer runs.

-- name: declare_bulk
CREATE TABLE _bulk (unused);

-- An id that has expired is not given out again.
-- name: highest_ids
SELECT (SELECT coalesce(max(id), 0) FROM _event),
       max(last_span, (SELECT coalesce(max(id), 0) FROM _span)),
       max(last_gauge, (SELECT coalesce(max(id), 0) FROM _gauge)),
       max(last_request, (SELECT coalesce(max(id), 0) FROM _request)),
       max(chunk, (SELECT coalesce(max(id), 0) FROM _chunk)),
       EXISTS (SELECT 1 FROM _early_end)
FROM _horizon;

-- These three are, since readers keep them in arrays.
-- name: shape_ids
SELECT id FROM _shape ORDER BY id;

-- name: thread_ids
SELECT id FROM _thread ORDER BY id;

-- name: process_ids
SELECT id FROM _process ORDER BY id;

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
INSERT INTO _recording (run, host, started_ns, ended_ns, channel, io, on_full, clock, span_base,
                        retain_ns, max_bytes)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11);

-- How many rows a recording with that run, host, start and channel has had, if there is one.
-- name: count_same_recording
SELECT (SELECT coalesce(sum(events + spans + gauges + expired), 0) FROM _process
        WHERE recording = c.id)
FROM _recording c JOIN _run r ON r.id = c.run
WHERE r.name IS ?1 AND c.host IS ?2 AND c.started_ns = ?3 AND c.channel = ?4;

-- name: read_recording
SELECT run, span_base, spool_segment, spool_offset, finished, retain_ns, max_bytes, unpaired_chunk
FROM _recording WHERE id = ?1;

-- name: find_unfinished_recording
SELECT id FROM _recording WHERE NOT finished AND id > ?1 ORDER BY id;

-- name: go_live
UPDATE _recording SET retain_ns = ?2, max_bytes = ?3, spool_segment = max(spool_segment, 1)
WHERE id = ?1;

-- name: find_recording_by_start
SELECT id FROM _recording WHERE channel = ?1 AND started_ns = ?2;

-- name: save_position
UPDATE _recording SET spool_segment = ?2, spool_offset = ?3, unpaired_chunk = ?4 WHERE id = ?1;

-- name: finish_recording
UPDATE _recording
SET finished = 1,
    started_ns = CASE WHEN channel IS NOT NULL THEN started_ns
                 ELSE (SELECT min(started_ns) FROM _process WHERE recording = ?1) END,
    ended_ns = CASE WHEN channel IS NOT NULL 
                    THEN coalesce(?2, ended_ns,
                                  max(started_ns, (SELECT coalesce(max(collected_ns), 0) FROM _chunk)))
               ELSE (SELECT max(ended_ns) FROM _process WHERE recording = ?1) END
WHERE id = ?1;

-- name: find_process
SELECT id FROM _process WHERE recording = ?1 AND serial = ?2;

-- name: find_imported_process
SELECT id FROM _process WHERE recording = ?1 AND serial IS ?2 AND pid IS ?3;

-- name: insert_process
INSERT INTO _process (recording, serial, pid, id) VALUES (?1, ?2, ?3, ?4);

-- name: describe_process
UPDATE _process
SET pid = coalesce(?2, pid), ppid = coalesce(?3, ppid), command = coalesce(?4, command),
    labels = coalesce(?5, labels), started_ns = coalesce(?6, started_ns),
    ended_ns = coalesce(?7, ended_ns), expired = max(?8, expired), exited = max(?9, exited)
WHERE id = ?1;

-- An imported process is known only by its events, so they give its lifetime.
-- name: tally_process
UPDATE _process
SET events = events + ?2, spans = spans + ?3, gauges = gauges + ?4,
    started_ns = CASE WHEN serial IS NULL THEN min(coalesce(started_ns, ?5), ?5) ELSE started_ns END,
    ended_ns = CASE WHEN serial IS NULL THEN max(coalesce(ended_ns, ?6), ?6) ELSE ended_ns END
WHERE id = ?1;

-- name: note_last_entry
UPDATE _process
SET (last_ns, last_stage, last_name, last_request) =
    (SELECT ?2, stage, name, (SELECT name FROM _request WHERE id = ?4) FROM _shape WHERE id = ?3)
WHERE id = ?1 AND serial NOT NULL AND coalesce(last_ns, ?2) <= ?2;

-- name: set_loss
INSERT OR REPLACE INTO _loss VALUES (?1, ?2, ?3, ?4);

-- name: add_loss
INSERT INTO _loss VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (process, cause) DO UPDATE SET count = count + excluded.count;

-- name: insert_thread
INSERT INTO _thread (id, process, tid) VALUES (?1, ?2, ?3);

-- name: use_thread
UPDATE _thread SET chunk = ?2 WHERE id = ?1;

-- name: insert_shape
INSERT INTO _shape (stage, name, device, peer, hop_kind, head, tail, id)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8);

-- name: use_shape
UPDATE _shape SET chunk = ?2 WHERE id = ?1;

-- name: find_request
SELECT id FROM _request WHERE id >> 14 = ?1 AND name IS ?2 AND run = ?3;

-- name: has_cohort
SELECT EXISTS (SELECT 1 FROM _request WHERE id >= ?1 << 14 AND id < (?1 + 1) << 14);

-- name: read_request_names
SELECT id, run, name FROM _request ORDER BY id;

-- name: mark_request_as_cut
UPDATE _request SET is_cut = 1 WHERE name = ?1 AND run = ?2;

-- name: insert_requests
INSERT OR FAIL INTO _request (id, run, name) SELECT _0(), _1(), _2() FROM _bulk;

-- These two leave the id to SQLite, which appends a third faster that way.
-- name: insert_events
INSERT OR FAIL INTO _event (time_ns, shape, thread, chunk_id, metadata)
SELECT _0(), _1(), _2(), _3(), _4() FROM _bulk;

-- name: insert_plain_events
INSERT OR FAIL INTO _event (time_ns, shape, thread, chunk_id)
SELECT _0(), _1(), _2(), _3() FROM _bulk;

-- name: insert_gauges
INSERT OR FAIL INTO _gauge SELECT _0(), _1(), _2(), _3(), _4(), _5(), _6() FROM _bulk;

-- name: insert_pieces
INSERT OR FAIL INTO _piece SELECT _0(), _1(), _2() FROM _bulk;

-- name: insert_touches
INSERT OR IGNORE INTO _touch SELECT _0(), _1(), _2() FROM _bulk;

-- name: insert_finishes
INSERT OR FAIL INTO _finish (chunk, first_span, last_span) SELECT _0(), _1(), _2() FROM _bulk;

-- name: insert_spans
INSERT OR FAIL INTO _span
SELECT _0(), _1(), _2(), _3(), _4(), _5(), _6(), _7(), _8(), _9() FROM _bulk;

-- For consecutive ids that follow the table's highest, which SQLite gives without a search.
-- name: append_spans
INSERT OR FAIL INTO _span (parent, request, shape, thread, start_ns, duration_ns, items, chunk,
                           metadata)
SELECT _1(), _2(), _3(), _4(), _5(), _6(), _7(), _8(), _9() FROM _bulk;

-- name: insert_members
INSERT OR IGNORE INTO _member SELECT _0(), _1() FROM _bulk;

-- name: end_span
UPDATE _span
SET start_ns = coalesce(?6, start_ns), duration_ns = max(0, ?2 - coalesce(?6, start_ns)),
    items = ?3, metadata = merged(metadata, ?4), chunk = ?5
WHERE id = ?1 AND duration_ns IS NULL;

-- name: process_of_open_span
SELECT t.process FROM _span s JOIN _thread t ON t.id = s.thread
WHERE s.id = ?1 AND s.duration_ns IS NULL;

-- name: delete_span
DELETE FROM _span WHERE id = ?1;

-- name: delete_members_of_open_span
DELETE FROM _member WHERE span = ?1 AND request IN (SELECT request FROM _open_member WHERE span = ?1);

-- name: uncount_span
UPDATE _process SET spans = spans - 1 WHERE id = ?1;

-- name: insert_open_member
INSERT OR IGNORE INTO _open_member VALUES (?1, ?2);

-- name: requests_of_open_span
SELECT request FROM _open_member WHERE span = ?1;

-- name: delete_open_members
DELETE FROM _open_member WHERE span = ?1;

-- A measured start takes a second row, under the negated id.
-- name: insert_early_end
INSERT OR IGNORE INTO _early_end
SELECT ?1, ?2, ?3, ?4, ?5 UNION ALL SELECT -?1, ?6, NULL, NULL, ?5 WHERE ?6 NOT NULL;

-- name: read_early_ends
SELECT e.span, e.end_ns, e.items, e.metadata, (SELECT end_ns FROM _early_end WHERE span = -e.span)
FROM _early_end e CROSS JOIN _span s ON s.id = e.span
WHERE e.span BETWEEN ?1 AND ?2;

-- The range is of spans that have just been stored, with no gap.
-- name: delete_early_ends
DELETE FROM _early_end WHERE span BETWEEN ?1 AND ?2 OR span BETWEEN -?2 AND -?1;

-- name: delete_all_early_ends
DELETE FROM _early_end;

-- name: save_chunk
INSERT OR REPLACE INTO _chunk VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8);

-- name: insert_source
INSERT INTO _source (path, lines, skipped_lines, first_hash, known_lines, known_hash, is_cut)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7);

-- name: has_sources
SELECT EXISTS (SELECT 1 FROM _source);

-- name: find_sources
SELECT id, known_lines, known_hash FROM _source WHERE first_hash = ?1 ORDER BY known_lines, id;

-- The line is read again from the file as it is now.
-- name: forget_cut_line
DELETE FROM _skipped_line
WHERE source = ?1 AND line = (SELECT lines FROM _source WHERE id = ?1 AND is_cut);

-- name: uncount_cut_line
UPDATE _source SET skipped_lines = skipped_lines - 1, is_cut = 0 WHERE id = ?1 AND is_cut;

-- name: insert_skipped_line
INSERT INTO _skipped_line VALUES (?1, ?2, ?3);

-- name: replace_occurrences
INSERT OR REPLACE INTO _occurrence SELECT _0(), _1(), _2(), _3(), _4() FROM _bulk;

-- name: replace_pairings
INSERT OR REPLACE INTO _pairing SELECT _0(), _1(), _2(), _3() FROM _bulk;

-- name: delete_later_occurrences
DELETE FROM _occurrence WHERE request = ?1 AND number > ?2;

-- name: delete_pairing
DELETE FROM _pairing WHERE request = ?1;

-- name: add_long_request
INSERT OR IGNORE INTO _long_request VALUES (?1);

-- name: delete_long_request
DELETE FROM _long_request WHERE request = ?1;
