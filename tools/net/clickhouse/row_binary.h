/* RowBinary has no framing: integers are little-endian, and strings and arrays follow a length. */
#pragma once

#include <endian.h>

#include "storage/entry.h"

static inline void add_integer(struct buffer *out, int64_t value)
{
    uint64_t bits = htole64((uint64_t)value);

    buffer_add(out, (struct text){(const char *)&bits, sizeof(bits)});
}

static inline void add_unsigned_32(struct buffer *out, uint32_t value)
{
    uint32_t bits = htole32(value);

    buffer_add(out, (struct text){(const char *)&bits, sizeof(bits)});
}

static inline void add_nullable(struct buffer *out, int64_t value)
{
    buffer_add_byte(out, (char)(value == HT_NO_VALUE));
    if (value != HT_NO_VALUE)
        add_integer(out, value);
}

static inline void add_length(struct buffer *out, size_t length)
{
    for (; length >= 0x80; length >>= 7)
        buffer_add_byte(out, (char)(length | 0x80));
    buffer_add_byte(out, (char)length);
}

static inline void add_string(struct buffer *out, struct text text)
{
    add_length(out, text.bytes);
    buffer_add(out, text);
}
