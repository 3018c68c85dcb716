/* Exact statistics over samples; every view and SQL's percentile_cont use these. */
#pragma once

#include <stdbool.h>

#include "storage/array.h"
#include "storage/spill.h"

enum {
    BLOCK_SAMPLES = 1 << 14
};

/* In memory, for a number that has a bound. A double holds any duration under 104 days to the
 * nanosecond. */
struct samples {
    double *at;
    size_t count;
    size_t capacity;
};

/* Any number of samples, in the order of adding. All zeros is empty. */
struct distribution {
    size_t count;
    ARRAY(struct spilled) blocks;
    struct samples newest; /* those that fill no block yet */
};

enum percentile_method {
    PERCENTILE_LINEAR,
    PERCENTILE_RANK, /* sorted[int(n * q)] */
};

/* With no samples all but the total are NaN, and with one the deviation is. */
struct summary {
    double total, least, mean, deviation, p50, p95, p99, most;
};

/* The value of a rank, counted from 0; that of the next; and how many samples are smaller. */
struct ranked {
    double value, next;
    size_t smaller;
};

static inline void samples_add(struct samples *samples, double value)
{
    *array_push(samples) = value;
}

/* Reorders the samples. */
double samples_percentile(struct samples *samples, double fraction, enum percentile_method method);
void samples_free(struct samples *samples);

void distribution_end_block(struct distribution *distribution);

static inline void distribution_add(struct distribution *distribution, double value)
{
    samples_add(&distribution->newest, value);
    if (++distribution->count % BLOCK_SAMPLES == 0)
        distribution_end_block(distribution);
}

/* A place in a reading of a distribution; all zeros is its start. */
struct sample_block {
    const double *at;
    size_t count;
    size_t next;
    double *copy;
};

/* Call it until it returns false, which frees what the reading holds. */
bool distribution_read(const struct distribution *distribution, struct sample_block *block);

/* The rank must be less than the count. */
struct ranked distribution_rank(const struct distribution *distribution, size_t rank);
double distribution_percentile(const struct distribution *distribution, double fraction,
                               enum percentile_method method);
double distribution_total(const struct distribution *distribution);
struct summary distribution_summarize(const struct distribution *distribution,
                                      enum percentile_method method);
void distribution_free(struct distribution *distribution);
