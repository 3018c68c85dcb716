/* The lower convex hull of hops, as points (sent, received). A steady clock that has these few
 * received after they were sent has them all so. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "storage/array.h"

/* Each stamp is its own host's. */
struct crossing {
    int64_t sent_ns;
    int64_t received_ns;
};

struct crossings {
    struct crossing *at;
    size_t count;
    size_t capacity;
};

/* A hull is in the order of sending. */
void hull_add(struct crossings *hull, struct crossing crossing);
