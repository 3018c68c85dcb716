/* Token pools: each scheduler's latest sizes, and the usage that follows from them. */
#pragma once

#include "tools/metrics/observer.h"

#define POOL_EVENT "pool"

/* What is not known is NaN. */
struct pool_figures {
    double capacity, used, usage, available, evictable, held;
};

struct pool {
    char *name;
    struct pool_figures given;
    bool has_int8_checkpoints;
    bool is_fresh; /* it has been given since the last snapshot */
};

/* One stage of one rank. */
struct scheduler {
    char *traits[TRAITS];
    uint32_t process;
    int64_t recording, pid; /* which outlast a snapshot, as the number does not */
    ARRAY(struct pool) pools;
    int64_t time_ns;
    double sessions, session_requests;
    bool says_hisparse;
};

/* Of the full and the SWA pool; the last also counts the Mamba pool. */
struct scheduler_figures {
    double used, token_usage, max_usage;
};

struct schedulers {
    ARRAY(struct scheduler) list;
    struct dictionary numbers;
    size_t limit; /* 0 for none; with one, processes with the same labels are one scheduler */

    /* A snapshot ends when one of its pools is given again, and at a flush. */
    void (*on_snapshot)(const struct scheduler *scheduler, void *context);
    void *context;
};

/* Takes a pool mark; they must come in time order. False if it is past a limit. */
bool schedulers_take(struct schedulers *schedulers, struct observer *observer,
                     const struct entry *mark);
void schedulers_flush(struct schedulers *schedulers);
void schedulers_free(struct schedulers *schedulers);

/* NULL if it has none of that name. */
const struct pool *scheduler_pool(const struct scheduler *scheduler, const char *name);
struct pool_figures pool_figures_of(const struct scheduler *scheduler, const struct pool *pool);
struct scheduler_figures scheduler_figures_of(const struct scheduler *scheduler);

/* Adds all its figures to the observer's list. */
void scheduler_observe(const struct scheduler *scheduler, struct observer *observer);
