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

TEST(a_summary_makes_up_nothing)
{
    CLEANUP(samples_free) struct samples samples = {0};
    struct summary summary = samples_summarize(&samples, PERCENTILE_LINEAR);

    assert_true(summary.total == 0 && isnan(summary.mean) && isnan(summary.p50));
    samples_add(&samples, 1);
    assert_true(isnan(samples_summarize(&samples, PERCENTILE_LINEAR).deviation));
    samples_add(&samples, 7);
    samples_add(&samples, 4);
    summary = samples_summarize(&samples, PERCENTILE_LINEAR);
    assert_true(summary.total == 12 && summary.mean == 4 && summary.deviation == 3);
    assert_true(summary.least == 1 && summary.p50 == 4 && summary.most == 7);
}

RUN_TESTS(cmocka_unit_test(selection_agrees_with_sorting_even_with_many_ties),
          cmocka_unit_test(a_summary_makes_up_nothing))
