/* Turns what a trace has gained into spans, in steps between which it needs no snapshot. */
#pragma once

#include "tools/formats/otlp/part.h"

enum sweep_phase {
    SWEEP_AT_REST,
    SWEEP_REQUESTS,
    SWEEP_FINISHED_SPANS,
    SWEEP_OPEN_SPANS,
};

/* A request that is still under way, and so lags behind the sweep. */
struct held_request {
    int64_t id;
    struct watermark from;
    struct debt debt;
    int64_t look_ns; /* when to look at it again */
};

/* All zeros stands before the start of any trace. At rest, all up to `from` is done, but for the
 * held requests. Otherwise so is what lies up to `to`, as far as the phase and `after` say. */
struct sweep {
    struct watermark from, to;
    enum sweep_phase phase;
    int64_t after;
    ARRAY(struct held_request) held; /* by id */
    struct dictionary floors;        /* the backlog's */

    /* Of all the steps so far, and the last one. */
    int64_t bad_traceparents;
    int64_t expired_events; /* at most this many went before they were taken */
    bool has_expired_spans;
    struct position expired;
    bool is_live;
    bool has_caught_up;
};

struct sweep_step {
    struct view *view;
    struct bundle *bundle;
    const struct given_resource *given;
    size_t enough_bytes; /* in the bundle, at which the step ends when it can */
    bool is_final;       /* it takes even what is under way */
};

/* After a failure, the sweep is of no further use. */
int sweep_advance(struct sweep *sweep, const struct sweep_step *step);
void sweep_show_progress(const struct sweep *sweep, const struct progress *progress);

/* Says how many there have been, and starts the count anew. */
void sweep_warn_of_traceparents(struct sweep *sweep, const struct view_options *options);

/* Says how many gauge values and marks without a request there are, if any. */
void sweep_tell_omissions(const struct view *view, void (*hear)(const char *message));
void sweep_free(struct sweep *sweep);
