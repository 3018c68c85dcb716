-- What a view asks besides its rows. {run_filter} is a condition on run_id, or 1.

-- name: is_distributed
SELECT toInt64(count()) FROM system.tables
WHERE database = {database_name} AND name = 'bundles' AND engine = 'Distributed'

-- name: lacks_events_table
SELECT toInt64(count() = 0) FROM system.tables
WHERE database = {database_name} AND name = 'events'
  AND (engine LIKE '%MergeTree' OR engine = 'Distributed')

-- name: extent
SELECT toInt64(min(earliest_ns)), toInt64(max(latest_ns))
FROM (SELECT minArray(`event.timestamp_ns`) AS earliest_ns, maxArray(`event.timestamp_ns`) AS latest_ns,
             count() AS n
      FROM {database}.bundles
      UNION ALL
      SELECT min(timestamp_ns) AS earliest_ns, max(timestamp_ns) AS latest_ns, count() AS n
      FROM {database}.gauges
      UNION ALL
      SELECT min(start_ns) AS earliest_ns, max(start_ns + ifNull(duration_ns, 0)) AS latest_ns, count() AS n
      FROM {database}.spans)
WHERE n > 0

-- name: extent_of_run
SELECT toInt64(count()), min(assumeNotNull(started_ns)),
       max(ifNull(ended_ns, toInt64(9223372036854775807)))
FROM {database}.runs FINAL WHERE {run_filter} AND started_ns IS NOT NULL

-- name: has_run
SELECT toInt64(count()) FROM {database}.runs WHERE run_id = {run}

-- name: has_request
SELECT toInt64(count()) FROM (SELECT 1 FROM {database}.bundles WHERE request_id = {request} LIMIT 1)

-- name: has_stage
SELECT toInt64(count())
FROM (SELECT 1 FROM {database}.bundles
      WHERE stage = {stage} OR has(peers, {stage}) LIMIT 1)

-- name: has_key
SELECT toInt64(count()) FROM ({keys})

-- A loss with no recording is its whole trace's.
-- name: losses
SELECT cause, toInt64(sum(ifNull(count, 0))) AS known, toInt64(countIf(isNull(count))) AS unknown
FROM {database}.losses FINAL
WHERE ifNull(count, 1) > 0
  AND ((recording != 0 AND {run_filter})
       OR (recording = 0 AND trace GLOBAL IN (SELECT trace FROM {database}.runs WHERE {run_filter})))
GROUP BY cause ORDER BY cause

-- name: count_abandoned
SELECT toInt64(count()) FROM {database}.runs FINAL WHERE abandoned AND {run_filter}

-- As when both a host's trace and a merged one have been shipped.
-- name: count_doubled
SELECT toInt64(count())
FROM (SELECT process FROM {database}.processes FINAL WHERE stored > 0 AND {run_filter}
      GROUP BY process, started_ns HAVING count() > 1)

-- A trace numbers its events without gaps. Where one name has more events than numbers, traces that
-- began alike were shipped under it, and their bundles did not all replace each other.
-- name: count_remade
SELECT toInt64(count())
FROM (SELECT trace FROM {database}.bundles FINAL WHERE {run_filter} AND {request_filter}
      GROUP BY trace
      HAVING toInt64(sum(size)) > max(first_id + `event.id_offset`[-1]) - min(first_id) + 1)
