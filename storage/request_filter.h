/* Says in which cohorts of requests a name may be, so that a new name is sought in none. */
#pragma once

#include "storage/text.h"

/* A cohort is the requests whose ids agree above these bits. The SQL has the number too. */
enum {
    COHORT_BITS = 14
};

/* All zeros is an empty filter. */
struct request_filter {
    ARRAY(int64_t) cohorts; /* by column */
    ARRAY(uint64_t) bits;   /* rows of `width` words, with a bit for each column */
    size_t width;
};

/* Gives the cohort a new, empty column, or empties one that is no longer needed and takes that. */
size_t request_filter_widen(struct request_filter *filter, int64_t cohort);
void request_filter_reuse(struct request_filter *filter, size_t column, int64_t cohort);

void request_filter_add(struct request_filter *filter, size_t column, uint64_t hash);

/* The first column from `column` on that may have the hash, or the number of columns. */
size_t request_filter_next(const struct request_filter *filter, size_t column, uint64_t hash);

void request_filter_free(struct request_filter *filter);
