/* A fast hash of short byte strings. Traces hold some of its results, so it must not change. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t ht_hash_mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return state ^ state >> 32;
}

static inline uint64_t ht_hash(uint64_t seed, const void *data, size_t bytes)
{
    const unsigned char *at = data;
    uint64_t state = ht_hash_mix(seed, bytes);
    uint64_t word = 0;

    if (bytes < 8) {
        for (size_t i = 0; i < bytes; i++)
            word = word << 8 | at[i];
    } else {
        for (size_t i = 0; i + 8 < bytes; i += 8) {
            memcpy(&word, at + i, 8);
            state = ht_hash_mix(state, word);
        }
        memcpy(&word, at + bytes - 8, 8);
    }
    return ht_hash_mix(ht_hash_mix(state, word), 0);
}
