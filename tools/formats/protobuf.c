/* Closes long messages, and reads fields. */
#include "tools/formats/protobuf.h"

enum {
    VARINT_MAX_BYTES = 10,
    FIELD_NUMBER_MAX = (1 << 29) - 1,
};

void protobuf_end_long(struct buffer *out, size_t start)
{
    size_t bytes = out->count - start;
    char length[VARINT_MAX_BYTES];
    size_t more = (size_t)(protobuf_put_varint(length, bytes) - length) - 1;

    buffer_room(out, more);
    memmove(out->at + start + more, out->at + start, bytes);
    memcpy(out->at + start - 1, length, more + 1);
    out->count += more;
}

static bool take_bytes(struct text *rest, uint64_t bytes, struct text *taken)
{
    if (bytes > rest->bytes)
        return false;
    *taken = (struct text){rest->at, bytes};
    *rest = (struct text){rest->at + bytes, rest->bytes - bytes};
    return true;
}

static bool take_varint(struct text *rest, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < rest->bytes && i < VARINT_MAX_BYTES; i++) {
        *value |= (uint64_t)(rest->at[i] & 0x7f) << 7 * i;
        if (!(rest->at[i] & 0x80))
            return take_bytes(rest, i + 1, &(struct text){0});
    }
    return false;
}

static bool take_fixed(struct text *rest, size_t bytes, uint64_t *value)
{
    struct text taken;

    if (!take_bytes(rest, bytes, &taken))
        return false;
    *value = 0;
    memcpy(value, taken.at, bytes);
    *value = le64toh(*value);
    return true;
}

static bool take_value(struct text *rest, struct protobuf_field *field)
{
    uint64_t bytes;

    switch (field->type) {
    case PROTOBUF_VARINT:
        return take_varint(rest, &field->value);
    case PROTOBUF_FIXED64:
        return take_fixed(rest, 8, &field->value);
    case PROTOBUF_FIXED32:
        return take_fixed(rest, 4, &field->value);
    case PROTOBUF_BYTES:
        return take_varint(rest, &bytes) && take_bytes(rest, bytes, &field->bytes);
    }
    return false;
}

bool protobuf_next(struct text *rest, struct protobuf_field *field)
{
    struct text after = *rest;
    uint64_t tag;

    if (!take_varint(&after, &tag) || !(tag >> 3) || tag >> 3 > FIELD_NUMBER_MAX)
        return false;
    *field = (struct protobuf_field){.number = (uint32_t)(tag >> 3),
                                     .type = (enum protobuf_type)(tag & 7)};
    if (!take_value(&after, field))
        return false;
    *rest = after;
    return true;
}
