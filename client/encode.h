/* Measures and writes what follows a record's words: the request id and details, cut to their
 * limits. Only emit.c includes this. */
#pragma once

#include "client/hoptrace.h"
#include "client/text_bytes.h"
#include "proto/hash.h"
#include "proto/limits.h"

HT_INLINE size_t at_most(size_t value, size_t limit)
{
    return value < limit ? value : limit;
}

HT_INLINE bool is_text(const hoptrace_attr *attr)
{
    return attr->type == HOPTRACE_ATTR_TEXT && attr->value.text;
}

HT_INLINE size_t metadata_bytes(const struct hoptrace_record *record)
{
    size_t bytes = record->msgpack ? sizeof(struct ht_detail) + record->msgpack_bytes : 0;

    for (size_t i = 0; record->attrs && i < record->n_attrs; i++) {
        const hoptrace_attr *attr = &record->attrs[i];

        bytes += sizeof(struct ht_detail) + 8;
        if (is_text(attr))
            bytes += strnlen(attr->value.text, HT_METADATA_MAX_BYTES);
    }
    return at_most(bytes, HT_METADATA_MAX_BYTES);
}

/* Cuts at a character's boundary. */
HT_INLINE size_t fitting_bytes(const char *text, size_t limit, uint8_t *flags)
{
    size_t bytes = strnlen(text, limit + 1);

    if (LIKELY(bytes <= limit))
        return bytes;
    *flags |= HT_RECORD_CUT;
    for (bytes = limit; bytes > 0 && limit - bytes < 3 && (text[bytes] & 0xc0) == 0x80;)
        bytes--;
    return bytes;
}

/* Ends what was kept of a long request id with a hash of the whole, which keeps such ids apart. */
__attribute__((cold)) static void end_with_hash(unsigned char *kept, size_t bytes, const char *id)
{
    uint64_t hash = ht_hash(0, id, strlen(id));
    unsigned char *at = kept + bytes;

    for (int digit = 0; digit < 16; digit++, hash >>= 4)
        *--at = (unsigned char)"0123456789abcdef"[hash & 15];
    *--at = '#';
    for (int dots = 0; dots < 3 || (dots < 6 && (id[at - kept] & 0xc0) == 0x80); dots++)
        *--at = '.';
}

/* It needs the room of an 8-byte value. One store of a constant then gives the type and length. */
HT_INLINE unsigned char *put_fixed(unsigned char *at, enum ht_detail_type type,
                                   const hoptrace_attr *attr, const void *value, size_t bytes)
{
    uint16_t key = (uint16_t)attr->key;
    uint64_t filled = 0;

    memcpy(&filled, &(struct ht_detail){(uint8_t)type, 0, (uint16_t)bytes},
           sizeof(struct ht_detail));
    memcpy(at, &filled, sizeof(filled));
    memcpy(at + offsetof(struct ht_detail, key), &key, sizeof(key));
    memcpy(at + sizeof(struct ht_detail), value, bytes);
    return at + sizeof(struct ht_detail) + bytes;
}

HT_INLINE bool put_unless_text(unsigned char **at, const hoptrace_attr *attr)
{
    if (attr->type == HOPTRACE_ATTR_INT)
        *at = put_fixed(*at, HT_DETAIL_INT, attr, &attr->value, 8);
    else if (LIKELY(attr->type == HOPTRACE_ATTR_SYMBOL))
        *at = put_fixed(*at, HT_DETAIL_SYMBOL, attr, &(uint16_t){(uint16_t)attr->value.symbol}, 2);
    else if (attr->type == HOPTRACE_ATTR_DOUBLE)
        *at = put_fixed(*at, HT_DETAIL_DOUBLE, attr, &attr->value, 8);
    else if (!is_text(attr))
        *at = put_fixed(*at, HT_DETAIL_SYMBOL, attr, &(uint16_t){0}, 2); /* null */
    else
        return false;
    return true;
}

HT_INLINE unsigned char *put_metadata(unsigned char *at, size_t room_bytes,
                                      const struct hoptrace_record *record, uint8_t *flags)
{
    const unsigned char *end = at + room_bytes;

    for (size_t i = 0; record->attrs && i < record->n_attrs; i++) {
        const hoptrace_attr *attr = &record->attrs[i];
        size_t left = (size_t)(end - at);

        if (left < sizeof(struct ht_detail) + 8) {
            *flags |= HT_RECORD_CUT;
            break;
        }
        if (!put_unless_text(&at, attr))
            at = ht_detail_put(
                at, HT_DETAIL_TEXT, (uint16_t)attr->key, attr->value.text,
                fitting_bytes(attr->value.text, left - sizeof(struct ht_detail), flags));
    }
    if (record->msgpack && record->msgpack_bytes) {
        if (record->msgpack_bytes <= HT_METADATA_MAX_BYTES &&
            sizeof(struct ht_detail) + record->msgpack_bytes <= (size_t)(end - at))
            return ht_detail_put(at, HT_DETAIL_MSGPACK, 0, record->msgpack, record->msgpack_bytes);
        *flags |= HT_RECORD_CUT;
    }
    return at;
}

