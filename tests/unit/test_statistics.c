/* Percentiles by selection, against sorting. */
#include "tests/unit/unit.h"

#include <math.h>

#include "storage/statistics.h"

static int compare(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

TEST(selection_agrees_with_sorting_even_with_many_ties)
{
    static const double fractions[] = {0, 0.5, 0.95, 0.99, 1};
    uint64_t random = 4;

    for (size_t count = 1; count < 400; count++) {
        CLEANUP(samples_free) struct samples samples = {0};
        double sorted[400];

        for (size_t i = 0; i < count; i++)
            samples_add(&samples,
                        sorted[i] = (double)(next_random(&random) % (count % 2 ? 5 : 1000)) - 2);
        qsort(sorted, count, sizeof(*sorted), compare);
        for (size_t i = 0; i < COUNT_OF(fractions); i++) {
            double position = (double)(count - 1) * fractions[i];
            double below = sorted[(size_t)floor(position)];
            double above = sorted[(size_t)ceil(position)];
            size_t rank = fractions[i] < 1 ? (size_t)((double)count * fractions[i]) : count - 1;

            assert_true(fabs(samples_percentile(&samples, fractions[i], PERCENTILE_LINEAR) -
                             (below + (above - below) * (position - floor(position)))) < 1e-9);
            assert_true(samples_percentile(&samples, fractions[i], PERCENTILE_RANK) ==
                        sorted[rank]);
        }
    }
}

static double spread_widely(uint64_t random)
{
    return ldexp((double)(random % 2001) - 1000, (int)(random >> 32 & 63));
}

static double lie_close(uint64_t random)
{
    return 1e15 + (double)(random % 100000);
}

static double be_mostly_equal(uint64_t random)
{
    return (double[]){-0.0, 0.0, 7, 7, -INFINITY}[random % 5];
}

TEST(a_distribution_of_many_blocks_has_the_ranks_that_sorting_gives)
{
    static double (*const kinds[])(uint64_t) = {spread_widely, lie_close, be_mostly_equal};
    static double sorted[10 * BLOCK_SAMPLES + 3];
    uint64_t random = 4;

    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        CLEANUP(distribution_free) struct distribution samples = {0};
        size_t count = COUNT_OF(sorted) - (kind ? 0 : 3);
        size_t smaller = 0;

        for (size_t i = 0; i < count; i++)
            distribution_add(&samples, sorted[i] = kinds[kind](next_random(&random)));
        qsort(sorted, count, sizeof(*sorted), compare);
        for (size_t rank = 0; rank < count; rank++) {
            double next = rank + 1 < count ? sorted[rank + 1] : INFINITY;
            struct ranked found;

            smaller = sorted[rank] > sorted[smaller] ? rank : smaller;
            if (rank % 9973 && rank + 1 < count && (rank - smaller < 1000 || next == sorted[rank]))
                continue;
            found = distribution_rank(&samples, rank);
            assert_true(found.value == sorted[rank] && found.next == next);
            assert_int_equal(found.smaller, smaller);
        }
    }
}

TEST(a_distribution_keeps_its_order_beyond_what_memory_holds)
{
    CLEANUP(distribution_free) struct distribution samples = {0};
    size_t count = SPILL_HELD_BYTES / sizeof(double) + (size_t)3 * BLOCK_SAMPLES + 1;
    size_t in_place = 0, read = 0;

    for (size_t i = 0; i < count; i++)
        distribution_add(&samples, (double)i);
    assert_null(samples.blocks.at[samples.blocks.count - 1].held);
    for (struct sample_block block = {0}; distribution_read(&samples, &block);) {
        for (size_t i = 0; i < block.count; i++)
            in_place += block.at[i] == (double)read++;
    }
    assert_true(read == count && in_place == count);
    assert_true(distribution_percentile(&samples, 1, PERCENTILE_RANK) == (double)(count - 1));
}

TEST(a_summary_makes_up_nothing)
{
    CLEANUP(distribution_free) struct distribution samples = {0};
    struct summary summary = distribution_summarize(&samples, PERCENTILE_LINEAR);

    assert_true(summary.total == 0 && isnan(summary.mean) && isnan(summary.p50));
    distribution_add(&samples, 1);
    assert_true(isnan(distribution_summarize(&samples, PERCENTILE_LINEAR).deviation));
    distribution_add(&samples, 7);
    distribution_add(&samples, 4);
    summary = distribution_summarize(&samples, PERCENTILE_LINEAR);
    assert_true(summary.total == 12 && summary.mean == 4 && summary.deviation == 3);
    assert_true(summary.least == 1 && summary.p50 == 4 && summary.most == 7);
}

RUN_TESTS(cmocka_unit_test(selection_agrees_with_sorting_even_with_many_ties),
          cmocka_unit_test(a_distribution_of_many_blocks_has_the_ranks_that_sorting_gives),
          cmocka_unit_test(a_distribution_keeps_its_order_beyond_what_memory_holds),
          cmocka_unit_test(a_summary_makes_up_nothing))
