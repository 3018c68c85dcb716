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
    span_base INTEGER NOT NULL, -- a span's id is this plus its key
    spool_segment INTEGER NOT NULL DEFAULT 0, -- how far the spool is loaded
    spool_offset INTEGER NOT NULL DEFAULT 0,
    finished INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE _process (
    id INTEGER PRIMARY KEY,
    recording INTEGER NOT NULL,
    serial INTEGER, -- its number on the channel; NULL for an import
    pid INTEGER,
    ppid INTEGER,
    command TEXT,
    labels TEXT NOT NULL DEFAULT '{}',
    started_ns INTEGER,
    ended_ns INTEGER,
    events INTEGER NOT NULL DEFAULT 0,
    spans INTEGER NOT NULL DEFAULT 0,
    gauges INTEGER NOT NULL DEFAULT 0,
    expired INTEGER NOT NULL DEFAULT 0,
    UNIQUE (recording, serial, pid)
);

CREATE TABLE _loss (
    process INTEGER NOT NULL,
    cause TEXT NOT NULL,
    count INTEGER, -- NULL if it could not be counted
    is_drop INTEGER NOT NULL, -- whole events, rather than span ends or labels
    PRIMARY KEY (process, cause)
) WITHOUT ROWID;

CREATE TABLE _thread (id INTEGER PRIMARY KEY, process INTEGER NOT NULL, tid INTEGER);

CREATE TABLE _shape ( -- what many rows have in common
    id INTEGER PRIMARY KEY,
    stage TEXT NOT NULL,
    name TEXT NOT NULL,
    device TEXT,
    peer TEXT, -- the other stage of a send or receive
    hop_kind TEXT,
    head TEXT, -- the metadata, or with a tail, what comes before its chunk id
    tail TEXT
);

CREATE TABLE _request (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    name TEXT, -- NULL gathers the run's events that belong to no request
    UNIQUE (name, run)
);

CREATE TABLE _event (
    id INTEGER PRIMARY KEY,
    time_ns INTEGER,
    shape INTEGER,
    thread INTEGER,
    chunk_id INTEGER, -- below -2^62, a hash of a chunk id that is no integer
    metadata TEXT -- NULL if the shape has it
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
    metadata TEXT
);

CREATE TABLE _gauge (
    id INTEGER PRIMARY KEY,
    time_ns INTEGER,
    shape INTEGER,
    thread INTEGER,
    request INTEGER,
    value REAL,
    metadata TEXT
);

CREATE TABLE _chunk ( -- rows loaded together: the highest ids so far, and the times it covers
    id INTEGER PRIMARY KEY,
    last_event INTEGER NOT NULL,
    last_span INTEGER NOT NULL,
    last_gauge INTEGER NOT NULL,
    first_request INTEGER NOT NULL,
    earliest_ns INTEGER NOT NULL,
    latest_ns INTEGER NOT NULL
);

CREATE TABLE _occurrence (
    request INTEGER,
    number INTEGER,
    start_ns INTEGER,
    duration_ns INTEGER,
    whole INTEGER, -- it has both an admission and a terminal response
    PRIMARY KEY (request, number)
) WITHOUT ROWID;

CREATE TABLE _pairing ( -- JSON objects from one event to its partner, as ids less the base
    request INTEGER PRIMARY KEY,
    base INTEGER,
    intervals TEXT,
    hops TEXT
);

CREATE TABLE _source ( -- an imported file
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    lines INTEGER NOT NULL,
    skipped_lines INTEGER NOT NULL
);

CREATE TABLE _skipped_line (
    source INTEGER NOT NULL,
    line INTEGER NOT NULL,
    reason TEXT NOT NULL
);
