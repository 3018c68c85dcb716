/* Picks out the parts that are worth a sentence. */
#pragma once

#include "tools/why/causes.h"

#define NO_PART SIZE_MAX

/* A process that takes longer over a part than the others that do the same. */
struct laggard {
    const struct share *share; /* NULL if there is none */
    double own_ns, others_ns;  /* a request */
    size_t others;
    size_t fellows; /* that are slow too, and are not among the others */
};

/* By the time of all requests, or of the one that was asked about. */
size_t suspect_largest(const struct causes *causes);

/* What the slow requests have most in excess of the median ones. */
size_t suspect_excess(const struct causes *causes);

/* A part that is seldom, but then very, slow, and that is the excess or is what queues behind it.
 */
size_t suspect_stall(const struct causes *causes);

/* In how many requests the part took far longer than it usually does, and than a median request. */
size_t count_stalls(const struct causes *causes, size_t part);

/* The largest work of a stage. */
size_t suspect_work(const struct causes *causes, uint32_t stage);

struct laggard suspect_laggard(const struct causes *causes);

/* The time that it costs all requests together. */
static inline double laggard_cost_ns(const struct laggard *laggard)
{
    return laggard->share ? (laggard->own_ns - laggard->others_ns) * laggard->share->moments.count
                          : 0;
}

/* The geometric mean, which a few outliers hardly move. */
static inline double moments_typical_ns(const struct moments *moments)
{
    return exp(moments->logs / moments->count);
}
