/* What is measured of each occurrence of a request: end to end, or from --from to --to. */
#pragma once

#include "tools/views/view.h"

/* One end of a stretch. With neither an event nor a span, it is the occurrence's own. */
struct bound {
    int64_t time_ns;
    const struct event *event;
    const struct span *span;
};

struct stretch {
    struct bound from, to;
    const struct occurrence *occurrence;
    uint32_t number; /* of the occurrence, from 1 */
    size_t first_event, first_span;
    bool is_complete;
};

struct condition {
    struct text key, value;
};

/* `name[key=value,...]`. */
struct selector {
    const char *source; /* NULL if there is none */
    uint32_t name;      /* a symbol; 0 for any */
    ARRAY(struct condition) conditions;
};

struct stretches {
    struct view *view;
    struct selector from, to;
    bool needs_metadata;
    size_t found, missed; /* occurrences so far that have both events, and that lack one */
    struct buffer scratch[2];

    /* Those of the latest request. */
    struct stretch *at;
    size_t count;
    size_t capacity;
};

/* Fails with -EDOM if an option is malformed, and -ENOENT if the trace has no such name. */
int stretches_init(struct stretches *stretches, struct view *view);
void stretches_free(struct stretches *stretches);

/* The view's query, with all that stretches_find needs to be given. */
struct request_query stretches_query(const struct stretches *stretches);

/* Keeps the request's stretches that pass --stage, --since and --until, and returns how many. */
size_t stretches_find(struct stretches *stretches, const struct request *request);

/* Says how many occurrences were left out for lacking one of the events, if any were. */
void stretches_warn(const struct stretches *stretches);

/* A bound that the user has chosen stands in for the admission, or for the response. */
static inline bool occurrence_is_complete(const struct occurrence *occurrence,
                                          const struct run *run, bool has_from, bool has_to)
{
    return !occurrence->lacks_rows && (!run->has_lifecycle || ((occurrence->admitted || has_from) &&
                                                               (occurrence->answered || has_to)));
}

static inline int64_t stretch_ns(const struct stretch *stretch)
{
    return stretch->to.time_ns - stretch->from.time_ns;
}
