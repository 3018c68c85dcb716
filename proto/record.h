/* The records in a ring and the entries of a name log: layout, encoder and checking decoder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HT_INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum ht_record_type {
    HT_RECORD_MARK = 1,
    HT_RECORD_SENT,     /* words: chunk id; the name is the peer stage */
    HT_RECORD_RECEIVED, /* likewise */
    HT_RECORD_GAUGE,    /* words: value */
    HT_RECORD_BEGIN,    /* words: span key, parent key */
    HT_RECORD_END,      /* words: span key, items */
    HT_RECORD_SPAN,     /* words: span key, parent key, duration, items */
    HT_RECORD_MEASURED, /* an end whose stamp is the span's real start; words: as END, duration */
    HT_RECORD_TYPES,
};

enum ht_record_flag {
    HT_RECORD_WALL_TIME = 1, /* the stamp is nanoseconds since the epoch */
    HT_RECORD_CUT = 2,       /* something did not fit its limit */
    HT_RECORD_MONOTONIC = 4, /* the stamp is nanoseconds of CLOCK_MONOTONIC */
    HT_RECORD_FLAGS = 7,
};

#define HT_NO_VALUE INT64_MIN /* as a chunk id or items; as a duration, it withdraws a span */
#define HT_SPAN_KEY_BITS 48

/* Followed by the type's 8-byte words, the request id and details; padded to 8 bytes. */
struct ht_record {
    uint32_t bytes; /* without the padding */
    uint32_t tid;
    uint64_t stamp;
    uint16_t name;
    uint16_t stage;
    uint16_t request_bytes;
    uint8_t type;
    uint8_t flags;
};

_Static_assert(sizeof(struct ht_record) == 24, "the record layout is fixed");

enum ht_detail_type {
    HT_DETAIL_INT = 1,
    HT_DETAIL_DOUBLE,
    HT_DETAIL_TEXT,
    HT_DETAIL_SYMBOL,
    HT_DETAIL_MSGPACK, /* a map, whose entries join the metadata */
    HT_DETAIL_MEMBER,  /* a request id of a batch */
    HT_DETAIL_DEVICE,  /* the key names it */
    HT_DETAIL_TYPES,
};

/* Followed by its value, unaligned. */
struct __attribute__((packed)) ht_detail {
    uint8_t type;
    uint16_t key;
    uint16_t bytes;
};

/* The MessagePack extension for integers past 64 bits: decimal digits, with an optional minus. */
#define HT_MSGPACK_BIG_INTEGER 1

/* A name's id is its position among the log's names, from 1. Id 0 is "none". */
enum ht_log_type {
    HT_LOG_NAME = 1,
    HT_LOG_COMMAND,
    HT_LOG_LABEL_TEXT,    /* key, NUL, value */
    HT_LOG_LABEL_LITERAL, /* the same, and the value is a JSON number or boolean */
    HT_LOG_RANK,          /* from the environment; a label "rank" overrides it */
};

/* Followed by its text, unaligned. */
struct ht_log_entry {
    uint16_t type;
    uint16_t bytes;
};

HT_INLINE size_t ht_record_words(enum ht_record_type type)
{
    if (type == HT_RECORD_SPAN)
        return 4;
    if (type == HT_RECORD_MEASURED)
        return 3;
    return type >= HT_RECORD_BEGIN ? 2 : type != HT_RECORD_MARK;
}

HT_INLINE bool ht_record_is_end(enum ht_record_type type)
{
    return type == HT_RECORD_END || type == HT_RECORD_MEASURED;
}

HT_INLINE size_t ht_record_padded(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

/* Copies from `step` to twice as many bytes, as two moves that may overlap. */
HT_INLINE bool ht_copy_in_two(char *to, const char *from, size_t bytes, size_t step)
{
    if (bytes - step > step)
        return false;
    memcpy(to, from, step);
    memcpy(to + bytes - step, from + bytes - step, step);
    return true;
}

#define HT_COPY_INLINE_MAX_BYTES 64

/* For the usual request id or key, that beats a call to memcpy and gcc's `rep movs`. False if there
 * are too many bytes. */
HT_INLINE bool ht_copy_inline(void *to, const void *from, size_t bytes)
{
    if (LIKELY(bytes - 16 <= 16))
        return ht_copy_in_two(to, from, bytes, 16);
    return !bytes || ht_copy_in_two(to, from, bytes, 8) ||
           ht_copy_in_two(to, from, bytes, HT_COPY_INLINE_MAX_BYTES / 2) ||
           ht_copy_in_two(to, from, bytes, 4) || ht_copy_in_two(to, from, bytes, 2) ||
           ht_copy_in_two(to, from, bytes, 1);
}

HT_INLINE void ht_copy_short(void *to, const void *from, size_t bytes)
{
    if (!ht_copy_inline(to, from, bytes))
        memcpy(to, from, bytes);
}

HT_INLINE unsigned char *ht_detail_put(unsigned char *at, enum ht_detail_type type, uint16_t key,
                                       const void *value, size_t bytes)
{
    struct ht_detail detail = {(uint8_t)type, key, (uint16_t)bytes};

    memcpy(at, &detail, sizeof(detail));
    ht_copy_short(at + sizeof(detail), value, bytes);
    return at + sizeof(detail) + bytes;
}

/* Bytes that are being decoded. */
struct ht_reader {
    const unsigned char *at;
    const unsigned char *end;
};

struct ht_decoded {
    struct ht_record header;
    int64_t words[4];
    const char *request_id;
    struct ht_reader details;
};

/* Each returns 1 and advances, 0 at the end, or -EBADMSG. Only lengths and types are checked;
 * whether a name exists is for the caller to know. */
int ht_record_next(struct ht_reader *reader, struct ht_decoded *record);
int ht_detail_next(struct ht_reader *reader, struct ht_detail *detail, const char **value);
int ht_log_next(struct ht_reader *reader, struct ht_log_entry *entry, const char **text);
