-- Pairs events and sums up the durations. It has to run on ClickHouse 18.16, which has no window
-- functions. A lambda that names an array copies it for each element, so none does.

-- name: stage_pairs
/* The events of one request, stage and pair become one array in time order. An event's part is 0
   if it opens, 1 if it closes, and 2 if it finds nothing to close. Sorted by queue and turn, each
   closer stands right behind its opener. Each process has its own queue if all closers find an
   opener there; otherwise they share one, which can differ from a trace only where is_inexact. */
SELECT stage, pair, stem, is_inexact, this.3 AS part, this.5 AS process, next.3 = 1 AS is_paired,
       next.4 - this.4 AS duration_ns
FROM (
  SELECT stage, pair, stem,
         arrayFilter((p, k) -> k = 0, processes, parts) AS opening,
         has_choice AND NOT keeps_to_own AND arrayUniq(opening) > 1
           AND hasAny(opening, arrayFilter((p, k) -> k = 1, processes, parts)) AS is_inexact,
         arrayMap(p -> if(keeps_to_own, p, 0), processes) AS queues,
         arraySort(arrayMap((queue, turn, k, t, p) -> (queue, turn, k, t, p), queues,
                            arrayEnumerateUniq(queues, parts), parts, times, processes)) AS lined,
         arrayConcat(arrayPopFront(lined), arraySlice(lined, 1, 1)) AS shifted
  FROM (
    SELECT stage, pair, stem, times, processes,
           arrayCumSumNonNegative(steps) AS pending,
           arrayExists(n -> n > 1, pending) AS has_choice,
           arrayMap((s, n) -> if(s > 0, 0, if(n > 0, 1, 2)),
                    steps, arrayPushFront(arrayPopBack(pending), 0)) AS parts,
           arrayAll((k, turn, seen) -> k != 1 OR 2 * turn <= seen, parts,
                    arrayEnumerateUniq(processes, parts),
                    arrayEnumerateUniq(processes, arrayMap(k -> k = 2, parts))) AS keeps_to_own
    FROM (
      /* A role is a place among the pairs' names; -1 and 0 stand for X_start and X_end. */
      WITH {pair_names} AS pair_names,
           {event_name} AS event_name,
           first_id + id_offset AS id,
           indexOf(arrayDistinct(pair_names), event_name) AS name_number,
           multiIf(endsWith(event_name, '_start'), -1, endsWith(event_name, '_end'), 0, 1) AS ending,
           arrayJoin(arrayConcat(
             arrayFilter(r -> r < 1, [toInt64(ending)]),
             arrayFilter((r, n) -> n = name_number, arrayEnumerate(pair_names),
                         arrayEnumerateDense(pair_names)))) AS role,
           arraySort(groupArray((timestamp_ns, trace, id, if(role % 2 = 0, -1, 1), process))) AS ordered
      SELECT stage, intDiv(role + 1, 2) AS pair,
             if(role < 1, replaceRegexpOne(event_name, '_(start|end)$', ''), '') AS stem,
             arrayMap(e -> e.1, ordered) AS times,
             arrayMap(e -> e.4, ordered) AS steps,
             arrayMap(e -> e.5, ordered) AS processes
      FROM {unbundled}
      WHERE request_id != '' AND (name_number > 0 OR ending < 1){filters}
      GROUP BY run_id, request_id, stage, pair, stem{on_shards}
    )
  )
)
ARRAY JOIN lined AS this, shifted AS next
WHERE part != 1{within}

-- A pair that never closes in a stage makes no row there, unless it is X_start to X_end.
-- name: stages
WITH {pair_names} AS names
SELECT stage,
       if(pair = 0, concat(stem, '_start->', stem, '_end'),
          concat(names[2 * pair - 1], '->', names[2 * pair])) AS `interval`,{shown_keys}
       {statistics},
       unmatched, unopened, inexact
FROM (
SELECT stage, pair, stem, groupArray(key_of_row) AS keys, groupArray(summary_of_row) AS summaries,
       groupArray(unclosed) AS all_unclosed, groupArray(strays) AS all_strays,
       groupArray(doubts) AS all_doubts
FROM (
WITH arraySort(groupArrayIf(toFloat64(duration_ns), is_paired)) AS sorted
SELECT stage, pair, stem, key AS key_of_row,
       {summary} AS summary_of_row,
       countIf(part = 0 AND NOT is_paired) AS unclosed, countIf(part = 2) AS strays,
       countIf(is_paired AND is_inexact) AS doubts
FROM (
{stage_pairs}
) AS paired
ANY LEFT JOIN ({keys}) AS keyed USING process
GROUP BY stage, pair, stem, key
)
GROUP BY stage, pair, stem
HAVING sum(summary_of_row[1]) > 0 OR (pair = 0 AND sum(unclosed) > 0)
)
ARRAY JOIN keys AS key, summaries AS summary, all_unclosed AS unmatched, all_strays AS unopened,
           all_doubts AS inexact
ORDER BY total_ns DESC, stage, `interval`, key

-- name: hop_pairs
/* The sends and receives of one request, route and chunk become one array in time order. An
   event's part is 0 if it sends, 1 if it receives, and 2 if it finds no send. With as many sends as
   receives, each finds one. Sorted by turn, each receive stands right behind its send. */
