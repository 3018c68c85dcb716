/* The one cursor that follows a live trace: across snapshots, it hands over each row once. */
#pragma once

#include "storage/scan.h"

/* The highest row ids of a snapshot. */
struct position {
    int64_t event, gauge, finish, request, chunk;
};

struct grown_request {
    int64_t id;
    int64_t first_event; /* that is yet to be handed over */
    int64_t noticed_ns;
    int64_t grew_ns;
    bool is_new;
};

/* All zeros stands before the start of any trace. It holds no connection between snapshots. */
struct cursor {
    struct position seen;
    ARRAY(struct grown_request) waiting; /* by id */
    int64_t identity;
    bool has_begun;
    bool is_eager;     /* it does not wait for a request to go quiet */
    int64_t overtaken; /* in how many snapshots rows had expired before they were handed over */
};

struct cursor_visit {
    /* A request that has gained events, with their metadata, and the same request without those;
     * the second is NULL if it had none. Of a long request, both lack the same oldest events. */
    void (*request)(const struct request *now, const struct request *before, void *context);

    /* Asked first if those are missing: whether to read much further back. */
    bool (*needs_more)(const struct request *now, int64_t first_new_event, void *context);
    void (*span)(const struct span *finished, void *context);
    void *context;
    const struct progress *progress;
};

/* The snapshot's highest ids, and the last events, gauges and finishes that have expired. */
struct position cursor_read_position(struct trace *trace, struct position *expired);

/* Call it first with each snapshot. If another trace has taken the place of the one it followed,
 * it goes back to the start and returns true. */
bool cursor_meet(struct cursor *cursor, struct trace *trace);

/* Passes over rows, a chunk at a time, as long as all are older than that. */
void cursor_skip(struct cursor *cursor, struct trace *trace, int64_t until_ns);

/* Raises each thread's time in that array, by id, to that of its newest gauge value or event
 * without a request, among those that the cursor has yet to pass. */
int cursor_note_loose_rows(const struct cursor *cursor, struct trace *trace, int64_t *latest_ns);

/* Hands over what is new, and moves `seen` to the snapshot's end; after a failure it has not moved.
 * While the trace is live, a request waits until it has been quiet for a second, since the rings
 * of its processes are drained in turn, but at most for five. */
int cursor_advance(struct cursor *cursor, struct trace *trace, int64_t now_ns,
                   const struct cursor_visit *visit);
void cursor_free(struct cursor *cursor);

struct span_gap {
    struct id_range ids;
    bool is_vacant; /* it had no open span when it was last looked at */
};

/* The ids of spans that are not known to have ended. All zeros stands before any trace. */
struct span_gaps {
    ARRAY(struct span_gap) list;
    int64_t finish; /* as in a position */
    size_t turn;
};

/* Gives every span that is open in this snapshot, by id, without reading those that have ended. */
int span_gaps_visit_open(struct span_gaps *gaps, struct trace *trace, open_span_visitor *visit,
                         void *context);
