/* A request's occurrences, and the place that each has in a trace. */
#pragma once

#include "storage/hop_events.h"
#include "tools/formats/otlp/encoder.h"

/* What the events of one shape mean. */
struct meaning {
    const struct hop_event *hop;
    bool is_known;
    bool is_admission;
    bool is_response;
    bool tells_outcome;
    bool has_traceparent;
};

/* One occurrence. Its rows are those of the request from the first up to the end. */
struct turn {
    struct occurrence occurrence;
    size_t first_event, end_event;
    size_t first_span, end_span;
    const struct event *admission, *response; /* or NULL */
    struct context context;
    uint64_t caller; /* the span that its traceparent names, or 0 */
};

/* All zeros is ready. It serves one snapshot. */
struct outline {
    struct request_ids ids;
    ARRAY(struct turn) turns;
    ARRAY(struct meaning) meanings; /* by shape */
    int64_t bad_traceparents;       /* in this request */
};

void outline_draw(struct outline *outline, struct encoder *encoder, const struct request *request);

/* Only for the events of the request that was drawn. */
static inline const struct meaning *outline_meaning(const struct outline *outline,
                                                    const struct event *event)
{
    return &outline->meanings.at[event->shape];
}

/* Why the occurrence failed, or absent. It may be in the encoder's scratch buffers. */
struct text outline_failure(const struct outline *outline, struct encoder *encoder,
                            const struct request *request, const struct turn *turn);
void outline_free(struct outline *outline);
