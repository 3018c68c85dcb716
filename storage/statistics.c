/* Percentiles by selection, in linear time and no extra memory. */
#include "storage/statistics.h"

#include <math.h>
#include <stdint.h>

#include "proto/hash.h"

/* Puts the value of that rank in its place, with none larger before it and none smaller after. */
static double select_rank(double *values, ptrdiff_t count, ptrdiff_t rank)
{
    uint64_t random = (uint64_t)count;

    for (ptrdiff_t low = 0, high = count - 1; low < high;) {
        ptrdiff_t i = low;
        ptrdiff_t j = high;
        double pivot;

        random = ht_hash_mix(random, 1);
        pivot = values[low + (ptrdiff_t)(random % (uint64_t)(high - low + 1))];
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i <= j) {
                double swap = values[i];

                values[i++] = values[j];
                values[j--] = swap;
            }
        }
        if (rank > j && rank < i)
            break;
        if (rank <= j)
            high = j;
        else
            low = i;
    }
    return values[rank];
}

double samples_percentile(struct samples *samples, double fraction, enum percentile_method method)
{
    size_t count = samples->count;
    double position = (double)(method == PERCENTILE_RANK ? count : count - 1) * fraction;
    double above = INFINITY;
    double below;
    size_t rank;

    if (count == 0)
        return NAN;
    rank = (size_t)position < count ? (size_t)position : count - 1;
    below = select_rank(samples->at, (ptrdiff_t)count, (ptrdiff_t)rank);
    if (method == PERCENTILE_RANK || position == (double)rank)
        return below;
    for (size_t i = rank + 1; i < count; i++)
        above = samples->at[i] < above ? samples->at[i] : above;
    return below + (above - below) * (position - (double)rank);
}

struct summary samples_summarize(struct samples *samples, enum percentile_method method)
{
    struct summary summary = {0, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    long double total = 0;
    double squares = 0;

    if (samples->count == 0)
        return summary;
    summary.least = summary.most = samples->at[0];
    for (size_t i = 0; i < samples->count; i++) {
        total += samples->at[i];
        summary.least = samples->at[i] < summary.least ? samples->at[i] : summary.least;
        summary.most = samples->at[i] > summary.most ? samples->at[i] : summary.most;
    }
    summary.total = (double)total;
    summary.mean = summary.total / (double)samples->count;
    for (size_t i = 0; i < samples->count; i++)
        squares += (samples->at[i] - summary.mean) * (samples->at[i] - summary.mean);
    if (samples->count > 1)
        summary.deviation = sqrt(squares / (double)(samples->count - 1));
    summary.p50 = samples_percentile(samples, 0.50, method);
    summary.p95 = samples_percentile(samples, 0.95, method);
    summary.p99 = samples_percentile(samples, 0.99, method);
    return summary;
}

void samples_free(struct samples *samples)
{
    array_free(samples);
}
