/* Hosts from each of which hops lead to every other, directly or not, so that their clocks are
 * bounded from both sides. */
#pragma once

#include "tools/align/traffic.h"

struct group_of_hosts {
    ARRAY(uint32_t) members; /* the first leads */
};

/* Corrects the others' clocks to the leader's, and sets their status and errors. Each member's
 * `group` and `member` must be set. */
void group_align(struct traffic *traffic, const struct group_of_hosts *group);
