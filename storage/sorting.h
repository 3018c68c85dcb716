/* Sorts any number of records by integer keys, stably and in bounded memory. */
#pragma once

#include "storage/order.h"
#include "storage/spill.h"
#include "storage/text.h"

/* All zeros but `keys` is empty. */
struct sorting {
    size_t keys; /* a record starts with so many int64_t, the most significant first */
    struct buffer records;
    struct order order;
    ARRAY(struct spilled) runs;
    ARRAY(struct run_reader) heap;
    bool is_merging;
};

/* Returns the record's room, aligned for its keys, to be filled before the next call. */
void *sorting_add(struct sorting *sorting, size_t bytes);

/* The next in order, which lasts until the next call; NULL after the last. None can be added now.
 */
const void *sorting_next(struct sorting *sorting);
void sorting_free(struct sorting *sorting);
