/* Samples that are close in time are alike, and a machine's speed wanders, so counting samples
 * would understate the noise. Instead a run is cut into blocks of time, and the share of each block
 * that lies below the percentile is taken as one observation; where neighbouring blocks are alike
 * too, they count as fewer. The error of that share is then read back as durations (Woodruff's
 * interval), which assumes no distribution, and is not moved by a few wild samples. */
#include "tools/diff/noise.h"

#include <math.h>

/* How far towards the most extreme sample the percentiles are read. */
#define READABLE_SHARE 0.8

enum {
    BLOCKS_MAX = 20,
    BEYOND_MIN = 5, /* samples, for a percentile in the tail */
    SAMPLES_MIN = 5,
    FREEDOM_MIN = 6,
    BISECTIONS = 60,
};

size_t noise_least_samples(double fraction)
{
    return fraction > 0.5 ? (size_t)lround(BEYOND_MIN / (1 - fraction)) : SAMPLES_MIN;
}

/* Each block's share of samples up to the value, less the mean of those shares. */
static void find_shares(const struct distribution *samples, double value, double *shares,
                        size_t blocks)
{
    size_t below[BLOCKS_MAX] = {0};
    size_t place = 0, current = 0, end = samples->count / blocks;
    double mean = 0;

    for (struct sample_block part = {0}; distribution_read(samples, &part);) {
        for (size_t i = 0; i < part.count; i++) {
            if (place++ == end)
                end = samples->count * (++current + 1) / blocks;
            below[current] += part.at[i] <= value;
        }
    }
    for (size_t block = 0; block < blocks; block++) {
        size_t size = samples->count * (block + 1) / blocks - samples->count * block / blocks;

        shares[block] = (double)below[block] / (double)size;
        mean += shares[block] / (double)blocks;
    }
    for (size_t block = 0; block < blocks; block++)
        shares[block] -= mean;
}

static void find_rank_error(const struct distribution *samples, struct estimate *estimate)
{
    size_t count = samples->count < BLOCKS_MAX ? samples->count : BLOCKS_MAX;
    double blocks = (double)count;
    double shares[BLOCKS_MAX];
    double squares = 0;
    double products = 0;
    double likeness;
    double independent;

    find_shares(samples, estimate->value, shares, count);
    for (size_t i = 0; i < count; i++) {
        squares += shares[i] * shares[i];
        products += i ? shares[i] * shares[i - 1] : 0;
    }
    /* So few blocks understate their correlation by about one over their number. */
    likeness = squares > 0 ? fmax(0, products / squares + 1 / blocks) : 0;
    independent = fmax(1, blocks * (1 - likeness) / (1 + likeness));
    estimate->rank_error =
        sqrt(fmax(squares / (blocks - 1) / independent,
                  estimate->fraction * (1 - estimate->fraction) / (double)samples->count));
    estimate->freedom = (int)fmin(blocks - 1, fmax(FREEDOM_MIN, independent));
}

struct estimate noise_estimate(const struct distribution *samples, double fraction,
                               enum percentile_method method)
{
    struct estimate estimate = {fraction, distribution_percentile(samples, fraction, method), NAN,
                                0};

    if (samples->count >= noise_least_samples(fraction))
        find_rank_error(samples, &estimate);
    return estimate;
}

/* The chance that Student's t lies within +-sqrt(freedom) * tan(angle), by its finite series. */
static double chance_within(double angle, int freedom)
{
    double term = freedom % 2 ? cos(angle) : 1;
    double sum = 0;

    for (int power = freedom % 2; power <= freedom - 2; power += 2) {
        sum += term;
        term *= cos(angle) * cos(angle) * (power + 1) / (power + 2);
    }
    return freedom % 2 ? (angle + sin(angle) * sum) * M_2_PI : sin(angle) * sum;
}

/* Which t exceeds by that chance. */
static double critical_t(int freedom, double chance)
{
    double low = 0;
    double high = M_PI_2;

    for (int step = 0; step < BISECTIONS; step++) {
        double middle = (low + high) / 2;

        *(chance_within(middle, freedom) < 1 - 2 * chance ? &low : &high) = middle;
    }
    return sqrt(freedom) * tan(high);
}

double noise_margin(const struct distribution *samples, const struct estimate *estimate,
                    bool is_above, double chance)
{
    double fraction = estimate->fraction;
    double wanted;
    double read;

    if (isnan(estimate->rank_error))
        return NAN;
    wanted = critical_t(estimate->freedom, chance) * estimate->rank_error;
    /* Another run may lie beyond all of this one, so what cannot be read is extrapolated. */
    read = fmin(wanted, READABLE_SHARE * (is_above ? 1 - fraction : fraction));
    return fabs(distribution_percentile(samples, fraction + (is_above ? read : -read),
                                        PERCENTILE_LINEAR) -
                estimate->value) *
           wanted / read;
}
