-- The public views. CROSS JOIN pins the order of the loops, and a column that is a subquery costs
-- nothing unless it is selected. The test of is_cut is always true. Without it SQLite would scan the
-- index of names, which has every other column, and so read the big tables in a random order.

-- name: create_views
CREATE VIEW _origin AS
SELECT t.id AS thread, t.tid, p.pid, c.host, r.name AS run_id
FROM _thread t
CROSS JOIN _process p ON p.id = t.process
CROSS JOIN _recording c ON c.id = p.recording
CROSS JOIN _run r ON r.id = c.run;

CREATE VIEW events AS
SELECT (SELECT name FROM _run WHERE id = r.run) AS run_id,
       r.name AS request_id,
       s.stage AS stage,
       s.name AS event_name,
       e.time_ns AS timestamp_ns,
       (SELECT host FROM _origin WHERE thread = e.thread) AS host,
       (SELECT pid FROM _origin WHERE thread = e.thread) AS pid,
       (SELECT tid FROM _thread WHERE id = e.thread) AS tid,
       coalesce(e.metadata, s.head || e.chunk_id || s.tail, s.head) AS metadata
FROM _request r
CROSS JOIN _piece p ON p.request = r.id
CROSS JOIN _event e ON e.id >= p.first_event AND e.id < p.first_event + p.events
CROSS JOIN _shape s ON s.id = e.shape
WHERE r.is_cut >= 0;

CREATE VIEW spans AS
SELECT n.id AS id,
       n.parent AS parent_id,
       (SELECT run_id FROM _origin WHERE thread = n.thread) AS run_id,
       (SELECT name FROM _request WHERE id = n.request) AS request_id,
       s.stage AS stage,
       s.name AS name,
       n.start_ns AS start_ns,
       n.duration_ns AS duration_ns,
       n.items AS items,
       s.device AS device,
       (SELECT host FROM _origin WHERE thread = n.thread) AS host,
       (SELECT pid FROM _origin WHERE thread = n.thread) AS pid,
       (SELECT tid FROM _thread WHERE id = n.thread) AS tid,
       coalesce(n.metadata, '{}') AS metadata
FROM _span n
CROSS JOIN _shape s ON s.id = n.shape;

CREATE VIEW span_requests AS
SELECT m.span AS span_id, r.name AS request_id
FROM _member m
JOIN _request r ON r.id = m.request;

CREATE VIEW _gauge_with_request AS
SELECT (SELECT run_id FROM _origin WHERE thread = g.thread) AS run_id,
       g.request AS request_id,
       s.stage AS stage,
       s.name AS name,
       g.time_ns AS timestamp_ns,
       g.value AS value,
       (SELECT host FROM _origin WHERE thread = g.thread) AS host,
       (SELECT pid FROM _origin WHERE thread = g.thread) AS pid,
       coalesce(g.metadata, s.head) AS metadata
FROM _gauge g
CROSS JOIN _shape s ON s.id = g.shape;

CREATE VIEW gauges AS
SELECT run_id, stage, name, timestamp_ns, value, host, pid, metadata FROM _gauge_with_request;

CREATE VIEW requests AS
SELECT u.name AS run_id,
       r.name AS request_id,
       o.number AS occurrence,
       o.start_ns AS start_ns,
       o.duration_ns AS duration_ns,
       o.whole > 0 OR (o.whole = 0 AND NOT (u.has_admissions AND u.has_responses)) AS complete
FROM _request r
CROSS JOIN _occurrence o ON o.request = r.id
CROSS JOIN _run u ON u.id = r.run
WHERE r.is_cut >= 0;

CREATE VIEW intervals AS
SELECT (SELECT name FROM _run WHERE id = r.run) AS run_id,
       r.name AS request_id,
       s.stage AS stage,
       s.name AS open_event,
       (SELECT name FROM _shape WHERE id = b.shape) AS close_event,
       a.time_ns AS open_ns,
       b.time_ns AS close_ns,
       b.time_ns - a.time_ns AS duration_ns,
       (SELECT host FROM _origin WHERE thread = a.thread) AS host,
       (SELECT pid FROM _origin WHERE thread = a.thread) AS pid
FROM _request r
CROSS JOIN _pairing p ON p.request = r.id
CROSS JOIN json_each(p.intervals) j
CROSS JOIN _event a ON a.id = p.base + j.key
CROSS JOIN _event b ON b.id = p.base + j.value
CROSS JOIN _shape s ON s.id = a.shape
WHERE r.is_cut >= 0;

