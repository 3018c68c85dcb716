/* One request as the page draws it: its tracks, bars, hops, marks and critical path. */
#pragma once

#include "tools/page/slices.h"
#include "tools/why/causes.h"

/* The graph must be built. It holds the first `points_max` points, and its path as far as those. */
void waterfall_add_json(struct causes *causes, const struct stretch *stretch, struct extent extent,
                        size_t points_max, struct buffer *out);
