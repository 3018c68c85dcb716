/* The newest stored events, kept in memory so that pairing need not read them back. */
#pragma once

#include <stdint.h>

enum {
    RECENT_EVENTS = 1 << 19
};

struct recent_event {
    int64_t time_ns;
    int64_t chunk_id;
    uint32_t shape;
    uint32_t thread;
};

/* Holds the ids from first_id up to end_id. Without `at` it holds none. */
struct recent_events {
    struct recent_event *at;
    int64_t first_id;
    int64_t end_id;
};

static inline struct recent_event *recent_event(const struct recent_events *recent, int64_t id)
{
    return &recent->at[(uint64_t)id % RECENT_EVENTS];
}

/* Makes it hold `count` ids from `id` on, whose events the caller is about to fill in. */
static inline void recent_extend(struct recent_events *recent, int64_t id, int64_t count)
{
    if (!count)
        return;
    if (id != recent->end_id)
        recent->first_id = id;
    recent->end_id = id + count;
    if (recent->end_id - recent->first_id > RECENT_EVENTS)
        recent->first_id = recent->end_id - RECENT_EVENTS;
}
