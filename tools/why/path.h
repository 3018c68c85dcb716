/* A request's critical path: the chain of what each step last waited for. */
#pragma once

#include "tools/views/stretch.h"
#include "tools/why/activity.h"
#include "tools/why/parts.h"

struct segment {
    int64_t start_ns;
    int64_t duration_ns;
    uint32_t part;
    uint32_t thread; /* of a hop, its receiver */
};

/* In time order. They join up, from one end of the stretch to the other. */
struct path {
    struct segment *at;
    size_t count;
    size_t capacity;
};

void path_find(struct path *path, const struct graph *graph, const struct stretch *stretch,
               const struct activity *activity, struct part_list *parts);
