/* Decides which changes are beyond the noise, and large enough to matter. */
#include "tools/diff/comparison.h"

/* That any one of all the changes lies outside its noise. */
#define FALSE_ALARM_CHANCE 0.05
/* Waking another process takes this much longer on a core that was idle. */
#define LEAST_WAKING_NS 100e3

/* Memory layout, clock speed and placement change from run to run, and no one run shows it. Other
 * load on the machine moves the tail most. */
const struct level_row levels[LEVELS] = {
    [LEVEL_MEDIAN] = {"p50", 0.5, .affected = 1, .least_share = 0.05, .least_cost = 0.01},
    [LEVEL_TAIL] = {"p95", 0.95, .affected = 0.05, .least_share = 0.25, .least_cost = 0.1},
};

/* What a change is weighed against: the end-to-end time, or else what took most time. */
static struct figures find_yardstick(const struct comparison *comparison)
{
    struct figures most = {0};

    for (size_t i = 0; i < comparison->measures.count; i++) {
        const struct measure *measure = &comparison->measures.at[i];

        if (measure->kind == MEASURE_REQUEST && measure->sides[SIDE_A].samples.count)
            return measure->sides[SIDE_A];
        if (measure->sides[SIDE_A].total_ns > most.total_ns)
            most = measure->sides[SIDE_A];
    }
    return most;
}

static double times_a_request(const struct measure *measure, const struct figures *yardstick,
                              enum level level)
{
    return fmax(1, levels[level].affected * (double)measure->sides[SIDE_A].samples.count /
                       fmax(1, (double)yardstick->samples.count));
}

static double least_ns(const struct measure *measure, const struct figures *yardstick,
                       enum level level)
{
    if (measure->kind == MEASURE_REQUEST)
        return LEAST_WAKING_NS;
    return fmax(measure->kind == MEASURE_SPAN ? 0 : LEAST_WAKING_NS,
                levels[level].least_cost * yardstick->at[level].value /
                    times_a_request(measure, yardstick, level));
}

/* How much of the change may be noise: each side's margin towards the other, combined. */
static double noise_ns(const struct comparison *comparison, struct measure *measure,
                       enum level level)
{
    struct figures *a = &measure->sides[SIDE_A];
    struct figures *b = &measure->sides[SIDE_B];
    bool has_risen = b->at[level].value >= a->at[level].value;
    double chance = FALSE_ALARM_CHANCE / 2 / fmax(1, (double)comparison->tests);

    return hypot(noise_margin(&a->samples, &a->at[level], has_risen, chance),
                 noise_margin(&b->samples, &b->at[level], !has_risen, chance)) +
           a->clock_error_ns + b->clock_error_ns;
}

static struct change judge(const struct comparison *comparison, struct measure *measure,
                           const struct figures *yardstick, enum level level)
{
    const struct figures *a = &measure->sides[SIDE_A];
    const struct figures *b = &measure->sides[SIDE_B];
    double base_ns = fabs(a->at[level].value);
    /* A stricter limit says that the user's medians are steadier than most. */
    double share = level == LEVEL_MEDIAN && comparison->limit > 0
                       ? fmin(comparison->limit, levels[level].least_share)
                       : levels[level].least_share;
    double floor_ns = fmax(least_ns(measure, yardstick, level), share * base_ns);
    double limit_ns =
        comparison->limit > 0 ? fmax(floor_ns, comparison->limit * base_ns) : INFINITY;
    struct change change = {.ns = b->at[level].value - a->at[level].value,
                            .noise_ns = noise_ns(comparison, measure, level)};
    double sure_ns = fabs(change.ns) - change.noise_ns;

    if (isnan(sure_ns))
        change.verdict = VERDICT_TOO_FEW;
    else if (sure_ns > floor_ns)
        change.verdict = change.ns > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
    else if (sure_ns > 0)
        change.verdict = fabs(change.ns) > floor_ns ? VERDICT_UNCLEAR : VERDICT_MINOR;
    else if (isinf(change.noise_ns) && fabs(change.ns) > floor_ns)
        change.verdict = VERDICT_UNCLEAR;
    else
        change.verdict = VERDICT_NOISE;
    change.is_over_limit = change.ns > 0 && sure_ns > limit_ns;
    change.may_be_over_limit = change.ns > limit_ns && !change.is_over_limit;
    return change;
}

static enum verdict verdict_of(const struct measure *measure)
{
    enum verdict median = measure->changes[LEVEL_MEDIAN].verdict;
    enum verdict tail = measure->changes[LEVEL_TAIL].verdict;

    if (!measure->sides[SIDE_A].samples.count || !measure->sides[SIDE_B].samples.count)
        return measure->sides[SIDE_A].samples.count ? VERDICT_ONLY_IN_A : VERDICT_ONLY_IN_B;
    tail = tail == VERDICT_SLOWER   ? VERDICT_TAIL_SLOWER
           : tail == VERDICT_FASTER ? VERDICT_TAIL_FASTER
                                    : tail;
    return median < tail ? median : tail;
}

static int compare_measures(const void *first, const void *second)
{
    const struct measure *a = first;
    const struct measure *b = second;

    if ((a->kind == MEASURE_REQUEST) != (b->kind == MEASURE_REQUEST))
        return COMPARE(a->kind, b->kind);
    if (a->verdict != b->verdict)
        return COMPARE(a->verdict, b->verdict);
    if (a->impact_ns != b->impact_ns)
        return COMPARE(b->impact_ns, a->impact_ns);
    return COMPARE(a->name.offset, b->name.offset);
}

/* Most built-in pairs never close in most stages. */
static void drop_empty_measures(struct comparison *comparison)
{
    size_t kept = 0;

    for (size_t i = 0; i < comparison->measures.count; i++) {
        const struct measure *measure = &comparison->measures.at[i];
        const struct figures *a = &measure->sides[SIDE_A];
        const struct figures *b = &measure->sides[SIDE_B];

        if (a->samples.count || b->samples.count)
            comparison->measures.at[kept++] = *measure;
        for (enum level level = 0; level < LEVELS; level++) {
            if (isfinite(a->at[level].rank_error + b->at[level].rank_error + a->clock_error_ns +
                         b->clock_error_ns))
                comparison->tests++;
        }
    }
    comparison->measures.count = kept;
}

void comparison_judge(struct comparison *comparison)
{
    struct figures yardstick = find_yardstick(comparison);

    drop_empty_measures(comparison);
    for (size_t i = 0; i < comparison->measures.count; i++) {
        struct measure *measure = &comparison->measures.at[i];

        for (enum level level = 0; level < LEVELS; level++)
            measure->changes[level] = judge(comparison, measure, &yardstick, level);
        measure->verdict = verdict_of(measure);
        measure->impact_ns = isnan(measure->changes[LEVEL_MEDIAN].ns)
                                 ? measure->sides[SIDE_A].total_ns + measure->sides[SIDE_B].total_ns
                                 : fabs(measure
                                            ->changes[measure->verdict == VERDICT_TAIL_SLOWER ||
                                                      measure->verdict == VERDICT_TAIL_FASTER]
                                            .ns) *
                                       times_a_request(measure, &yardstick, LEVEL_MEDIAN);
    }
    array_sort(&comparison->measures, compare_measures);
}

void comparison_free(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->measures.count; i++) {
        for (enum side side = 0; side < SIDES; side++)
            distribution_free(&comparison->measures.at[i].sides[side].samples);
    }
    array_free(&comparison->measures);
    dictionary_free(&comparison->numbers);
    buffer_free(&comparison->names);
}
