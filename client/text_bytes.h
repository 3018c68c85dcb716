/* strnlen without a call, around which a recording call would have to save its registers. */
#pragma once

#include "proto/record.h"

#ifdef __x86_64__
#include <emmintrin.h>

/* A bit for each NUL in an aligned block. That cannot cross a page, so as in libc it may reach past
 * either end of the text; in assembly, sanitizers do not object. */
HT_INLINE unsigned ht_nuls_in(const char *block)
{
    __m128i is_nul;

    __asm__("pxor %0, %0; pcmpeqb %1, %0" : "=x"(is_nul) : "m"(*(const __m128i *)block));
    return (unsigned)_mm_movemask_epi8(is_nul);
}

/* Exact up to HT_COPY_INLINE_MAX_BYTES; for a longer text, something more than that. */
HT_INLINE size_t ht_short_text_bytes(const char *text)
{
    size_t before = (uintptr_t)text % sizeof(__m128i);
    const char *block = text - before;
    unsigned nuls = ht_nuls_in(block) >> before;

    if (nuls)
        return (unsigned)__builtin_ctz(nuls);
#pragma GCC unroll 4
    for (size_t at = sizeof(__m128i); at <= HT_COPY_INLINE_MAX_BYTES; at += sizeof(__m128i)) {
        nuls = ht_nuls_in(block + at);
        if (LIKELY(nuls))
            return at - before + (unsigned)__builtin_ctz(nuls);
    }
    return HT_COPY_INLINE_MAX_BYTES + 1;
}
#else
HT_INLINE size_t ht_short_text_bytes(const char *text)
{
    return strnlen(text, HT_COPY_INLINE_MAX_BYTES + 1);
}
#endif
