/* A half is one end of an interval or hop whose other end is not in the part. */
#pragma once

#include "tools/formats/otlp/part.h"

/* Replaces the debt's halves by those that are to wait for their other ends, and leaves these out
 * of the part. None that is stamped up to `given_up_ns` waits for a row that is yet to be stored.
 */
void halves_hold(struct part *part, const struct pair_list *hops, const struct pair_list *intervals,
                 int64_t given_up_ns);
