/* Encoded spans that wait to be packed into messages. They need their trace no longer. */
#pragma once

#include "storage/dictionary.h"
#include "storage/order.h"

struct bundled_span {
    size_t end; /* in `bytes`; it starts where the one before ends */
    uint32_t resource;
};

/* All zeros is empty. */
struct bundle {
    struct buffer bytes;
    ARRAY(struct bundled_span) spans;
    struct dictionary resources; /* encoded too */
    struct order order;
};

/* Takes what has been appended to `bytes` since the last one as a span. */
static inline void bundle_close_span(struct bundle *bundle, uint32_t resource)
{
    *array_push(&bundle->spans) = (struct bundled_span){bundle->bytes.count, resource};
}

/* Replaces `out` with an ExportTraceServiceRequest, which is a TracesData too, of the spans from
 * `first` on that fit in about `max_bytes`, and at least one. Returns the index after them. */
size_t bundle_pack(struct bundle *bundle, size_t first, size_t max_bytes, struct buffer *out);
void bundle_empty(struct bundle *bundle);
void bundle_free(struct bundle *bundle);
