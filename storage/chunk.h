/* Rows that wait in memory to be sorted by request and inserted together. */
#pragma once

#include "storage/database.h"
#include "storage/id_pool.h"
#include "storage/order.h"
#include "storage/origin.h"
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
    int64_t span, items;
    int64_t end_ns;   /* HT_NO_VALUE withdraws the span */
    int64_t start_ns; /* HT_NO_VALUE unless it replaces the begin's */
    struct slice metadata;
};

struct staged_gauge {
    int64_t time_ns;
    struct slice request;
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
    ARRAY(struct id_range) touches, finishes;
    struct order events_by_request;
    struct order spans_by_id;
    struct order members; /* request, and position in `spans` */
    struct order touched; /* after a flush: the requests that it changed, sorted */
    struct buffer texts;
    struct buffer scratch;
    struct recent_events recent; /* filled only if it has memory */
    bool events_have_metadata;

    struct id_pool *shapes, *threads;

    /* The highest ids so far, counting staged requests. */
    int64_t last_event, last_span, last_gauge, last_request;
    bool has_early_ends;

    /* The row of _chunk that the next flush goes into; several small ones share it. */
    int64_t id, opened_ns, earliest_ns, latest_ns;
    size_t row_count, text_bytes;
    bool marks_time;  /* the next flush saves the row even with nothing staged */
    int64_t clock_ns; /* when the rows that are now being staged were collected */

    /* A chunk is what expires at once, so retention makes them smaller. */
    size_t max_rows, max_text_bytes;
    int64_t max_ns;
};

void chunk_init(struct chunk *chunk, struct database *database, struct id_pool *shapes,
                struct id_pool *threads);
void chunk_fit_retention(struct chunk *chunk, struct retention retention);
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

/* Whether rows collected at that time belong in a later chunk. */
bool chunk_is_old(const struct chunk *chunk, int64_t clock_ns);

/* After a flush: later rows go into a new chunk. */
void chunk_close(struct chunk *chunk);

/* Notes that the requests, given as the keys of a sorted order, changed in this chunk. */
void chunk_note_touched(struct chunk *chunk, const struct order *requests);
