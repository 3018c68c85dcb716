/* A set of span ids, as bitmaps: ids are given out in blocks, so one takes less than a byte. */
#pragma once

#include "storage/dictionary.h"

/* All zeros is empty. */
struct id_set {
    struct dictionary words; /* by id over 64 */
};

static inline bool id_set_has(const struct id_set *set, int64_t id)
{
    uint32_t word = dictionary_find(&set->words, (uint64_t)id / 64, TEXT(""));

    return word && (uint64_t)*dictionary_value(&set->words, word) >> (uint64_t)id % 64 & 1;
}

/* False if it was there already. */
static inline bool id_set_add(struct id_set *set, int64_t id)
{
    int64_t *word = dictionary_slot(&set->words, (uint64_t)id / 64, TEXT(""));
    int64_t before = *word;

    *word |= (int64_t)(UINT64_C(1) << (uint64_t)id % 64);
    return *word != before;
}

static inline void id_set_free(struct id_set *set)
{
    dictionary_free(&set->words);
}
