/* How busy each process was, over the time of the page. */
#pragma once

#include "tools/page/slices.h"
#include "tools/why/causes.h"

struct process_lane {
    uint32_t process;
    uint32_t stage; /* of its first row */
    float *shares;  /* by slice; NULL if it was never busy */
    double total;
};

struct process_lanes {
    struct view *view;
    struct extent extent;
    ARRAY(struct process_lane) list; /* by process */
};

void process_lanes_take_request(struct process_lanes *lanes, const struct request *request);
void process_lanes_take_span(struct process_lanes *lanes, const struct span *span);

/* Adds the time between inputs that no span covers. Nothing can be taken afterwards. */
void process_lanes_add_json(struct process_lanes *lanes, const struct activity *activity,
                            struct buffer *out);
void process_lanes_free(struct process_lanes *lanes);
