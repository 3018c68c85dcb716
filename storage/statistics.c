/* Percentiles by selection, in linear time and bounded memory. */
#include "storage/statistics.h"

#include <math.h>
#include <stdint.h>

#include "proto/hash.h"

enum {
    DIGIT_BITS = 12,
    CANDIDATES_MAX = 2 * BLOCK_SAMPLES,
};

/* The samples whose keys lie from `low` to `high`. */
struct bracket {
    uint64_t low, high;
    size_t smaller, count;
};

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

static struct ranked rank_among(struct samples *samples, size_t rank)
{
    struct ranked ranked = {select_rank(samples->at, (ptrdiff_t)samples->count, (ptrdiff_t)rank),
                            INFINITY, 0};

    for (size_t i = 0; i < rank; i++)
        ranked.smaller += samples->at[i] < ranked.value;
    for (size_t i = rank + 1; i < samples->count; i++)
        ranked.next = samples->at[i] < ranked.next ? samples->at[i] : ranked.next;
    return ranked;
}

/* Gives the rank, and how far the percentile lies on the way to the next. */
static size_t rank_of(size_t count, double fraction, enum percentile_method method, double *beyond)
{
    double position = (double)(method == PERCENTILE_RANK ? count : count - 1) * fraction;
    size_t rank = (size_t)position < count ? (size_t)position : count - 1;

    *beyond = method == PERCENTILE_RANK ? 0 : position - (double)rank;
    return rank;
}

static double interpolate(struct ranked ranked, double beyond)
{
    return beyond == 0 ? ranked.value : ranked.value + (ranked.next - ranked.value) * beyond;
}

double samples_percentile(struct samples *samples, double fraction, enum percentile_method method)
{
    double beyond;
    size_t rank = rank_of(samples->count, fraction, method, &beyond);

    return samples->count ? interpolate(rank_among(samples, rank), beyond) : NAN;
}

void samples_free(struct samples *samples)
{
    array_free(samples);
}

void distribution_end_block(struct distribution *distribution)
{
    *array_push(&distribution->blocks) =
        spill_put(distribution->newest.at, BLOCK_SAMPLES * sizeof(double));
    distribution->newest.count = 0;
}

bool distribution_read(const struct distribution *distribution, struct sample_block *block)
{
    size_t number = block->next++;
    const struct spilled *spilled;

    if (number >= distribution->blocks.count) {
        free(block->copy);
        *block = (struct sample_block){distribution->newest.at, distribution->newest.count,
                                       block->next, NULL};
        return number == distribution->blocks.count;
    }
    spilled = &distribution->blocks.at[number];
    if (!spilled->held) {
        block->copy = block->copy ? block->copy : allocate_zeroed(spilled->bytes);
        spill_read(spilled, 0, block->copy, spilled->bytes);
    }
    block->at = spilled->held ? (const void *)spilled->held : block->copy;
    block->count = BLOCK_SAMPLES;
    return true;
}

/* Keys are in the order of their values, and both zeros have one. */
static uint64_t key_of(double value)
{
    uint64_t bits;

    value += 0.0;
    memcpy(&bits, &value, sizeof(bits));
    return bits ^ ((uint64_t)((int64_t)bits >> 63) | UINT64_C(1) << 63);
}

/* Counts the bracket's samples by their keys' next digit, and keeps the digit that has the rank. */
static void narrow(const struct distribution *distribution, struct bracket *bracket, size_t rank)
{
    uint64_t low = bracket->low, width = bracket->high - low;
    int bits = 64 - __builtin_clzll(width);
    int shift = bits > DIGIT_BITS ? bits - DIGIT_BITS : 0;
    size_t counts[(1 << DIGIT_BITS) + 1] = {0};
    uint64_t digit = 0;

    for (struct sample_block block = {0}; distribution_read(distribution, &block);) {
        for (size_t i = 0; i < block.count; i++) {
            uint64_t offset = key_of(block.at[i]) - low;

            counts[offset <= width ? offset >> shift : 1 << DIGIT_BITS]++;
        }
    }
    while (bracket->smaller + counts[digit] <= rank)
        bracket->smaller += counts[digit++];
    bracket->count = counts[digit];
    bracket->low = low + (digit << shift);
    bracket->high = bracket->low + ((UINT64_C(1) << shift) - 1);
}

struct ranked distribution_rank(const struct distribution *distribution, size_t rank)
{
    CLEANUP(samples_free) struct samples candidates = {0};
    struct bracket bracket = {0, UINT64_MAX, 0, distribution->count};
    double above = INFINITY;
    struct ranked ranked;

    while (bracket.count > CANDIDATES_MAX && bracket.low < bracket.high)
        narrow(distribution, &bracket, rank);
    /* More candidates than that are all equal, and a few stand for the rest. */
    array_reserve(&candidates, bracket.count < CANDIDATES_MAX ? bracket.count : CANDIDATES_MAX);
    for (struct sample_block block = {0}; distribution_read(distribution, &block);) {
        for (size_t i = 0; i < block.count; i++) {
            uint64_t key = key_of(block.at[i]);

            if (key - bracket.low <= bracket.high - bracket.low &&
                candidates.count < CANDIDATES_MAX)
                samples_add(&candidates, block.at[i]);
            if (block.at[i] < above && key > bracket.high)
                above = block.at[i];
        }
    }
    rank -= bracket.smaller;
    ranked = rank_among(&candidates, candidates.count == bracket.count ? rank : 0);
    ranked.smaller += bracket.smaller;
    ranked.next = rank + 1 == bracket.count ? above : ranked.next;
    return ranked;
}

double distribution_percentile(const struct distribution *distribution, double fraction,
                               enum percentile_method method)
{
    double beyond;
    size_t rank = rank_of(distribution->count, fraction, method, &beyond);

    return distribution->count ? interpolate(distribution_rank(distribution, rank), beyond) : NAN;
}

double distribution_total(const struct distribution *distribution)
{
    long double total = 0;

    for (struct sample_block block = {0}; distribution_read(distribution, &block);) {
        for (size_t i = 0; i < block.count; i++)
            total += block.at[i];
    }
    return (double)total;
}

struct summary distribution_summarize(const struct distribution *distribution,
                                      enum percentile_method method)
{
    struct summary summary = {0, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    double least = INFINITY, most = -INFINITY, squares = 0;

    if (distribution->count == 0)
        return summary;
    summary.total = distribution_total(distribution);
    summary.mean = summary.total / (double)distribution->count;
    for (struct sample_block block = {0}; distribution_read(distribution, &block);) {
        for (size_t i = 0; i < block.count; i++) {
            least = block.at[i] < least ? block.at[i] : least;
            most = block.at[i] > most ? block.at[i] : most;
            squares += (block.at[i] - summary.mean) * (block.at[i] - summary.mean);
        }
    }
    summary.least = least;
    summary.most = most;
    if (distribution->count > 1)
        summary.deviation = sqrt(squares / (double)(distribution->count - 1));
    summary.p50 = distribution_percentile(distribution, 0.50, method);
    summary.p95 = distribution_percentile(distribution, 0.95, method);
    summary.p99 = distribution_percentile(distribution, 0.99, method);
    return summary;
}

void distribution_free(struct distribution *distribution)
{
    for (size_t i = 0; i < distribution->blocks.count; i++)
        spill_release(&distribution->blocks.at[i]);
    array_free(&distribution->blocks);
    samples_free(&distribution->newest);
    distribution->count = 0;
}
