/* A recursive-descent JSON checker that never converts a number, so no digit is lost. */
#include "storage/json_scan.h"

#include <ctype.h>

#include "proto/limits.h"
#include "storage/json.h"

static size_t left(const struct json_scanner *scanner)
{
    return (size_t)(scanner->end - scanner->at);
}

bool json_fail(struct json_scanner *scanner, const char *problem)
{
    scanner->problem = left(scanner) ? problem : "the line ends in the middle of a value";
    return false;
}

/* Skips, eight bytes at a time, to the first quote, backslash, control or non-ASCII byte. */
static const char *skip_plain(const char *at, const char *end)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);

    for (; __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && end - at >= 8; at += 8) {
        uint64_t word;
        uint64_t marks;

        memcpy(&word, at, 8);
        marks = (word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                 ((word ^ ones * '\\') - ones)) &
                ones * 0x80;
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && (signed char)*at >= ' ')
        at++;
    return at;
}

static bool scan_escape(struct json_scanner *scanner)
{
    scanner->at++;
    if (left(scanner) && *scanner->at && strchr("\"\\/bfnrt", *scanner->at)) {
        scanner->at++;
        return true;
    }
    if (!left(scanner) || *scanner->at != 'u')
        return json_fail(scanner, "unknown escape in a string");
    for (int i = 0; i < 4; i++) {
        scanner->at++;
        if (!left(scanner) || !isxdigit((unsigned char)*scanner->at))
            return json_fail(scanner, "\\u needs four hexadecimal digits");
    }
    scanner->at++;
    return true;
}

static bool scan_string(struct json_scanner *scanner)
{
    for (scanner->at++;;) {
        uint32_t code_point;
        size_t bytes;

        scanner->at = skip_plain(scanner->at, scanner->end);
        if (left(scanner) && *scanner->at == '"') {
            scanner->at++;
            return true;
        }
        if (!left(scanner) || (unsigned char)*scanner->at < ' ')
            return json_fail(scanner, "control character in a string");
        if (*scanner->at == '\\') {
            if (!scan_escape(scanner))
                return false;
            continue;
        }
        bytes = text_character((struct text){scanner->at, left(scanner)}, &code_point);
        if (!bytes)
            return json_fail(scanner, "the text is not UTF-8");
        scanner->at += bytes;
    }
}

static bool take_byte(struct json_scanner *scanner, char byte)
{
    bool found = left(scanner) && *scanner->at == byte;

    scanner->at += found;
    return found;
}

static bool scan_digits(struct json_scanner *scanner)
{
    const char *start = scanner->at;
    const char *at = start;

    while (at < scanner->end && *at >= '0' && *at <= '9')
        at++;
    scanner->at = at;
    return at > start || json_fail(scanner, "expected a digit");
}

static bool scan_number(struct json_scanner *scanner)
{
    take_byte(scanner, '-');
    if (!take_byte(scanner, '0') && !scan_digits(scanner))
        return false;
    if (take_byte(scanner, '.') && !scan_digits(scanner))
        return false;
    if (!take_byte(scanner, 'e') && !take_byte(scanner, 'E'))
        return true;
    if (!take_byte(scanner, '+'))
        take_byte(scanner, '-');
    return scan_digits(scanner);
}

static void store(struct buffer *stored, const char *start, const char *end)
{
    if (stored)
        buffer_add(stored, (struct text){start, (size_t)(end - start)});
}

static bool scan_word(struct json_scanner *scanner, struct buffer *stored)
{
    static const char *const words[][2] = {
        {"true", "true"},  {"false", "false"},          {"null", "null"},
        {"NaN", JSON_NAN}, {"Infinity", JSON_INFINITY}, {"-Infinity", JSON_MINUS_INFINITY},
    };

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        size_t bytes = strlen(words[i][0]);

        if (bytes <= left(scanner) && memcmp(scanner->at, words[i][0], bytes) == 0) {
            scanner->at += bytes;
            store(stored, words[i][1], words[i][1] + strlen(words[i][1]));
            return true;
        }
    }
    return json_fail(scanner, "expected a value");
}

bool json_scan_key(struct json_scanner *scanner, struct text *key)
{
    if (json_peek(scanner) != '"')
        return json_fail(scanner, "expected a key in double quotes");
    key->at = scanner->at + 1;
    if (!scan_string(scanner))
        return false;
    key->bytes = (size_t)(scanner->at - key->at) - 1;
    return json_take(scanner, ':') || json_fail(scanner, "expected ':'");
}

