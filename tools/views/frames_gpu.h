/* What the GPU did for each frame, however deep within it that was launched. */
#pragma once

#include "storage/sorting.h"
#include "tools/views/id_set.h"
#include "tools/views/view.h"

/* All zeros has no GPU work for any frame. */
struct gpu_work {
    struct trace *trace;
    uint32_t frame_name;
    struct id_set inside; /* frames, and all that lies within them */
    struct sorting spans; /* in the order of their frames */
    const struct framed_span *next;

    /* Of the frame in hand. */
    int64_t end_ns; /* of its last GPU span; HT_NO_VALUE if it has none, INT64_MAX if one is open */
    struct dictionary stand_in_numbers;
    ARRAY(struct span) stand_ins;
};

int gpu_work_gather(struct gpu_work *work, struct view *view);

/* Every frame must come, by start and then by id. */
void gpu_work_turn_to(struct gpu_work *work, const struct span *frame);

/* The sum of the GPU spans in it that have its name; if there are none, the span itself. */
const struct span *gpu_work_stand_in(const struct gpu_work *work, const struct span *span);
void gpu_work_free(struct gpu_work *work);
