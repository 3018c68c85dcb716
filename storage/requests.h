/* The one iterator over requests, each with its events and spans in time order. */
#pragma once

#include "storage/entry.h"
#include "storage/pieces.h"

struct span {
    int64_t id;
    int64_t parent; /* 0 for none */
    int64_t start_ns;
    int64_t duration_ns; /* HT_NO_VALUE if unfinished */
    int64_t items;
    uint32_t shape;
    uint32_t thread;
    struct slice metadata;
    bool is_batch;
};

/* One request id in one run. It lasts until the visitor returns. */
struct request {
    int64_t id;
    uint32_t run;
    struct text name;
    struct event *events;
    size_t event_count;
    const struct span *spans;
    size_t span_count;
    const struct buffer *metadata; /* what the slices refer to */
    bool is_cut;                   /* its oldest rows have expired */
    bool is_long;                  /* its newest are left out, for the query's `rows_max` */
};

struct request_query {
    uint32_t run;        /* 0 for all */
    struct text name;    /* absent for all */
    struct text ids;     /* or a JSON array of row ids */
    struct text tails;   /* or a JSON object from row ids to the first event wanted of each */
    int64_t since_chunk; /* or those that changed in that chunk or later, and a few more */
    size_t rows_max;     /* of a request's events, and of its spans; 0 for all */
    bool with_spans;
    bool with_metadata;
    bool merge_runs;                    /* an id that several runs use is one request */
    const struct recent_events *recent; /* may be NULL; has no metadata */
    const struct progress *progress;
};

/* A nonzero result ends the iteration, and is returned from it. */
typedef int request_visitor(const struct request *request, void *context);

int requests_visit(struct database *database, const struct catalog *catalog,
                   const struct request_query *query, request_visitor *visit, void *context);

/* Reads a row in the column order that all span queries share. */
bool span_from_row(struct database *database, const struct catalog *catalog, sqlite3_stmt *row,
                   struct span *span);

static inline int64_t span_end_ns(const struct span *span)
{
    return span->start_ns + (span->duration_ns == HT_NO_VALUE ? 0 : span->duration_ns);
}