SELECT src, dst, kind, next.2 = 1 AS is_paired, next.3 - this.3 AS duration_ns,
       if(this.2 = 0, this.4, 0) AS sender, multiIf(is_paired, next.4, this.2 = 2, this.4, 0) AS process
FROM (
  SELECT src, dst, kind,
         arraySum(steps) = 0 AS is_even,
         arrayMap((s, n) -> if(s > 0, 0, if(n > 0 OR is_even, 1, 2)), steps,
                  arrayPushFront(arrayPopBack(arrayCumSumNonNegative(steps)), 0)) AS parts,
         arraySort(arrayMap((turn, k, t, p) -> (turn, k, t, p),
                            arrayEnumerateUniq(parts), parts, times, processes)) AS lined,
         arrayConcat(arrayPopFront(lined), arraySlice(lined, 1, 1)) AS shifted
  FROM (
    WITH first_id + id_offset AS id, peers[peer] AS hop_peer,
         arraySort(groupArray((timestamp_ns, trace, id, if(hop_side = 'sent', 1, -1), process))) AS ordered
    SELECT if(hop_side = 'sent', stage, hop_peer) AS src, if(hop_side = 'sent', hop_peer, stage) AS dst,
           hop_kind AS kind,
           arrayMap(e -> e.1, ordered) AS times,
           arrayMap(e -> e.4, ordered) AS steps,
           arrayMap(e -> e.5, ordered) AS processes
    FROM {unbundled}
    WHERE request_id != '' AND hop_side != 'none'{filters}
    GROUP BY run_id, request_id, src, dst, kind,
             if(hop_kind = 'payload', 0, ifNull(chunk_id, -9223372036854775807)){on_shards}
  )
  /* Coordinators commonly submit a request without recording a send. */
  WHERE src != 'coordinator' OR kind != 'payload' OR has(steps, 1)
)
ARRAY JOIN lined AS this, shifted AS next
WHERE this.2 != 1{within}

-- name: hops
SELECT src, dst, toString(kind_of_row) AS kind,{shown_keys}
       {statistics},
       unmatched, early
FROM (
WITH arraySort(groupArrayIf(toFloat64(duration_ns), is_paired)) AS sorted
SELECT src, dst, kind AS kind_of_row, src_key, key,
       {summary} AS summary,
       countIf(NOT is_paired) AS unmatched, countIf(is_paired AND duration_ns < 0) AS early
FROM (
SELECT src, dst, kind, is_paired, duration_ns, sender, key
FROM (
{hop_pairs}
) AS paired
ANY LEFT JOIN ({keys}) AS keyed USING process
) AS received
ANY LEFT JOIN (SELECT process AS sender, key AS src_key FROM ({keys})) AS senders USING sender
GROUP BY src, dst, kind, src_key, key
)
ORDER BY total_ns DESC, src, dst, kind, key, src_key

-- name: summary
[toFloat64(length(sorted)), arraySum(sorted),
        {p50},
        {p95},
        {p99},
        sorted[-1]]

-- name: linear_percentile
sorted[toInt64((length(sorted) - 1) * {share}) + 1]
          + (sorted[least(toInt64((length(sorted) - 1) * {share}) + 2, toInt64(length(sorted)))]
             - sorted[toInt64((length(sorted) - 1) * {share}) + 1])
            * ((length(sorted) - 1) * {share} - toInt64((length(sorted) - 1) * {share}))

-- name: rank_percentile
sorted[toInt64(length(sorted) * {share}) + 1]

-- name: statistics
toUInt64(summary[1]) AS count, summary[2] AS total_ns, total_ns / count AS avg_ns,
       if(count > 0, summary[3], nan) AS p50_ns, if(count > 0, summary[4], nan) AS p95_ns,
       if(count > 0, summary[5], nan) AS p99_ns, if(count > 0, summary[6], nan) AS max_ns

-- What --by splits by: a host's name, or else JSON. It is empty for a process that has none.
-- name: keys
SELECT process, {key} AS key FROM {database}.processes FINAL WHERE key != ''

-- name: no_keys
SELECT toUInt64(0) AS process, '' AS key

-- name: key_of_pid
ifNull(toString(pid), '')

-- name: key_of_label
label_values[indexOf(label_names, {by})]

-- name: filter_run
run_id = {run}

-- name: filter_request
request_id = {request}

-- name: filter_stage
stage = {stage}

-- name: filter_route
(stage = {stage} OR hop_peer = {stage})

-- A partner may lie outside the window, so whole requests are paired, and the pairs chosen after.
-- name: filter_window
request_id GLOBAL IN (SELECT DISTINCT request_id FROM {database}.bundles
                      WHERE {run_filter}
                        AND arrayExists(t -> t >= {since} AND t <= {until}, `event.timestamp_ns`))

-- name: stage_within
this.4 >= {since} AND this.4 <= {until}

-- name: hop_within
this.3 >= {since} AND this.3 <= {until}

-- A request lies on one shard, which can therefore finish its arrays.
-- name: on_shards
SETTINGS distributed_group_by_no_merge = 1
