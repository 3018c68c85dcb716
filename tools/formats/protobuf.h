/* Protocol Buffers' wire format: fields appended to a buffer, and a reader that checks bounds. */
#pragma once

#include <endian.h>

#include "storage/text.h"

enum protobuf_type {
    PROTOBUF_VARINT = 0,
    PROTOBUF_FIXED64 = 1,
    PROTOBUF_BYTES = 2,
    PROTOBUF_FIXED32 = 5,
};

enum {
    PROTOBUF_HEAD_MAX_BYTES = 16 /* a tag and a number */
};

static inline char *protobuf_put_varint(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at = (char)value;
    return at + 1;
}

/* Makes room for a number too, and returns where it goes. */
static inline char *protobuf_put_tag(struct buffer *out, uint32_t field, enum protobuf_type type)
{
    return protobuf_put_varint(buffer_room(out, PROTOBUF_HEAD_MAX_BYTES), field << 3 | type);
}

/* For bool, enum, uint32 and uint64; cast an int32 or int64. Zero is written too. */
static inline void protobuf_add_varint(struct buffer *out, uint32_t field, uint64_t value)
{
    char *end = protobuf_put_varint(protobuf_put_tag(out, field, PROTOBUF_VARINT), value);

    out->count = (size_t)(end - out->at);
}

static inline void protobuf_add_fixed64(struct buffer *out, uint32_t field, uint64_t value)
{
    char *at = protobuf_put_tag(out, field, PROTOBUF_FIXED64);

    memcpy(at, &(uint64_t){htole64(value)}, 8);
    out->count = (size_t)(at + 8 - out->at);
}

static inline void protobuf_add_fixed32(struct buffer *out, uint32_t field, uint32_t value)
{
    char *at = protobuf_put_tag(out, field, PROTOBUF_FIXED32);

    memcpy(at, &(uint32_t){htole32(value)}, 4);
    out->count = (size_t)(at + 4 - out->at);
}

static inline void protobuf_add_double(struct buffer *out, uint32_t field, double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    protobuf_add_fixed64(out, field, bits);
}

/* For bytes, a string, or a message that was built elsewhere. */
static inline void protobuf_add_bytes(struct buffer *out, uint32_t field, struct text text)
{
    char *end = protobuf_put_varint(protobuf_put_tag(out, field, PROTOBUF_BYTES), text.bytes);

    out->count = (size_t)(end - out->at);
    buffer_add(out, text);
}

/* Opens a nested message. Give the result to protobuf_end, innermost message first. */
static inline size_t protobuf_begin(struct buffer *out, uint32_t field)
{
    char *length = protobuf_put_tag(out, field, PROTOBUF_BYTES);

    return out->count = (size_t)(length + 1 - out->at);
}

void protobuf_end_long(struct buffer *out, size_t start);

/* Lengths take the fewest bytes, so a message of 128 bytes or more is moved up. */
static inline void protobuf_end(struct buffer *out, size_t start)
{
    if (out->count - start < 0x80)
        out->at[start - 1] = (char)(out->count - start);
    else
        protobuf_end_long(out, start);
}

struct protobuf_field {
    uint32_t number;
    enum protobuf_type type;
    uint64_t value;    /* of a varint or a fixed type */
    struct text bytes; /* otherwise */
};

/* Takes the next field off `rest`. False at the end, and at a malformed field, which stays there.
 */
bool protobuf_next(struct text *rest, struct protobuf_field *field);
