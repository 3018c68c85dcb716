/* Counted strings, and buffers to build them in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "storage/array.h"

/* Not NUL-terminated. With `at` NULL it is absent, which is not the same as empty. */
struct text {
    const char *at;
    size_t bytes;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})
#define NO_TEXT ((struct text){NULL, 0})

struct buffer {
    char *at;
    size_t count;
    size_t capacity;
};

/* A stretch of a buffer, which stays valid when the buffer moves. */
struct slice {
    uint32_t offset;
    uint32_t bytes;
};

static inline struct text text_of(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

static inline bool text_equals(struct text a, struct text b)
{
    return a.bytes == b.bytes && (a.bytes == 0 || memcmp(a.at, b.at, a.bytes) == 0);
}

int text_compare(struct text a, struct text b);

/* What lies between the two, without white space at either end. */
struct text text_trimmed(const char *at, const char *end);

/* A NUL-terminated copy to free, or NULL if the text is absent. */
char *text_copy(struct text text);

/* True for an optional minus and decimal digits that fit 64 bits. */
bool text_to_integer(struct text text, int64_t *value);

enum {
    INTEGER_MAX_BYTES = 20
};

/* Writes it in decimal, with no NUL, and returns the end. */
char *text_put_integer(char *at, int64_t value);

/* Length of the valid UTF-8 character at the start, or 0. */
size_t text_character(struct text text, uint32_t *code_point);

/* The text itself if it is UTF-8 without NUL; else a copy in scratch with such bytes as \xNN. */
struct text text_sanitize(struct text text, struct buffer *scratch);

static inline char *buffer_room(struct buffer *buffer, size_t bytes)
{
    array_reserve(buffer, buffer->count + bytes);
    return buffer->at + buffer->count;
}

static inline void buffer_add(struct buffer *buffer, struct text text)
{
    char *at = buffer_room(buffer, text.bytes);

    if (text.bytes)
        memcpy(at, text.at, text.bytes);
    buffer->count += text.bytes;
}

static inline void buffer_add_byte(struct buffer *buffer, char byte)
{
    *array_push(buffer) = byte;
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->at ? buffer->at : "", buffer->count};
}

static inline struct slice buffer_keep(struct buffer *buffer, struct text text)
{
    struct slice slice = {(uint32_t)buffer->count, (uint32_t)text.bytes};

    buffer_add(buffer, text);
    return slice;
}

/* Absent if the slice is empty. */
static inline struct text buffer_slice(const struct buffer *buffer, struct slice slice)
{
    return (struct text){slice.bytes ? buffer->at + slice.offset : NULL, slice.bytes};
}

void buffer_add_integer(struct buffer *buffer, int64_t value);
void buffer_add_repeated(struct buffer *buffer, struct text text, size_t times);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
const char *buffer_string(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
