/* Says whether training waits for its data, and what is to blame. */
#include "proto/clock.h"
#include "tools/views/loaders.h"

#define STARVED_SHARE 0.05
#define HOLDING_BACK_SHARE 0.05
#define SLOW_WORKER_FACTOR 1.5
#define SLOW_BATCH_FACTOR 3

double rank_workers_needed(const struct loaders *loaders, const struct loader_rank *rank)
{
    double needed = ceil(rank->fetch_ns / (double)rank->fetches.count /
                         loaders->loaders.at[rank->loader].least_step_ns);

    return isfinite(needed) ? fmax(1, needed) : NAN;
}

bool rank_holds_others_back(const struct loaders *loaders, const struct loader_rank *rank)
{
    const struct data_loader *loader = &loaders->loaders.at[rank->loader];

    return rank_steady_wait_share(rank) > loader->least_wait_share + HOLDING_BACK_SHARE &&
           rank_steady_wait_share(rank) >= loader->most_wait_share - HOLDING_BACK_SHARE;
}

bool worker_straggles(const struct loaders *loaders, const struct loader_worker *worker)
{
    const struct loader_rank *rank = &loaders->ranks.at[worker->rank];
    double others_ns = (rank->fetch_ns - worker->busy_ns) /
                       (double)((int64_t)rank->fetches.count - worker->batches);

    return worker->batches && (int64_t)rank->fetches.count > worker->batches &&
           worker->busy_ns / (double)worker->batches > SLOW_WORKER_FACTOR * others_ns + HT_MS;
}

bool batch_straggles(const struct loader_rank *rank, double duration_ns)
{
    return duration_ns > SLOW_BATCH_FACTOR * rank->median_fetch_ns + HT_MS;
}

static void add_name(struct buffer *out, struct text name)
{
    terminal_add_text(out, name, 60);
}

static void blame_step(const struct loaders *loaders, uint32_t loader, struct buffer *out)
{
    const struct loader_step *heaviest = NULL;
    double all_ns = 0;

    for (const struct loader_step *step = loaders->steps.at;
         step < loaders->steps.at + loaders->steps.count; step++) {
        if (step->loader != loader || !step->is_in_fetch)
            continue;
        heaviest = heaviest ? heaviest : step;
        all_ns += step->self_ns;
    }
    if (!heaviest || all_ns <= 0)
        return;
    buffer_printf(out, "- %.0f%% of making a batch is ", 100 * heaviest->self_ns / all_ns);
    if (text_equals(trace_text(loaders->view->trace, heaviest->name), TEXT("loader_fetch")))
        buffer_add(out, TEXT("the dataset's own code; put spans in it to see which part"));
    else
        add_name(out, trace_text(loaders->view->trace, heaviest->name));
    buffer_add_byte(out, '\n');
}

static void blame_stragglers(const struct loaders *loaders, const struct loader_rank *rank,
                             struct buffer *out)
{
    size_t slow = 0;

    for (size_t i = 0; i < loaders->workers.count; i++) {
        const struct loader_worker *worker = &loaders->workers.at[i];

        if (&loaders->ranks.at[worker->rank] != rank || !worker_straggles(loaders, worker))
            continue;
        buffer_add(out, TEXT("- worker "));
        add_name(out, worker->label);
        buffer_add(out, TEXT(" is slower than the others, and batches are handed out in order\n"));
    }
    for (struct sample_block block = {0}; distribution_read(&rank->fetches, &block);) {
        for (size_t i = 0; i < block.count; i++)
            slow += batch_straggles(rank, block.at[i]);
    }
    if (slow)
        buffer_printf(out, "- %zu of %zu batches took over %d times the median to make\n", slow,
                      rank->fetches.count, SLOW_BATCH_FACTOR);
}

static void blame_start(const struct loader_rank *rank, struct buffer *out)
{
    if (rank->start_ns / rank_total_ns(rank) >= STARVED_SHARE ||
        !(rank_steady_wait_share(rank) >= STARVED_SHARE))
        buffer_printf(out, "- %.0f%% of the waiting is for the first batches of an epoch%s\n",
                      100 * rank->start_ns / (rank->start_ns + rank->wait_ns),
                      rank->restarts_workers
                          ? "; persistent_workers=True keeps the workers between epochs"
                          : "");
}

