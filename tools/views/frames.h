/* Video frames and their phases, gathered for the frames view. */
#pragma once

#include "tools/views/breakdown.h"
#include "tools/views/videos.h"

/* Spans of one name: within frames, with a sample for each frame that has any; or outside them. */
struct phase {
    uint32_t series;
    uint32_t name, device; /* symbols */
    bool is_one_off;
    struct distribution samples;
    int64_t in_frame_ns; /* so far in the frame in hand, or HT_NO_VALUE */
};

/* The frames of one run, stage, kind of video and value of --by. */
struct series {
    uint32_t run, stage, group;
    struct distribution totals;
    int64_t warmup, unfinished, failed;
    double detections;
    int64_t counted; /* frames that say how many detections they had */
    struct video video;
    double peak_mb, allocated_mb;
};

struct measured_frame {
    const struct series *series;
    const struct span *span;
    struct text index; /* as JSON */
};

struct frames {
    struct view *view;
    bool has_devices;
    struct videos videos;
    struct dictionary series_numbers, phase_numbers;
    ARRAY(struct series) series;
    ARRAY(struct phase) phases;
    ARRAY(uint32_t) in_frame; /* the phases of the frame in hand */

    /* Hears of each frame that counts, while `in_frame` holds its phases. May be NULL. */
    void (*on_frame)(struct frames *frames, const struct measured_frame *frame, void *context);
    void *context;
};

int frames_gather(struct frames *frames);
void frames_free(struct frames *frames);
