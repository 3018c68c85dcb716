/* When each thread was busy with any request, which is what tells queueing from other waiting. */
#pragma once

#include "tools/why/graph.h"

enum busyness {
    BUSY_WORKING,  /* in a span, or between an X_start and its X_end */
    BUSY_OCCUPIED, /* or anywhere on the way from an input to waiting for the next */
    BUSYNESSES,
};

struct spell {
    int64_t start_ns, end_ns;
    int64_t busy_ns; /* within it; once finished, up to its end */
};

struct receipt {
    int64_t sent_ns, received_ns;
    uint32_t route;
};

struct thread_activity {
    ARRAY(struct receipt) receipts; /* that are yet to be looked through for a backlog */
    ARRAY(struct spell) spells[BUSYNESSES];
    int64_t request;     /* of its latest point */
    uint32_t last_point; /* in that request */
    double claimed_ns;   /* by requests' own spans, each request counted apart */
    int64_t claimed_until_ns;
};

/* All zeros is empty. */
struct activity {
    ARRAY(struct thread_activity) threads;
    ARRAY(int64_t) floors; /* by route: its shortest hop, plus one */
    size_t spells, receipts;
    int64_t grain_ns; /* spells that are closer are joined; 0 until there are too many */
};

void activity_take(struct activity *activity, const struct graph *graph);

/* No more can be taken afterwards. */
void activity_finish(struct activity *activity);
void activity_free(struct activity *activity);

int64_t activity_busy_ns(const struct activity *activity, uint32_t thread, enum busyness busyness,
                         int64_t start_ns, int64_t end_ns);

/* Whether requests' spans overlap on it, as under asyncio, so that an open one holds nobody up. */
bool activity_is_concurrent(const struct activity *activity, uint32_t thread);

/* What the route takes when nothing is in the way. */
static inline int64_t activity_floor_ns(const struct activity *activity, uint32_t route)
{
    return route < activity->floors.count && activity->floors.at[route]
               ? activity->floors.at[route] - 1
               : 0;
}
