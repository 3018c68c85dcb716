-- The tables. `ship` fills in what stands in braces, and sends a column for each line that is
-- indented by four spaces.

-- name: create_database
CREATE DATABASE IF NOT EXISTS {database}

-- The server's work goes with rows and strings. So a row is a bundle of events, named by the time
-- and id of its first. An event's peer is a place among `peers`. A name or metadata that the hop's
-- columns imply is stored empty, and those two arrays end with their last that is not. A bundle that
-- is sent again has the same key, and the one with the most events holds.
-- name: create_bundles
CREATE TABLE IF NOT EXISTS {database}.bundles{local} (
    run_id String,
    request_id String,
    stage String,
    host String,
    pid Int64,
    tid Int64,
    process UInt64,
    trace UInt64,
    first_id Int64,
    first_ns Int64,
    size UInt8,
    `event.id_offset` Array(UInt32),
    `event.timestamp_ns` Array(Int64),
    `event.chunk_id` Array(Nullable(Int64)),
    `event.hop_kind` Array(Enum8('none' = 0, 'payload' = 1, 'stream_chunk' = 2, 'cuda_ipc' = 3)),
    `event.hop_side` Array(Enum8('none' = 0, 'sent' = 1, 'received' = 2)),
    `event.peer` Array(UInt8),
    peers Array(String),
    stored_names Array(String),
    stored_metadata Array(String)
) ENGINE = ReplacingMergeTree(size)
PARTITION BY toDate(toUInt16(intDiv(first_ns, 86400000000000)))
ORDER BY (run_id, request_id, first_ns, trace, first_id)
SETTINGS index_granularity = 1024

-- name: create_events
CREATE VIEW IF NOT EXISTS {database}.events AS
SELECT run_id, request_id, stage, host, pid, tid, process, trace, first_id + id_offset AS id,
       timestamp_ns, hop_kind, hop_side, peers[peer] AS hop_peer, chunk_id,
       {event_name} AS event_name,
       if(own_metadata != '', own_metadata, concat(
         if(hop_side = 'sent', '\x7b"to_stage":"', '\x7b"from_stage":"'), hop_peer,
         if(isNull(chunk_id), '"', concat('","chunk_id":', toString(ifNull(chunk_id, 0)))),
         '}')) AS metadata
FROM {unbundled}

-- Older servers take no condition into a view, so a query that wants the key reads from this.
-- name: unbundled
{database}.bundles FINAL
      ARRAY JOIN `event.id_offset` AS id_offset, `event.timestamp_ns` AS timestamp_ns,
                 `event.chunk_id` AS chunk_id, `event.hop_kind` AS hop_kind,
                 `event.hop_side` AS hop_side, `event.peer` AS peer,
                 arrayResize(stored_names, size) AS stored_name,
                 arrayResize(stored_metadata, size) AS own_metadata

-- name: event_name
if(hop_side = 'none', stored_name, transform(
             toUInt8(2 * toInt8(hop_kind) + toInt8(hop_side) - 2), [1, 2, 3, 4, 5, 6],
             ['stage_hop_sent', 'stage_input_received', 'stage_stream_chunk_sent',
              'stage_stream_chunk_received', 'cuda_ipc_sent', 'cuda_ipc_received'], ''))

-- A finished span replaces the open one, in whichever order they come.
-- name: create_spans
CREATE TABLE IF NOT EXISTS {database}.spans{local} (
    run_id String,
    request_id String,
    stage String,
    name String,
    device String,
    host String,
    pid Int64,
    tid Int64,
    process UInt64,
    trace UInt64,
    id Int64,
    start_ns Int64,
    duration_ns Nullable(Int64),
    finished UInt8,
    items Nullable(Int64),
    parent_id Nullable(Int64),
    request_ids Array(String),
    metadata String
) ENGINE = ReplacingMergeTree(finished)
PARTITION BY toDate(toUInt16(intDiv(start_ns, 86400000000000)))
ORDER BY (run_id, request_id, start_ns, trace, id)

-- name: create_gauges
CREATE TABLE IF NOT EXISTS {database}.gauges{local} (
    run_id String,
    request_id String,
    stage String,
    name String,
    host String,
    pid Int64,
    tid Int64,
    process UInt64,
    trace UInt64,
    id Int64,
    timestamp_ns Int64,
    value Float64,
    metadata String
) ENGINE = ReplacingMergeTree
PARTITION BY toDate(toUInt16(intDiv(timestamp_ns, 86400000000000)))
ORDER BY (run_id, name, timestamp_ns, trace, id)

-- In the next three, the row that was shipped last holds.
-- name: create_processes
CREATE TABLE IF NOT EXISTS {database}.processes{local} (
    trace UInt64,
    process UInt64,
    run_id String,
    host String,
    pid Nullable(Int64),
    ppid Nullable(Int64),
    command String,
    labels String,
    label_names Array(String),
    label_values Array(String),
    started_ns Nullable(Int64),
    ended_ns Nullable(Int64),
    stored Int64,
    dropped Nullable(Int64),
    expired Int64,
    shipped_ns Int64
) ENGINE = ReplacingMergeTree(shipped_ns)
ORDER BY (trace, process)

-- name: create_losses
CREATE TABLE IF NOT EXISTS {database}.losses{local} (
    trace UInt64,
    recording UInt64,
    cause String,
    run_id String,
    host String,
    count Nullable(Int64),
    shipped_ns Int64
) ENGINE = ReplacingMergeTree(shipped_ns)
ORDER BY (trace, recording, cause)

-- name: create_runs
CREATE TABLE IF NOT EXISTS {database}.runs{local} (
    trace UInt64,
    recording UInt64,
    run_id String,
    host String,
    started_ns Nullable(Int64),
    ended_ns Nullable(Int64),
    abandoned UInt8,
    shipped_ns Int64
) ENGINE = ReplacingMergeTree(shipped_ns)
ORDER BY (trace, recording)

-- name: create_distributed
CREATE TABLE IF NOT EXISTS {database}.{table} AS {database}.{table}_local
ENGINE = Distributed({cluster}, {database_name}, '{table}_local', {shard})

-- Rows without a request would otherwise all go to one shard.
-- name: shard_by_request
if(empty(request_id), process, cityHash64(request_id))

-- name: insert
INSERT INTO {database}.{table} ({columns}) FORMAT RowBinary

-- name: server_version
SELECT toInt64(splitByChar('.', version())[1])

-- name: count_runs_of_trace
SELECT toInt64(count()) FROM {database}.runs WHERE trace = toUInt64({trace})
