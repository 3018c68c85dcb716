/* The rules by which a part stands out. */
#include "tools/why/suspects.h"

enum {
    STALL_TIMES_TYPICAL = 10,
    STALLS_ONE_IN = 10,
    LAGGARD_LEAST_REQUESTS = 5,
    LAGGARD_LEAST_ERRORS =
        4, /* standard errors: there may be thousands of processes to choose from */
};

#define LAGGARD_LEAST_RATIO 1.5
#define LAGGARD_LEAST_SHARE 0.1 /* of a median request */

typedef double scorer(const struct causes *causes, size_t part, uint32_t stage);

static size_t find_best(const struct causes *causes, scorer *score, uint32_t stage)
{
    size_t best = NO_PART;
    double best_score = 0;

    for (size_t part = 0; part < causes->tallies.count; part++) {
        double value = score(causes, part, stage);

        if (value > best_score) {
            best = part;
            best_score = value;
        }
    }
    return best;
}

static double score_time(const struct causes *causes, size_t part, uint32_t stage)
{
    (void)stage;
    return causes_total_ns(causes, part);
}

static double score_excess(const struct causes *causes, size_t part, uint32_t stage)
{
    (void)stage;
    return causes_excess_ns(causes, part);
}

static double score_work(const struct causes *causes, size_t part, uint32_t stage)
{
    const struct part *named = &causes->parts.list.at[part];

    return named->stage == stage && (named->kind == TIME_WORK || named->kind == TIME_UNEXPLAINED)
               ? causes->tallies.at[part].all.total_ns
               : 0;
}

/* A part that few requests have at all has no usual length. */
size_t count_stalls(const struct causes *causes, size_t part)
{
    const struct tally *tally = &causes->tallies.at[part];
    bool is_rare = tally->all.count * STALLS_ONE_IN <= (double)causes->timings.count;
    double times_median =
        is_rare ? 1 : STALL_TIMES_TYPICAL * moments_typical_ns(&tally->all) / causes->durations.p50;
    size_t count = 0;

    for (size_t bin =
             (size_t)fmin(fmax(LENGTH_BINS_PER_OCTAVE * log2(times_median), 0), LENGTH_BINS - 1);
         bin < LENGTH_BINS; bin++)
        count += tally->lengths[bin];
    return count;
}

static bool stalls(const struct causes *causes, size_t part)
{
    size_t count = count_stalls(causes, part);

    return causes->parts.list.at[part].kind != TIME_QUEUEING && count &&
           count * STALLS_ONE_IN <= causes->timings.count;
}

static double score_stall(const struct causes *causes, size_t part, uint32_t stage)
{
    return score_work(causes, part, stage) > 0 && stalls(causes, part)
               ? (double)causes->tallies.at[part].examples[0].ns
               : 0;
}

size_t suspect_largest(const struct causes *causes)
{
    return find_best(causes, score_time, 0);
}

size_t suspect_excess(const struct causes *causes)
{
    return find_best(causes, score_excess, 0);
}

size_t suspect_work(const struct causes *causes, uint32_t stage)
{
    return find_best(causes, score_work, stage);
}

size_t suspect_stall(const struct causes *causes)
{
    size_t excess = suspect_excess(causes);
    size_t stall;

    if (excess == NO_PART || stalls(causes, excess))
        return excess;
    if (causes->parts.list.at[excess].kind != TIME_QUEUEING)
        return NO_PART;
    stall = find_best(causes, score_stall, causes->parts.list.at[excess].stage);
    /* A hiccup does not explain a queue that is much longer. */
    return stall != NO_PART && 2 * (double)causes->tallies.at[stall].examples[0].ns >=
                                   causes_excess_ns(causes, excess)
               ? stall
               : NO_PART;
}

static double variance_of_mean(const struct moments *moments)
{
    double mean = moments->logs / moments->count;

    return fmax(moments->squares / moments->count - mean * mean, 0) / (moments->count - 1);
}

