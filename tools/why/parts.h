/* The things that time on a critical path goes to, each with a number that all requests share. */
#pragma once

#include "tools/why/graph.h"

enum time_kind {
    TIME_QUEUEING,
    TIME_WORK,
    TIME_TRANSFER,
    TIME_UNEXPLAINED,
    TIME_KINDS,
};

extern const char *const time_kind_names[TIME_KINDS];

struct part {
    enum time_kind kind;
    uint32_t stage; /* a symbol; of a hop, where it arrives */
    uint32_t src;   /* of a transfer; else 0 */
    uint32_t device;
    bool is_hop;
    char *name;
};

/* All zeros but the view is empty. */
struct part_list {
    struct view *view;
    ARRAY(struct part) list;
    struct dictionary by_name;
    struct dictionary by_source; /* saves spelling the name again */
    struct buffer name;
};

/* Work, unless its name says that it is waiting. */
uint32_t part_of_cover(struct part_list *parts, const struct cover *cover);

/* The way to a receive, as queueing or as transfer. */
uint32_t part_of_hop(struct part_list *parts, const struct point *receive, enum time_kind kind);

/* Queueing for the work that begins at the point. */
uint32_t part_of_wait(struct part_list *parts, const struct point *point);

/* Unexplained time up to a point. `before` may be NULL. */
uint32_t part_of_gap(struct part_list *parts, const struct point *before,
                     const struct point *point);

/* Appends "work in vocoder (render)", or the like. */
void part_describe(const struct part_list *parts, uint32_t number, struct buffer *out);
void part_list_free(struct part_list *parts);