static bool take_and_store(struct json_scanner *scanner, char byte, struct buffer *stored)
{
    if (!json_take(scanner, byte))
        return false;
    if (stored)
        buffer_add_byte(stored, byte);
    return true;
}

static bool scan(struct json_scanner *scanner, struct buffer *stored, int depth);

static bool scan_container(struct json_scanner *scanner, struct buffer *stored, int depth)
{
    bool is_object = *scanner->at == '{';
    char closer = is_object ? '}' : ']';

    if (depth >= HT_JSON_MAX_DEPTH)
        return json_fail(scanner, "nested more than 512 deep");
    take_and_store(scanner, *scanner->at, stored);
    if (take_and_store(scanner, closer, stored))
        return true;
    do {
        struct text key;

        if (is_object && !json_scan_key(scanner, &key))
            return false;
        if (is_object && stored) {
            store(stored, key.at - 1, key.at + key.bytes + 1);
            buffer_add_byte(stored, ':');
        }
        if (!scan(scanner, stored, depth + 1))
            return false;
    } while (take_and_store(scanner, ',', stored));
    return take_and_store(scanner, closer, stored) ||
           json_fail(scanner, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool scan(struct json_scanner *scanner, struct buffer *stored, int depth)
{
    char first = json_peek(scanner);
    const char *start = scanner->at;
    bool is_number =
        (first >= '0' && first <= '9') || (first == '-' && (left(scanner) < 2 || start[1] != 'I'));

    if (first == '{' || first == '[')
        return scan_container(scanner, stored, depth);
    if (first != '"' && !is_number)
        return scan_word(scanner, stored);
    if (!(is_number ? scan_number(scanner) : scan_string(scanner)))
        return false;
    store(stored, start, scanner->at);
    return true;
}

bool json_scan_value(struct json_scanner *scanner, struct text *source, struct buffer *stored)
{
    json_peek(scanner);
    source->at = scanner->at;
    if (!scan(scanner, stored, 0))
        return false;
    source->bytes = (size_t)(scanner->at - source->at);
    return true;
}

bool json_is_number(struct text source)
{
    struct json_scanner scanner = json_scanner_of(source);

    return scan_number(&scanner) && !left(&scanner);
}

static uint32_t hex_at(const char *at)
{
    return (uint32_t)strtoul((char[]){at[0], at[1], at[2], at[3], '\0'}, NULL, 16);
}

static void add_code_point(struct buffer *out, uint32_t value)
{
    int extra = value < 0x80 ? 0 : value < 0x800 ? 1 : value < 0x10000 ? 2 : 3;

    buffer_add_byte(out, (char)(extra ? (0xff80U >> extra) | value >> 6 * extra : value));
    while (extra-- > 0)
        buffer_add_byte(out, (char)(0x80 | (value >> 6 * extra & 0x3f)));
}

/* `at` is on the backslash of a \u escape; returns the byte after it, or after its pair. */
static const char *unescape_unicode(const char *at, const char *end, struct buffer *out)
{
    uint32_t value = hex_at(at + 2);
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;

    if (is_surrogate && value < 0xdc00 && end - at >= 12 && at[6] == '\\' && at[7] == 'u' &&
        (hex_at(at + 8) & 0xfc00) == 0xdc00) {
        add_code_point(out, 0x10000 + ((value & 0x3ff) << 10 | (hex_at(at + 8) & 0x3ff)));
        return at + 12;
    }
    if (value == 0 || is_surrogate)
        buffer_printf(out, value ? "\\u%04x" : "\\x%02x", value);
    else
        add_code_point(out, value);
    return at + 6;
}

struct text json_unescape(struct text string, struct buffer *scratch)
{
    static const char letters[] = "bfnrt";
    const char *end = string.at + string.bytes;

    if (!memchr(string.at, '\\', string.bytes))
        return string;
    scratch->count = 0;
    for (const char *at = string.at; at < end;) {
        if (*at != '\\' || end - at < 2) {
            buffer_add_byte(scratch, *at++);
        } else if (at[1] == 'u' && end - at >= 6) {
            at = unescape_unicode(at, end, scratch);
        } else {
            const char *letter = strchr(letters, at[1]);

            buffer_add_byte(scratch, *(letter ? &"\b\f\n\r\t"[letter - letters] : at + 1));
            at += 2;
        }
    }
    return buffer_text(scratch);
}
