/* Rows that wait in memory to be sorted by request and inserted together. */
#pragma once

#include "storage/order.h"
#include "storage/recent.h"
#include "storage/text.h"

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
    struct slice name;
    uint64_t hash;
    uint32_t run;
    uint32_t cached;    /* its number in the cache of ids */
    bool may_be_stored; /* so that it is not new after all */
};

struct staged_rows {
    ARRAY(struct staged_event) events;
    ARRAY(struct staged_span) spans;
    ARRAY(struct staged_end) ends;
    ARRAY(struct staged_gauge) gauges;
    ARRAY(struct staged_request) requests;
    struct order events_by_request;
    struct order members; /* request, and position in `spans` */
    struct buffer texts;
    bool has_event_metadata;
};

/* Rows that are sorted and ready to insert, with the row of _chunk that they go into. */
struct sealed_rows {
    struct staged_rows rows;
    int64_t chunk, last_request, clock_ns, earliest_ns, latest_ns;
    bool saves_chunk;
};
