/* Places a context's events on the host's clock. */
#pragma once

#include <stdint.h>

#include "client/cuda/library.h"

/* A time of CLOCK_MONOTONIC, and how far the truth may lie from it. */
struct ht_placement {
    int64_t time_ns, error_ns;
};

struct ht_anchors {
    struct CUstream_st *stream; /* of our own, and otherwise idle */
    struct CUevent_st *current, *probe;
    struct ht_placement placement; /* of `current`; its time is 0 until there is one */
    int64_t probed_ns;             /* when `probe` was recorded, or 0 if it is not under way */
    int64_t earliest_ns;           /* that `probe` can have for its time */
    int64_t renewal_ns;
};

#pragma GCC visibility push(hidden)

/* For an event that is complete. Returns 0, -EAGAIN while an anchor is worth waiting for, or -EIO.
 */
int ht_anchors_place(struct ht_anchors *anchors, const struct ht_cuda_calls *calls,
                     struct CUevent_st *event, struct ht_placement *placement);
void ht_anchors_destroy(struct ht_anchors *anchors, const struct ht_cuda_calls *calls);

#pragma GCC visibility pop