static void blame_other_ranks(const struct loaders *loaders, const struct loader_rank *named,
                              struct buffer *out)
{
    size_t count = 0;

    for (const struct loader_rank *rank = loaders->ranks.at;
         rank < loaders->ranks.at + loaders->ranks.count; rank++) {
        if (rank == named || rank->loader != named->loader ||
            !rank_holds_others_back(loaders, rank))
            continue;
        buffer_add(out, count++ ? TEXT(", ") : TEXT("- about as much waiting is on rank "));
        add_name(out, rank->label);
    }
    buffer_add(out, count ? TEXT("\n") : TEXT(""));
}

static void explain_waiting(const struct loaders *loaders, const struct loader_rank *rank,
                            struct buffer *out)
{
    double needed = rank_workers_needed(loaders, rank);

    if (!(rank_steady_wait_share(rank) >= STARVED_SHARE))
        return;
    blame_step(loaders, rank->loader, out);
    blame_stragglers(loaders, rank, out);
    if (isnan(needed))
        return;
    buffer_printf(out, "- a batch takes %.1f ms to make and %.1f ms to train on, so ",
                  rank->fetch_ns / (double)rank->fetches.count / 1e6,
                  loaders->loaders.at[rank->loader].least_step_ns / 1e6);
    if (needed > (double)rank->workers)
        buffer_printf(out, "about %.0f %s needed, and there %s %lld\n", needed,
                      needed > 1 ? "workers are" : "worker is", plural(rank->workers, "is", "are"),
                      (long long)rank->workers);
    else
        buffer_add(out, TEXT("there are workers enough; the rest is uneven batches, or moving them "
                             "to the training process\n"));
}

/* The one that holds the others back, or else the one that waits most. */
static const struct loader_rank *find_worst_rank(const struct loaders *loaders, uint32_t loader)
{
    const struct loader_rank *worst = NULL;

    for (const struct loader_rank *rank = loaders->ranks.at;
         rank < loaders->ranks.at + loaders->ranks.count; rank++) {
        if (rank->loader != loader || !rank->steps || !(rank_total_ns(rank) > 0))
            continue;
        if (rank_holds_others_back(loaders, rank))
            return rank;
        if (!worst || rank_wait_share(rank) > rank_wait_share(worst))
            worst = rank;
    }
    return worst;
}

void loaders_judge(const struct loaders *loaders, struct buffer *out)
{
    for (uint32_t i = 0; i < loaders->loaders.count; i++) {
        const struct loader_rank *rank = find_worst_rank(loaders, i);

        add_name(out, loaders->loaders.at[i].name);
        if (loaders->view->trace->runs.count > 2 && !loaders->view->run) {
            buffer_add(out, TEXT(" in run "));
            add_name(out, loaders->view->trace->runs.at[loaders->loaders.at[i].run].name);
        }
        if (loaders_have_groups(loaders)) {
            buffer_add(out, TEXT(" with "));
            add_name(out, text_of(loaders->view->options->by));
            buffer_add_byte(out, ' ');
            add_name(out, loaders->loaders.at[i].group
                              ? dictionary_text(&loaders->view->group_values,
                                                loaders->loaders.at[i].group)
                              : TEXT("unset"));
        }
        if (!rank) {
            buffer_add(out, TEXT(": no training step has ended\n"));
            continue;
        }
        buffer_printf(out, ": %s; ",
                      rank_wait_share(rank) >= STARVED_SHARE ? "starved" : "not starved");
        buffer_add(out, rank->label.at ? TEXT("rank ") : TEXT("training"));
        add_name(out, rank->label);
        buffer_printf(out, " waits for data %.0f%% of the time%s\n", 100 * rank_wait_share(rank),
                      rank_holds_others_back(loaders, rank) ? ", and holds the other ranks back"
                                                            : "");
        if (rank_wait_share(rank) < STARVED_SHARE)
            continue;
        blame_other_ranks(loaders, rank, out);
        if (rank->start_ns > rank->wait_ns)
            blame_start(rank, out);
        explain_waiting(loaders, rank, out);
        if (rank->start_ns <= rank->wait_ns)
            blame_start(rank, out);
    }
}
