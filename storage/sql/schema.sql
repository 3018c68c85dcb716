-- Trace format 1. Tables are private and start with an underscore; the views are the interface.

-- name: create_tables
CREATE TABLE _run (
    id INTEGER PRIMARY KEY,
    name TEXT UNIQUE,
    has_admissions INTEGER NOT NULL DEFAULT 0,
    has_responses INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE _recording ( -- one collector's share of a run, or what was imported from a host
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    host TEXT,
    started_ns INTEGER,
    ended_ns INTEGER,
    channel TEXT, -- NULL for an import, as are the next three
    io TEXT,
    on_full TEXT,
    clock TEXT,
    retain_ns INTEGER, -- NULL for no bound, as is the next
    max_bytes INTEGER,
    span_base INTEGER NOT NULL, -- a span's id is this plus its key
    spool_segment INTEGER NOT NULL DEFAULT 0, -- how far the spool is loaded
    spool_offset INTEGER NOT NULL DEFAULT 0,
    unpaired_chunk INTEGER, -- requests touched from this chunk on may be yet to be paired
    finished INTEGER NOT NULL DEFAULT 0
);

CREATE INDEX _recording_by_run ON _recording (run, host);

CREATE TABLE _process (
    id INTEGER PRIMARY KEY,
    recording INTEGER NOT NULL,
    serial INTEGER, -- its number on the channel; NULL for an import; 0 and -1 only gather counts
    pid INTEGER,
    ppid INTEGER,
    command TEXT,
    labels TEXT NOT NULL DEFAULT '{}',
    started_ns INTEGER,
    ended_ns INTEGER,
    exited INTEGER NOT NULL DEFAULT 0, -- it ran its exit handlers
    events INTEGER NOT NULL DEFAULT 0,
    spans INTEGER NOT NULL DEFAULT 0,
    gauges INTEGER NOT NULL DEFAULT 0,
    expired INTEGER NOT NULL DEFAULT 0,
    last_ns INTEGER, -- of its newest event, gauge value or span's start, as are the next three
    last_stage TEXT,
    last_name TEXT,
    last_request TEXT,
    UNIQUE (recording, serial, pid)
);

CREATE TABLE _loss (
    process INTEGER NOT NULL,
    cause TEXT NOT NULL,
    count INTEGER, -- NULL if it could not be counted
    is_drop INTEGER NOT NULL, -- whole events, rather than span ends or labels
    PRIMARY KEY (process, cause)
) WITHOUT ROWID;

CREATE TABLE _thread (
    id INTEGER PRIMARY KEY,
    process INTEGER NOT NULL,
    tid INTEGER,
    chunk INTEGER -- the last that uses it
);

CREATE TABLE _shape ( -- what many rows have in common
    id INTEGER PRIMARY KEY,
    stage TEXT NOT NULL,
    name TEXT NOT NULL,
    device TEXT,
    peer TEXT, -- the other stage of a send or receive
    hop_kind TEXT,
    head TEXT, -- the metadata, or with a tail, what comes before its chunk id
    tail TEXT,
    chunk INTEGER -- the last that uses it
);

CREATE TABLE _request (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    name TEXT, -- NULL gathers the run's events that belong to no request
    is_cut INTEGER NOT NULL DEFAULT 0 -- its oldest rows have expired
);

-- Names are random, so with one index of all of them, every commit would rewrite most of it. This
-- one grows only within the newest cohort. The statistics make any SQLite find a name by one seek
-- in each cohort (a skip-scan). The writer sees to it that a run has a name only once.
CREATE INDEX _request_by_name ON _request (id >> 14, name, run);
ANALYZE sqlite_master;
INSERT INTO sqlite_stat1 VALUES ('_request', '_request_by_name', '1048576 16384 1 1');
ANALYZE sqlite_master;

-- With the id last, the other values are selected straight into place as a row is inserted.
CREATE TABLE _event (
    time_ns INTEGER,
    shape INTEGER,
    thread INTEGER,
    chunk_id INTEGER, -- below -2^62, a hash of a chunk id that is no integer
    metadata TEXT, -- NULL if the shape has it
    id INTEGER PRIMARY KEY
);

CREATE TABLE _piece ( -- consecutive events of one request
    request INTEGER,
    first_event INTEGER,
    events INTEGER,
    PRIMARY KEY (request, first_event)
) WITHOUT ROWID;

CREATE TABLE _span (
    id INTEGER PRIMARY KEY,
    parent INTEGER,
    request INTEGER, -- NULL for none, and for a batch
    shape INTEGER,
    thread INTEGER,
    start_ns INTEGER,
    duration_ns INTEGER,
    items INTEGER,
    chunk INTEGER, -- in which it was last written; a slow thread uses low ids late
    metadata TEXT
);

CREATE TABLE _member (request INTEGER, span INTEGER, PRIMARY KEY (request, span)) WITHOUT ROWID;

CREATE TABLE _open_member ( -- the requests to pair again when an open span ends
    span INTEGER,
    request INTEGER,
    PRIMARY KEY (span, request)
) WITHOUT ROWID;

CREATE TABLE _early_end ( -- an end that was drained before its begin, which another ring holds
    span INTEGER PRIMARY KEY,
    end_ns INTEGER,
    items INTEGER,
    metadata TEXT,
    chunk INTEGER
);

CREATE TABLE _gauge (
    id INTEGER PRIMARY KEY,
    time_ns INTEGER,
    shape INTEGER,
    thread INTEGER,
    request TEXT,
    value REAL,
    metadata TEXT
);

CREATE TABLE _chunk ( -- rows loaded together: the highest ids so far, and the times it covers
    id INTEGER PRIMARY KEY,
    last_event INTEGER NOT NULL,
    last_span INTEGER NOT NULL,
    last_gauge INTEGER NOT NULL,
    last_request INTEGER NOT NULL,
    collected_ns INTEGER NOT NULL, -- when its last row left the rings, or was imported
    earliest_ns INTEGER,
    latest_ns INTEGER
);

CREATE TABLE _touch ( -- a range of ids that covers requests which a chunk changed
    chunk INTEGER,
    first_request INTEGER,
    last_request INTEGER,
    PRIMARY KEY (chunk, first_request, last_request)
) WITHOUT ROWID;

CREATE TABLE _finish ( -- consecutive spans whose ends were stored together, in that order
    id INTEGER PRIMARY KEY,
    chunk INTEGER,
    first_span INTEGER,
    last_span INTEGER
);

CREATE TABLE _horizon ( -- one row: the last chunk that has expired
    chunk INTEGER NOT NULL,
    last_event INTEGER NOT NULL,
    last_span INTEGER NOT NULL,
    last_gauge INTEGER NOT NULL,
    last_request INTEGER NOT NULL,
    collected_ns INTEGER
);
INSERT INTO _horizon VALUES (0, 0, 0, 0, 0, NULL);

CREATE TABLE _occurrence (
    request INTEGER,
    number INTEGER,
    start_ns INTEGER,
    duration_ns INTEGER,
    whole INTEGER, -- 1 with an admission and a terminal response; -1 if rows are known to be missing
    PRIMARY KEY (request, number)
) WITHOUT ROWID;

CREATE TABLE _pairing ( -- JSON objects from one event to its partner, as ids less the base
    request INTEGER PRIMARY KEY,
    base INTEGER,
    intervals TEXT,
    hops TEXT
);

CREATE TABLE _long_request (request INTEGER PRIMARY KEY); -- only its first rows are paired

CREATE TABLE _source ( -- an imported file
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    lines INTEGER NOT NULL,
    skipped_lines INTEGER NOT NULL,
    first_hash INTEGER, -- of its first line that is not blank
    known_lines INTEGER, -- those that are not blank, less a last one that was cut
    known_hash INTEGER, -- of those
    is_cut INTEGER NOT NULL
);

CREATE INDEX _source_by_first_hash ON _source (first_hash);

CREATE TABLE _skipped_line (
    source INTEGER NOT NULL,
    line INTEGER NOT NULL,
    reason TEXT NOT NULL
);
