/* Turns worker stamps into times of day, by interpolating between the spool's anchors. */
#pragma once

#include "proto/batch.h"

enum {
    TIMEBASE_ANCHORS = 4096
};

struct timebase {
    int64_t wall_offset_ns; /* one for the whole run, so a step of the clock bends no duration */
    size_t count;
    size_t interval; /* the anchor at or before the last stamp */
    double ns_per_tick;
    struct ht_anchor anchors[TIMEBASE_ANCHORS];
};

void timebase_init(struct timebase *timebase, const struct ht_spool_header *header);
void timebase_add(struct timebase *timebase, struct ht_anchor anchor);

/* False for a stamp that no clock of this run can have given. */
bool timebase_convert(struct timebase *timebase, uint64_t stamp, int64_t *time_ns);
