/* The critical paths of many requests, added up for all, for the typical and for the slow. */
#pragma once

#include "tools/why/path.h"

enum cohort {
    COHORT_OTHER,
    COHORT_MEDIAN, /* ranked from 40 to 60 % */
    COHORT_SLOW,   /* the slowest 5 %, or the one request that was asked about */
    COHORTS,
};

enum {
    EXAMPLES = 3,
    LENGTH_BINS = 64,
    LENGTH_BINS_PER_OCTAVE = 4,
    INCOMPLETE_KEPT = 20,
};

struct timing {
    int64_t request; /* a row id */
    int64_t start_ns, duration_ns;
    uint32_t number;
    enum cohort cohort;
};

struct example {
    int64_t ns;
    char *request;
    const struct timing *timing;
};

/* Of one part in those requests that have it. Logarithms keep a rare stall from deciding much. */
struct moments {
    double count, total_ns, logs, squares;
};

struct tally {
    struct moments all;
    double cohort_ns[COHORTS];
    uint32_t
        lengths[LENGTH_BINS]; /* of those that are longer than a median request, in its terms */
    struct example examples[EXAMPLES]; /* of the slow, the longest first */
    uint32_t thread;                   /* of the first example, or of any */
    int64_t pending_ns;                /* of the current request */
};

/* One process's share of a part. */
struct share {
    uint32_t part, process;
    struct moments moments;
    int64_t pending_ns;
};

/* The slowest occurrence of --request. */
struct subject {
    struct timing timing;
    uint32_t run;
    size_t occurrences;
    bool is_complete;
    size_t standing; /* if it is unfinished; else 0 */
    struct path path;
};

struct causes {
    struct view *view;
    struct stretches stretches;
    struct graph graph;
    struct activity activity;
    struct part_list parts;
    struct path path;

    ARRAY(struct timing) timings; /* of complete requests, in the order of reading */
    size_t incomplete;
    struct timing first_incomplete[INCOMPLETE_KEPT];
    size_t unfinished;
    ARRAY(size_t)
    standings; /* of those, by twice the shape of their last sign, plus one for a span */
    size_t cohort_sizes[COHORTS];
    double cohort_ns[COHORTS];
    struct summary durations;
    int64_t start_ns, end_ns;
    struct subject subject;

    ARRAY(struct tally) tallies; /* by part */
    ARRAY(struct share) shares;
    struct dictionary share_numbers;
    ARRAY(uint32_t) last_shares, touched; /* by part, plus one; and those of the current request */
    size_t next_timing;

    /* Sees every request of the first reading, so that a caller needs no reading of its own. */
    void (*on_request)(const struct graph *graph, void *context);
    void *context;
};

/* Reads the requests twice. With --request, it reads only that one and its neighbours. */
int causes_gather(struct causes *causes, struct view *view);
void causes_free(struct causes *causes);

static inline bool causes_have_subject(const struct causes *causes)
{
    return causes->subject.occurrences;
}

/* What all requests spend on the part, or the one that was asked about. */
static inline double causes_total_ns(const struct causes *causes, size_t part)
{
    const struct tally *tally = &causes->tallies.at[part];

    return causes_have_subject(causes) ? tally->cohort_ns[COHORT_SLOW] : tally->all.total_ns;
}

/* What a request of the cohort spends on the part, on average; NaN if there is none. */
static inline double causes_mean_ns(const struct causes *causes, size_t part, enum cohort cohort)
{
    return causes->cohort_sizes[cohort]
               ? causes->tallies.at[part].cohort_ns[cohort] / (double)causes->cohort_sizes[cohort]
               : NAN;
}

static inline double causes_duration_ns(const struct causes *causes, enum cohort cohort)
{
    return causes->cohort_sizes[cohort]
               ? causes->cohort_ns[cohort] / (double)causes->cohort_sizes[cohort]
               : NAN;
}

static inline double causes_excess_ns(const struct causes *causes, size_t part)
{
    return causes_mean_ns(causes, part, COHORT_SLOW) - causes_mean_ns(causes, part, COHORT_MEDIAN);
}