static struct moments combine(const struct moments *a, const struct moments *b, double sign)
{
    return (struct moments){a->count + sign * b->count, a->total_ns + sign * b->total_ns,
                            a->logs + sign * b->logs, a->squares + sign * b->squares};
}

/* Behind a shared queue, the slower a process is, the fewer requests it gets. */
static struct laggard weigh(const struct causes *causes, const struct share *share,
                            const struct moments *total)
{
    const struct moments *own = &share->moments;
    struct moments others = combine(total, own, -1);
    struct laggard laggard = {.share = share, .own_ns = own->total_ns / own->count};
    double lead;

    if (own->count < 2 || others.count < LAGGARD_LEAST_REQUESTS)
        return (struct laggard){0};
    laggard.others_ns = others.total_ns / others.count;
    lead = own->logs / own->count - others.logs / others.count;
    if (lead <
            log(own->count < LAGGARD_LEAST_REQUESTS ? STALL_TIMES_TYPICAL : LAGGARD_LEAST_RATIO) ||
        lead < LAGGARD_LEAST_ERRORS * sqrt(variance_of_mean(own) + variance_of_mean(&others)) ||
        laggard.own_ns < LAGGARD_LEAST_RATIO * laggard.others_ns ||
        laggard.own_ns - laggard.others_ns < LAGGARD_LEAST_SHARE * causes->durations.p50)
        return (struct laggard){0};
    return laggard;
}

/* A process's peers do the same part in the same run. */
static uint64_t peers_of(const struct causes *causes, const struct share *share)
{
    const struct trace *trace = causes->view->trace;

    return (uint64_t)share->part << 32 |
           trace_recording(trace, &trace->processes.at[share->process])->run;
}

/* A peer is slow too if it is nearer to the laggard than to the rest. */
static void sort_out_peers(const struct causes *causes, struct laggard *laggard)
{
    double limit_ns =
        fmax(sqrt(laggard->own_ns * laggard->others_ns), LAGGARD_LEAST_RATIO * laggard->others_ns);
    struct moments others = {0};

    for (const struct share *share = causes->shares.at;
         share < causes->shares.at + causes->shares.count; share++) {
        if (share == laggard->share || peers_of(causes, share) != peers_of(causes, laggard->share))
            continue;
        if (share->moments.count > 1 && moments_typical_ns(&share->moments) > limit_ns) {
            laggard->fellows++;
        } else {
            laggard->others++;
            others = combine(&others, &share->moments, 1);
        }
    }
    laggard->others_ns = others.total_ns / others.count;
}

/* A queue before a slow process is its symptom, so the slowness is named if there is any. */
struct laggard suspect_laggard(const struct causes *causes)
{
    CLEANUP(dictionary_free) struct dictionary groups = {0};
    struct moments *totals = allocate_zeroed((causes->shares.count + 1) * sizeof(*totals));
    struct laggard best[2] = {0}; /* by whether it is queueing */
    struct laggard *found;

    for (size_t i = 0; i < causes->shares.count; i++) {
        struct moments *total =
            &totals[dictionary_add(&groups, peers_of(causes, &causes->shares.at[i]), TEXT(""))];

        *total = combine(total, &causes->shares.at[i].moments, 1);
    }
    for (size_t i = 0; i < causes->shares.count; i++) {
        const struct share *share = &causes->shares.at[i];
        struct laggard laggard = weigh(
            causes, share, &totals[dictionary_find(&groups, peers_of(causes, share), TEXT(""))]);

        found = &best[causes->parts.list.at[share->part].kind == TIME_QUEUEING];
        *found = laggard_cost_ns(&laggard) > laggard_cost_ns(found) ? laggard : *found;
    }
    free(totals);
    found = &best[!best[false].share];
    if (found->share)
        sort_out_peers(causes, found);
    return *found;
}
