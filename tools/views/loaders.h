/* The spans of instrumented data loaders, gathered by loader, rank and worker. */
#pragma once

#include "tools/views/view.h"

enum {
    SLOWEST_BATCHES = 5
};

struct slow_batch {
    int64_t span, duration_ns;
    uint32_t worker;
};

/* One loader in one run and with one value of --by, over all its ranks. */
struct data_loader {
    uint32_t run, group;
    struct text name;
    double least_step_ns; /* a rank's mean; those of ranks that wait for another are longer */
    double least_wait_share, most_wait_share; /* of its ranks, starts aside */
};

/* Ranks and workers are their labels' values, as JSON; absent if there is none. */
struct loader_rank {
    uint32_t loader;
    struct text label;
    double start_ns, wait_ns, step_ns, fetch_ns;
    double aside_ns; /* what other loaders took of its steps */
    int64_t batches, steps, workers, unfinished;
    bool restarts_workers;
    struct distribution fetches;
    double median_fetch_ns;
    struct slow_batch slowest[SLOWEST_BATCHES];
};

struct loader_worker {
    uint32_t rank;
    struct text label;
    const struct process *process; /* the last that was this worker */
    double busy_ns;
    int64_t batches, samples;
};

/* Spans of one name, within the making of a batch or within a training step. */
struct loader_step {
    uint32_t loader;
    uint32_t name;
    bool is_in_fetch;
    int64_t count;
    double total_ns, self_ns;
};

struct loaders {
    struct view *view;
    ARRAY(struct data_loader) loaders;
    ARRAY(struct loader_rank) ranks;
    ARRAY(struct loader_worker) workers;
    ARRAY(struct loader_step)
    steps; /* by loader, the making of batches first, most self time first */
};

int loaders_gather(struct loaders *loaders);
void loaders_free(struct loaders *loaders);

/* Rows are split by rank already. */
static inline bool loaders_have_groups(const struct loaders *loaders)
{
    return loaders->view->options->by && strcmp(loaders->view->options->by, "rank") != 0;
}

static inline double rank_total_ns(const struct loader_rank *rank)
{
    return rank->start_ns + rank->wait_ns + rank->step_ns;
}

static inline double rank_wait_share(const struct loader_rank *rank)
{
    return (rank->start_ns + rank->wait_ns) / rank_total_ns(rank);
}

/* Starting takes all ranks about as long, and varies by more than a slow loader costs. */
static inline double rank_steady_wait_share(const struct loader_rank *rank)
{
    return rank->wait_ns / (rank->wait_ns + rank->step_ns);
}

/* As many as make a batch in the time that a step takes; NaN if that is not known. */
double rank_workers_needed(const struct loaders *loaders, const struct loader_rank *rank);

/* Whether it waits about as much as any rank of its loader, and clearly more than one. */
bool rank_holds_others_back(const struct loaders *loaders, const struct loader_rank *rank);
bool worker_straggles(const struct loaders *loaders, const struct loader_worker *worker);
bool batch_straggles(const struct loader_rank *rank, double duration_ns);

/* Appends a few lines for each loader: whether training is starved, and by what. */
void loaders_judge(const struct loaders *loaders, struct buffer *out);
