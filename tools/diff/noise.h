/* How far a percentile of one run may be from that of the workload itself. */
#pragma once

#include <stdbool.h>

#include "storage/statistics.h"

struct estimate {
    double fraction;
    double value;      /* NaN without samples */
    double rank_error; /* the standard error of the share of samples below it; NaN with too few */
    int freedom;       /* the degrees of freedom behind that */
};

/* The samples are in the order of time. */
struct estimate noise_estimate(const struct distribution *samples, double fraction,
                               enum percentile_method method);

/* The fewest samples that give that percentile an error. */
size_t noise_least_samples(double fraction);

/* The true value lies further above the estimate, or below it, only by that chance. NaN with too
 * few samples. */
double noise_margin(const struct distribution *samples, const struct estimate *estimate,
                    bool is_above, double chance);
