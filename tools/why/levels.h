/* Gauges and the usage of token pools, and which of them stood out while slow requests ran. */
#pragma once

#include "tools/why/causes.h"

/* Weighted by how many requests of a cohort were running while each value held. */
struct weighing {
    double weight, total, squares;
};

struct level {
    size_t number; /* in the order of first values */
    uint32_t process;
    char *stage, *name;
    int64_t time_ns; /* of its latest value */
    double value;
    double exposures[COHORTS];
    struct weighing weighings[COHORTS];
    double slow, usual;
    double deviations; /* of `slow` from `usual`; 0 unless that is worth saying */
};

struct levels {
    ARRAY(struct level) list; /* once gathered, the most unusual first */
    struct dictionary numbers;
    size_t left_out; /* values of gauges past the limit on their number */

    /* Sees every value that passes the filters. */
    void (*on_value)(size_t number, const struct entry *gauge, void *context);
    void *context;
};

int levels_gather(struct levels *levels, const struct causes *causes);
void levels_free(struct levels *levels);
