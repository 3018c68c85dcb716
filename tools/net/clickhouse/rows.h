/* Encodes what a trace holds as RowBinary, in the columns of schema.sql. */
#pragma once

#include "storage/feed.h"
#include "tools/net/clickhouse/event_columns.h"
#include "tools/net/clickhouse/schema.h"
#include "tools/net/clickhouse/sorter.h"

/* The causes of losses that only ClickHouse has. */
extern const char *const unshipped_causes[FEED_KINDS];
#define SKIPPED_LINES_CAUSE "skipped_lines"

/* Columns that many rows share, encoded once for a snapshot. */
struct shape_columns {
    struct slice of_table[TABLE_GAUGES + 1];
};

struct thread_columns {
    struct slice first, second;
};

struct batch {
    struct buffer tables[TABLE_COUNT];
    int64_t counts[TABLE_COUNT]; /* for bundles, of the events that are new */
};

/* It starts as all zeros. */
struct rows {
    struct batch *batch;
    struct event_columns events;
    struct sorter bundles;
    const struct trace *trace;
    uint64_t trace_key;
    struct buffer shared;
    ARRAY(struct shape_columns) shapes;
    ARRAY(struct thread_columns) threads;
    struct dictionary described; /* hashes of the last snapshot's runs, processes and losses */
};

/* Empties the batch, and returns what adds the feed's rows of this snapshot to it. */
struct feed_visit rows_begin(struct rows *rows, struct batch *batch, const struct trace *trace,
                             uint64_t trace_key);

/* Events wait in the bundler for this. It adds the bundles that have one with an id above `after`.
 */
void rows_add_bundles(struct rows *rows, int64_t after);

/* Adds the runs, processes and losses that differ from the last snapshot's. */
void rows_describe(struct rows *rows, const int64_t missed[FEED_KINDS], int64_t shipped_ns);
size_t rows_bytes(const struct rows *rows);

/* Completes the batch. */
void rows_end(struct rows *rows);
void rows_free(struct rows *rows);
