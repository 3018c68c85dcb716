/* A Bloom filter for each cohort, interleaved, so that one probe of memory serves them all. */
#include "storage/request_filter.h"

/* Sixteen bits a name, which makes one of a full cohort's answers in 1,700 a false yes. */
enum {
    ROW_BITS = COHORT_BITS + 4,
    ROWS = 1 << ROW_BITS,
    PROBES = 8,
};

static uint64_t *row_of(const struct request_filter *filter, uint64_t hash, uint32_t probe)
{
    uint32_t position = (uint32_t)hash + probe * (uint32_t)(hash >> 32);

    return filter->bits.at + (position >> (32 - ROW_BITS)) * filter->width;
}

size_t request_filter_widen(struct request_filter *filter, int64_t cohort)
{
    size_t width = filter->width;

    if (filter->cohorts.count == 64 * width) {
        array_extend(&filter->bits, ROWS * (width + 1));
        for (size_t row = ROWS; width && row-- > 0;) {
            memmove(filter->bits.at + row * (width + 1), filter->bits.at + row * width,
                    width * sizeof(uint64_t));
            filter->bits.at[row * (width + 1) + width] = 0;
        }
        filter->width++;
    }
    *array_push(&filter->cohorts) = cohort;
    return filter->cohorts.count - 1;
}

void request_filter_reuse(struct request_filter *filter, size_t column, int64_t cohort)
{
    for (size_t row = 0; row < ROWS; row++)
        filter->bits.at[row * filter->width + column / 64] &= ~(UINT64_C(1) << column % 64);
    filter->cohorts.at[column] = cohort;
}

void request_filter_add(struct request_filter *filter, size_t column, uint64_t hash)
{
    for (uint32_t probe = 0; probe < PROBES; probe++)
        row_of(filter, hash, probe)[column / 64] |= UINT64_C(1) << column % 64;
}

size_t request_filter_next(const struct request_filter *filter, size_t column, uint64_t hash)
{
    for (; column < filter->cohorts.count; column = column / 64 * 64 + 64) {
        uint64_t candidates = UINT64_MAX << column % 64;

        for (uint32_t probe = 0; probe < PROBES; probe++)
            candidates &= row_of(filter, hash, probe)[column / 64];
        if (candidates)
            return column / 64 * 64 + (size_t)__builtin_ctzll(candidates);
    }
    return filter->cohorts.count;
}

void request_filter_free(struct request_filter *filter)
{
    array_free(&filter->cohorts);
    array_free(&filter->bits);
    filter->width = 0;
}
