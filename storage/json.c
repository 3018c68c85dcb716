/* Writes and walks stored JSON. */
#include "storage/json.h"

#include <math.h>
#include <stdio.h>

#include "storage/json_scan.h"

static void add_escape(struct buffer *out, unsigned char byte)
{
    static const char plain[] = "\"\\\n\r\t";
    const char *found = byte ? strchr(plain, byte) : NULL;

    if (found)
        buffer_add(out, (struct text){(char[]){'\\', "\"\\nrt"[found - plain]}, 2});
    else
        buffer_printf(out, byte < 0x80 ? "\\u%04x" : "\\\\x%02x", byte);
}

void json_add_string(struct buffer *out, struct text text)
{
    size_t start = 0;

    buffer_add_byte(out, '"');
    for (size_t i = 0; i < text.bytes;) {
        unsigned char byte = (unsigned char)text.at[i];
        uint32_t code_point;
        size_t bytes = byte >= ' ' && byte != '"' && byte != '\\' && byte != 0x7f;

        if (byte >= 0x80)
            bytes = text_character((struct text){text.at + i, text.bytes - i}, &code_point);
        if (!bytes) {
            buffer_add(out, (struct text){text.at + start, i - start});
            add_escape(out, byte);
            start = i + 1;
        }
        i += bytes ? bytes : 1;
    }
    if (start < text.bytes)
        buffer_add(out, (struct text){text.at + start, text.bytes - start});
    buffer_add_byte(out, '"');
}

void json_add_double(struct buffer *out, double value)
{
    char digits[32];

    if (!isfinite(value)) {
        buffer_add(out, text_of(isnan(value) ? JSON_NAN
                                : value > 0  ? JSON_INFINITY
                                             : JSON_MINUS_INFINITY));
        return;
    }
    /* The fewest of 15 to 17 digits that read back as the same number. */
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof(digits), "%.*g", precision, value);
        if (precision == 17 || strtod(digits, NULL) == value)
            break;
    }
    buffer_add(out, text_of(digits));
    if (!strpbrk(digits, ".e"))
        buffer_add(out, TEXT(".0"));
}

void json_add_key(struct buffer *out, struct text key)
{
    if (out->count && out->at[out->count - 1] != '{')
        buffer_add_byte(out, ',');
    json_add_string(out, key);
    buffer_add_byte(out, ':');
}

/* `at` is on the opening quote. */
static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at < end ? at + 1 : end;
}

void json_add_for_python(struct buffer *out, struct text stored)
{
    static const char *const words[] = {"null", "NaN", "Infinity", "-Infinity"};
    const char *end = stored.at + stored.bytes;
    const char *start = stored.at;

    for (const char *at = start; at < end;) {
        size_t spaces = 0;

        if (*at != 'n' || end - at < 4) {
            at = *at == '"' ? skip_string(at, end) : at + 1;
            continue;
        }
        while (at + 4 + spaces < end && at[4 + spaces] == ' ' && spaces < 3)
            spaces++;
        buffer_add(out, (struct text){start, (size_t)(at - start)});
        buffer_add(out, text_of(words[spaces]));
        start = at += 4 + spaces;
    }
    buffer_add(out, (struct text){start, (size_t)(end - start)});
}

bool json_next_member(struct text *rest, struct text *key, struct text *value)
{
    const char *end;
    const char *at;
    int depth = 0;

    if (rest->bytes < 5 || (rest->at[0] != '{' && rest->at[0] != ',') || rest->at[1] != '"')
        return false;
    end = rest->at + rest->bytes;
    at = skip_string(rest->at + 1, end);
    if (at == end)
        return false;
    *key = (struct text){rest->at + 2, (size_t)(at - rest->at) - 3};
    value->at = ++at;
    while (at < end && (depth > 0 || (*at != ',' && *at != '}'))) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    value->bytes = (size_t)(at - value->at);
    *rest = (struct text){at, (size_t)(end - at)};
    return true;
}

struct text json_member(struct text object, struct text key)
{
    struct text found = NO_TEXT;
    struct text name;
    struct text value;

    while (json_next_member(&object, &name, &value)) {
        if (text_equals(name, key))
            found = value;
    }
    return found;
}

struct text json_as_text(struct text value, struct buffer *scratch)
{
    if (value.bytes >= 2 && value.at[0] == '"')
        return json_unescape((struct text){value.at + 1, value.bytes - 2}, scratch);
    return value.bytes >= 4 && value.at[0] == 'n' ? NO_TEXT : value;
}

static void add_members(struct buffer *out, struct text object, struct text overridden_by)
{
    struct text key;
    struct text value;

    while (json_next_member(&object, &key, &value)) {
        if (json_member(overridden_by, key).at)
            continue;
        if (out->at[out->count - 1] != '{')
            buffer_add_byte(out, ',');
        buffer_add(out, (struct text){key.at - 1, key.bytes + 3 + value.bytes});
    }
}

void json_add_merged(struct buffer *out, struct text older, struct text newer)
{
    buffer_add_byte(out, '{');
    add_members(out, older, newer);
    add_members(out, newer, NO_TEXT);
    buffer_add_byte(out, '}');
}

double json_as_number(struct text value)
{
    char digits[64] = "";
    double number;

    if (value.bytes >= sizeof(digits) || !value.bytes || !json_is_number(value))
        return NAN;
    number = strtod(memcpy(digits, value.at, value.bytes), NULL);
    return isfinite(number) ? number : NAN;
}
