/* Slices on one track must nest, so those that merely overlap get tracks of their own. */
#pragma once

#include "storage/entry.h"
#include "storage/order.h"
#include "tools/formats/perfetto/packets.h"

/* The tracks that share a parent and a name. */
struct lane_group {
    struct order tracks; /* a heap, by when they fall free */
    uint64_t own_track;  /* the parent itself, while it is free and may take slices */
};

struct open_slice {
    int64_t span;
    int64_t end_ns;
    uint64_t track;
    uint32_t group;
    uint32_t outer;
    uint32_t depth;
    uint32_t next; /* in its bucket, or among the unused */
    bool has_inner;
};

/* All zeros but `packets` at first. */
struct lanes {
    struct packets *packets;
    struct dictionary names; /* their numbers index `groups`, from 1 */
    ARRAY(struct lane_group) groups;
    ARRAY(struct open_slice) slices; /* from 1 */
    ARRAY(uint32_t) buckets;         /* of open slices, by their span's id */
    struct order ends;               /* a heap of open slices */
    uint32_t unused;
};

/* A new group may have the parent track as its first lane. */
uint32_t lanes_group(struct lanes *lanes, uint64_t parent, struct text name, bool uses_parent);

/* Puts the event that has been begun on a lane that is free from start to end. Any order will do.
 */
void lanes_put(struct lanes *lanes, uint32_t group, int64_t start_ns, int64_t end_ns);

/* Spans come by their start, and those that ended by then must be closed before the event for the
 * next is begun. A span goes inside its parent if it fits there, and else on a free lane. */
void lanes_close_spans(struct lanes *lanes, int64_t until_ns);
void lanes_put_span(struct lanes *lanes, uint32_t group, const struct entry *span);
void lanes_free(struct lanes *lanes);
