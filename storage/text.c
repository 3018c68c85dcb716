/* Compares, checks and builds text. */
#include "storage/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

int text_compare(struct text a, struct text b)
{
    size_t bytes = a.bytes < b.bytes ? a.bytes : b.bytes;
    int order = bytes ? memcmp(a.at, b.at, bytes) : 0;

    return order ? order : COMPARE(a.bytes, b.bytes);
}

struct text text_trimmed(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    while (at < end && isspace((unsigned char)end[-1]))
        end--;
    return (struct text){at, (size_t)(end - at)};
}

char *text_copy(struct text text)
{
    return text.at ? memcpy(allocate_zeroed(text.bytes + 1), text.at, text.bytes) : NULL;
}

bool text_to_integer(struct text text, int64_t *value)
{
    bool negative = text.bytes > 0 && text.at[0] == '-';
    uint64_t magnitude = 0;

    if (text.bytes == negative || text.bytes - negative > 19)
        return false;
    for (size_t i = negative; i < text.bytes; i++) {
        if (text.at[i] < '0' || text.at[i] > '9')
            return false;
        magnitude = magnitude * 10 + (uint64_t)(text.at[i] - '0');
    }
    if (magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

size_t text_character(struct text text, uint32_t *code_point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text.at;
    size_t bytes = at[0] < 0x80 ? 1 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes == 1 ? at[0] : at[0] & (0x7fU >> bytes);

    if (bytes > text.bytes || (at[0] >= 0x80 && at[0] < 0xc2) || at[0] > 0xf4)
        return 0;
    for (size_t i = 1; i < bytes; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (at[i] & 0x3f);
    }
    if (value < least[bytes] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return bytes;
}

static bool is_plain_ascii(struct text text)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t marks = 0;
    uint64_t word;

    if (text.bytes < 8) {
        for (size_t i = 0; i < text.bytes; i++)
            marks |= (unsigned char)text.at[i] | (unsigned char)(text.at[i] - 1);
        return !(marks & 0x80);
    }
    for (size_t i = 0; i < text.bytes; i += 8) {
        memcpy(&word, text.at + (i + 8 <= text.bytes ? i : text.bytes - 8), 8);
        marks |= word | (word - ones);
    }
    return !(marks & ones * 0x80);
}

struct text text_sanitize(struct text text, struct buffer *scratch)
{
    if (is_plain_ascii(text))
        return text;
    scratch->count = 0;
    for (size_t i = 0; i < text.bytes;) {
        uint32_t code_point = 0;
        size_t bytes = text_character((struct text){text.at + i, text.bytes - i}, &code_point);

        if (code_point)
            buffer_add(scratch, (struct text){text.at + i, bytes});
        else
            buffer_printf(scratch, "\\x%02x", (unsigned char)text.at[i]);
        i += bytes ? bytes : 1;
    }
    return buffer_text(scratch);
}

char *text_put_integer(char *at, int64_t value)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    char *end;

    if (value < 0)
        *at++ = '-';
    end = at + 1;
    for (uint64_t bound = 10; magnitude >= bound; bound *= 10)
        end++;
    for (char *digit = end; digit > at; magnitude /= 10)
        *--digit = (char)('0' + magnitude % 10);
    return end;
}

void buffer_add_integer(struct buffer *buffer, int64_t value)
{
    char *end = text_put_integer(buffer_room(buffer, INTEGER_MAX_BYTES), value);

    buffer->count = (size_t)(end - buffer->at);
}

void buffer_add_repeated(struct buffer *buffer, struct text text, size_t times)
{
    while (times-- > 0)
        buffer_add(buffer, text);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list arguments;
        int bytes;

        va_start(arguments, format);
        bytes = vsnprintf(buffer_room(buffer, room), room, format, arguments);
        va_end(arguments);
        if (bytes < 0 || (size_t)bytes < room) {
            buffer->count += bytes < 0 ? 0 : (size_t)bytes;
            return;
        }
        room = (size_t)bytes + 1;
    }
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_room(buffer, 1) = '\0';
    return buffer->at;
}

void buffer_free(struct buffer *buffer)
{
    array_free(buffer);
}
