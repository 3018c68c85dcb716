/* Exact statistics over samples; every view and SQL's percentile_cont use these. */
#pragma once

#include "storage/array.h"

/* A double holds any duration under 104 days to the nanosecond. */
struct samples {
    double *at;
    size_t count;
    size_t capacity;
};

enum percentile_method {
    PERCENTILE_LINEAR,
    PERCENTILE_RANK, /* sorted[int(n * q)] */
};

/* With no samples all but the total are NaN, and with one the deviation is. */
struct summary {
    double total, least, mean, deviation, p50, p95, p99, most;
};

static inline void samples_add(struct samples *samples, double value)
{
    *array_push(samples) = value;
}

/* Both reorder the samples. */
double samples_percentile(struct samples *samples, double fraction, enum percentile_method method);
struct summary samples_summarize(struct samples *samples, enum percentile_method method);
void samples_free(struct samples *samples);
