/* A thread's ring and span nesting. */
#pragma once

#include "client/process.h"
#include "proto/clock.h"
#include "proto/record.h"
#include "proto/ring.h"

struct ht_thread {
    /* What the fast path reads comes first. */
    uint64_t ticket;
    uint64_t tsc_ticket; /* the same if it stamps with the TSC, and else one that is never valid */
    struct ht_ring ring;
    uint64_t head;
    uint32_t tid;
    enum ht_clock clock;
    uint64_t last_span; /* the id last given out; at a block's end, or 0, it needs a new block */
    uint64_t *top;      /* the last place of `open` that may be filled */
    /* A floor, and then the ids of the spans begun here, oldest first. Whichever thread ends one
     * zeroes its place; only the owner fills places, and only those that are zero. */
    uint64_t open[1 + HT_OPEN_SPANS_MAX];

    struct ht_seat seat;
    int64_t names_retry_ns;
    int64_t grow_retry_ns;
    bool was_in_need;  /* at the attempt that set grow_retry_ns */
    bool shm_was_full; /* likewise */
    bool has_grown;
    bool gave_up_waiting;
    uint64_t given_up_heartbeat;
    struct ht_thread *next; /* of all in the process */
    bool in_use;
};

/* Both start a page, and a load waits for an earlier store to the same offset in any page. */
_Static_assert(offsetof(struct ht_thread, head) > offsetof(struct ht_control, gate),
               "what each record stores lies beyond the gate, which each record loads");

/* From now on the span is no new span's parent. */
HT_INLINE void ht_thread_unnest(hoptrace_span span)
{
    if (LIKELY(span.place && __atomic_load_n(span.place, __ATOMIC_RELAXED) == span.id))
        __atomic_store_n(span.place, 0, __ATOMIC_RELAXED);
}

#pragma GCC visibility push(hidden)

/* Returns the calling thread as part of the running session, or NULL. It makes no ring, and may
 * change errno. */
struct ht_thread *ht_thread_join(void);

/* Leaves the thread's ring, if it has one, for the collector to drain and remove. */
void ht_thread_retire_ring(struct ht_thread *thread);

/* Counts an event that was not recorded, joining first if need be. */
void ht_emit_loss(enum ht_loss cause);

#pragma GCC visibility pop
