/* A scheduler's usage, worded as in SGLang's log lines. */
#pragma once

#include "tools/metrics/pools.h"

void pool_line_add(struct buffer *out, const struct scheduler *scheduler, bool is_decode);
