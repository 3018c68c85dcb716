/* Spans that have no request, or a whole batch: each is in the trace of its outermost ancestor. */
#pragma once

#include "tools/formats/otlp/outline.h"

/* Where a span stands. All zeros is one that is not in the trace. */
struct lineage {
    uint64_t id;
    struct context context;
    bool is_wanted; /* by the filters; nothing refers to a span that is not */

    /* If it has a request, or is inside a span that has: those two. Then the context is unknown,
     * and so is the id in the first case. */
    int64_t owner_request;
    int64_t owner_span;
};

/* All zeros but for the encoder is ready. It serves one snapshot. */
struct loose_spans {
    struct encoder *encoder;
    struct dictionary numbers; /* by span id, and whether it is resolved: an index plus one */
    ARRAY(struct lineage) lineages;
    struct outline outline;
};

struct lineage loose_lineage(struct loose_spans *loose, int64_t span);

/* Not while requests are being visited. */
void loose_add(struct loose_spans *loose, const struct span *span, struct text metadata);
void loose_free(struct loose_spans *loose);