HT_INLINE size_t batch_bytes(const struct hoptrace_record *record)
{
    size_t bytes = 0;

    for (size_t i = 0; record->request_ids && i < record->n_request_ids; i++) {
        if (record->request_ids[i])
            bytes +=
                sizeof(struct ht_detail) + strnlen(record->request_ids[i], HT_REQUEST_ID_MAX_BYTES);
    }
    return at_most(bytes, HT_BATCH_MAX_BYTES);
}

HT_INLINE unsigned char *put_batch(unsigned char *at, size_t room_bytes,
                                   const struct hoptrace_record *record, uint8_t *flags)
{
    const unsigned char *end = at + room_bytes;

    for (size_t i = 0; record->request_ids && i < record->n_request_ids; i++) {
        const char *member = record->request_ids[i];
        size_t bytes = member ? fitting_bytes(member, HT_REQUEST_ID_MAX_BYTES, flags) : 0;

        if (bytes && sizeof(struct ht_detail) + bytes > (size_t)(end - at)) {
            *flags |= HT_RECORD_CUT;
        } else if (bytes) {
            at = ht_detail_put(at, HT_DETAIL_MEMBER, 0, member, bytes);
            if (member[bytes])
                end_with_hash(at - bytes, bytes, member);
        }
    }
    return at;
}

/* The most that each part of a record may take, and the header's flags so far. */
struct plan {
    size_t request_bytes;
    size_t batch_bytes;
    size_t metadata_bytes;
    size_t all_bytes;
    uint8_t flags;
};

HT_INLINE struct plan plan_record(const struct hoptrace_record *record)
{
    struct plan plan = {.flags = record->flags & HOPTRACE_TRUNCATED ? HT_RECORD_CUT : 0};

    if (record->flags & HOPTRACE_HAS_TIME)
        plan.flags |=
            record->flags & HOPTRACE_MONOTONIC ? HT_RECORD_MONOTONIC : HT_RECORD_WALL_TIME;
    plan.request_bytes = record->request_id ? strlen(record->request_id) : 0;
    if (UNLIKELY(plan.request_bytes > HT_REQUEST_ID_MAX_BYTES))
        plan.request_bytes =
            fitting_bytes(record->request_id, HT_REQUEST_ID_MAX_BYTES, &plan.flags);
    plan.batch_bytes = batch_bytes(record);
    plan.metadata_bytes = metadata_bytes(record);
    plan.all_bytes = ht_record_padded(
        sizeof(struct ht_record) + 8 * ht_record_words(record->kind) + plan.request_bytes +
        (record->device ? sizeof(struct ht_detail) : 0) + plan.batch_bytes + plan.metadata_bytes);
    return plan;
}

/* Writes what follows the words, and returns its end. */
HT_INLINE unsigned char *put_rest(unsigned char *at, const struct hoptrace_record *record,
                                  struct plan *plan)
{
    ht_copy_short(at, record->request_id, plan->request_bytes);
    if (UNLIKELY(plan->flags & HT_RECORD_CUT) && plan->request_bytes &&
        record->request_id[plan->request_bytes])
        end_with_hash(at, plan->request_bytes, record->request_id);
    at += plan->request_bytes;
    if (record->device)
        at = ht_detail_put(at, HT_DETAIL_DEVICE, (uint16_t)record->device, "", 0);
    at = put_batch(at, plan->batch_bytes, record, &plan->flags);
    return put_metadata(at, plan->metadata_bytes, record, &plan->flags);
}

HT_INLINE bool put_short_text(unsigned char **at, const hoptrace_attr *attr)
{
    size_t bytes = ht_short_text_bytes(attr->value.text);
    struct ht_detail detail = {HT_DETAIL_TEXT, (uint16_t)attr->key, (uint16_t)bytes};

    memcpy(*at, &detail, sizeof(detail));
    if (!ht_copy_inline(*at + sizeof(detail), attr->value.text, bytes))
        return false;
    *at += sizeof(detail) + bytes;
    return true;
}
