/* Compares two lists of observations, facet by facet. */
#include "tools/metrics/novelty.h"

#include <math.h>

/* Leaves out the traits that later events can still supply or change. */
static struct facet essence_of(const struct observation *observation)
{
    struct facet facet = observation->facet;

    facet.traits[TRAIT_MODEL] = facet.traits[TRAIT_REPLICA] = facet.traits[TRAIT_TO_REPLICA] = 0;
    if (!facet.traits[TRAIT_TO_STAGE])
        facet.traits[TRAIT_DETAIL] = 0;
    return facet;
}

static int compare_facets(const struct observation *a, const struct observation *b)
{
    struct facet first = essence_of(a);
    struct facet second = essence_of(b);

    return memcmp(&first, &second, sizeof(first));
}

static int compare_observations(const void *first, const void *second)
{
    const struct observation *a = first;
    const struct observation *b = second;
    int order = compare_facets(a, b);

    return order ? order : COMPARE(a->row, b->row);
}

/* Moves past the observations of that facet, and adds them up. */
static size_t take_facet(const struct observation_list *list, size_t *place,
                         const struct observation *like, double *sum)
{
    size_t first;

    while (*place < list->count && compare_facets(&list->at[*place], like) < 0)
        ++*place;
    for (first = *place; *place < list->count && !compare_facets(&list->at[*place], like); ++*place)
        *sum += list->at[*place].value;
    return *place - first;
}

void keep_novelty(struct observation_list *now, struct observation_list *before)
{
    size_t old_place = 0;
    size_t kept = 0;

    array_sort(now, compare_observations);
    array_sort(before, compare_observations);
    for (size_t first = 0, end = 0; first < now->count; first = end) {
        struct observation like = now->at[first];
        enum metric_kind kind = metric_rows[like.facet.metric].kind;
        double old_sum = 0;
        size_t old_count = take_facet(before, &old_place, &like, &old_sum);

        take_facet(now, &end, &like, &(double){0});
        for (size_t i = first + (kind == KIND_HISTOGRAM ? old_count : 0); i < end; i++) {
            struct observation observation = now->at[i];
            double counted = kind == KIND_COUNTER ? fmin(old_sum, observation.value) : 0;

            old_sum -= counted;
            observation.value -= counted;
            if (counted == 0 || observation.value > 0)
                now->at[kept++] = observation;
        }
    }
    now->count = kept;
}
