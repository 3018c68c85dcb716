/* Rows that wait in memory to be sorted by request and inserted together. */
#pragma once

#include "storage/database.h"
#include "storage/order.h"
#include "storage/recent.h"

struct staged_event {
    struct recent_event row;
    struct slice metadata;
};

struct staged_span {
    int64_t id, parent, request, start_ns, duration_ns, items;
    uint32_t shape;
    uint32_t thread;
    struct slice metadata;
};

struct staged_end {
    int64_t span, end_ns, items;
    struct slice metadata;
};

struct staged_gauge {
    int64_t time_ns, request;
    double value;
    uint32_t shape;
    uint32_t thread;
    struct slice metadata;
};

struct staged_request {
    uint32_t run;
    struct slice name;
};

struct staged_piece {
    int64_t request, first_event, events;
};

struct chunk {
    struct database *database;
    ARRAY(struct staged_event) events;
    ARRAY(struct staged_span) spans;
    ARRAY(struct staged_end) ends;
    ARRAY(struct staged_gauge) gauges;
    ARRAY(struct staged_request) requests;
    ARRAY(struct staged_piece) pieces;
    struct order events_by_request;
    struct order spans_by_id;
    struct order members; /* request, and position in `spans` */
    struct order touched; /* after a flush: the requests that it changed, sorted */
    struct buffer texts;
    struct buffer scratch;
    struct recent_events recent; /* filled only if it has memory */
    bool events_have_metadata;

    /* The highest ids in the tables, counting staged requests. */
    int64_t last_event, last_span, last_gauge, last_request;
    bool has_early_ends;

    /* The open row of _chunk, which several small flushes share. */
    int64_t row_id, first_request, earliest_ns, latest_ns;
    size_t row_count;
};

void chunk_init(struct chunk *chunk, struct database *database);
void chunk_free(struct chunk *chunk);

/* Reads the highest ids; call it as each transaction begins. */
void chunk_synchronize(struct chunk *chunk);

static inline void chunk_cover(struct chunk *chunk, int64_t time_ns)
{
    if (time_ns < chunk->earliest_ns)
        chunk->earliest_ns = time_ns;
    if (time_ns > chunk->latest_ns)
        chunk->latest_ns = time_ns;
}

bool chunk_is_full(const struct chunk *chunk);
int chunk_flush(struct chunk *chunk);