CREATE VIEW hops AS
SELECT (SELECT name FROM _run WHERE id = r.run) AS run_id,
       r.name AS request_id,
       s.stage AS src,
       s.peer AS dst,
       s.hop_kind AS kind,
       CASE WHEN s.hop_kind = 'payload' THEN NULL
            WHEN a.chunk_id < -4611686018427387904 THEN json_extract(a.metadata, '$.chunk_id')
            ELSE a.chunk_id END AS chunk_id,
       a.time_ns AS sent_ns,
       b.time_ns AS received_ns,
       b.time_ns - a.time_ns AS duration_ns,
       (SELECT host FROM _origin WHERE thread = a.thread) AS src_host,
       (SELECT pid FROM _origin WHERE thread = a.thread) AS src_pid,
       (SELECT host FROM _origin WHERE thread = b.thread) AS dst_host,
       (SELECT pid FROM _origin WHERE thread = b.thread) AS dst_pid
FROM _request r
CROSS JOIN _pairing p ON p.request = r.id
CROSS JOIN json_each(p.hops) j
CROSS JOIN _event a ON a.id = p.base + j.key
CROSS JOIN _event b ON b.id = p.base + j.value
CROSS JOIN _shape s ON s.id = a.shape
WHERE r.is_cut >= 0;

CREATE VIEW processes AS
SELECT r.name AS run_id,
       c.host AS host,
       p.pid AS pid,
       p.ppid AS ppid,
       p.command AS command,
       p.labels AS labels,
       p.started_ns AS started_ns,
       p.ended_ns AS ended_ns,
       p.events + p.spans + p.gauges AS stored,
       (SELECT CASE WHEN count(*) = count(count) THEN coalesce(sum(count), 0) END
        FROM _loss WHERE process = p.id AND is_drop) AS dropped,
       p.expired AS expired
FROM _process p
JOIN _recording c ON c.id = p.recording
JOIN _run r ON r.id = c.run;

CREATE VIEW losses AS
SELECT r.name AS run_id, c.host AS host, p.pid AS pid, l.cause AS cause, l.count AS count
FROM _loss l
JOIN _process p ON p.id = l.process
JOIN _recording c ON c.id = p.recording
JOIN _run r ON r.id = c.run;

CREATE VIEW runs AS
SELECT r.name AS run_id,
       c.host AS host,
       min(c.started_ns) AS started_ns,
       CASE WHEN min(c.finished) THEN max(c.ended_ns) END AS ended_ns
FROM _recording c
JOIN _run r ON r.id = c.run
GROUP BY c.run, c.host;

-- Temporary views that hide the public ones behind the command line's filters. wanted() takes a
-- run, a request, a stage and a time; an empty blob passes whatever the filter is.
-- name: create_filtered_views
CREATE TEMP VIEW events AS
SELECT * FROM main.events WHERE wanted(run_id, request_id, stage, timestamp_ns);
CREATE TEMP VIEW spans AS
SELECT * FROM main.spans
WHERE wanted(run_id, x'', stage, start_ns)
  AND (wanted(x'', NULL, x'', x'')
       OR id IN (SELECT span_id FROM main.span_requests WHERE wanted(x'', request_id, x'', x'')));
CREATE TEMP VIEW span_requests AS
SELECT * FROM main.span_requests
WHERE wanted(x'', request_id, x'', x'') AND span_id IN (SELECT id FROM temp.spans);
CREATE TEMP VIEW gauges AS
SELECT run_id, stage, name, timestamp_ns, value, host, pid, metadata FROM _gauge_with_request
WHERE wanted(run_id, request_id, stage, timestamp_ns);
CREATE TEMP VIEW requests AS
SELECT * FROM main.requests
WHERE wanted(run_id, request_id, x'', start_ns)
  AND (wanted(x'', x'', NULL, x'')
       OR request_id IN (SELECT request_id FROM main.events WHERE wanted(run_id, x'', stage, x'')
                         UNION
                         SELECT m.request_id
                         FROM main.span_requests m JOIN main.spans s ON s.id = m.span_id
                         WHERE wanted(run_id, x'', stage, x'')));
CREATE TEMP VIEW intervals AS
SELECT * FROM main.intervals WHERE wanted(run_id, request_id, stage, open_ns);
CREATE TEMP VIEW hops AS
SELECT * FROM main.hops
WHERE wanted(run_id, request_id, src, sent_ns) OR wanted(run_id, request_id, dst, sent_ns);
CREATE TEMP VIEW processes AS SELECT * FROM main.processes WHERE wanted(run_id, x'', x'', x'');
CREATE TEMP VIEW losses AS SELECT * FROM main.losses WHERE wanted(run_id, x'', x'', x'');
CREATE TEMP VIEW runs AS SELECT * FROM main.runs WHERE wanted(run_id, x'', x'', x'');
