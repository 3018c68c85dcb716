/* Reads each row of a trace once, in the order of storing, from a position that can be saved. */
#pragma once

#include "storage/trace.h"

enum feed_kind {
    FEED_EVENTS,
    FEED_GAUGES,
    FEED_FINISHES, /* runs of spans that were finished together */
    FEED_KINDS,
};

/* All zeros stands before the start of any trace. */
struct feed_position {
    int64_t chunk;
    int64_t last[FEED_KINDS];
    /* These tell whether a trace is still the one that was read. */
    int64_t last_ns[FEED_KINDS];
    int64_t sources;
    int64_t sources_hash;
};

/* The texts last until the visitor returns. An absent request is none. */
struct feed_row {
    int64_t id;
    int64_t time_ns;
    uint32_t shape;
    uint32_t thread;
    struct text request;
    struct text metadata; /* absent if an event's shape gives it: see catalog_metadata */

    int64_t chunk_id; /* of an event */
    double value;     /* of a gauge */

    const struct span *span;
    const struct text *members;
    size_t member_count;
};

typedef void feed_visitor(const struct feed_row *row, void *context);

struct feed_visit {
    feed_visitor *event, *gauge, *span;
    void *context;
};

/* Hashes that stay the same as a trace grows, and in every copy of it. An empty trace has 0. */
uint64_t feed_trace_key(const struct trace *trace);
uint64_t feed_recording_key(const struct recording *recording);
uint64_t feed_process_key(const struct trace *trace, const struct process *process);

/* Whether the rows up to the position are the ones that were read. */
bool feed_continues(struct trace *trace, const struct feed_position *position);

/* Moves past the rows that have expired unread, and adds how many to `missed`. */
void feed_skip_expired(struct trace *trace, struct feed_position *position,
                       int64_t missed[FEED_KINDS]);

/* Hands over the new events, gauge values and finished spans of one chunk, and moves past them.
 * False if there are none, or if the database has failed. */
bool feed_next(struct trace *trace, struct feed_position *position, const struct feed_visit *visit);

/* Hands over some of the open spans stored in `since_chunk` or later with an id above `*after`, and
 * moves that. False if there are no more. No index finds them, so all the calls read every span. */
bool feed_open_spans(struct trace *trace, int64_t since_chunk, int64_t *after,
                     const struct feed_visit *visit);
