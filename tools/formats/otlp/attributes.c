/* Turns stored JSON into AnyValue, within bounds that keep a span fit to send and to decode. */
#include "tools/formats/otlp/attributes.h"

#include <math.h>

#include "storage/json.h"
#include "storage/json_scan.h"
#include "tools/formats/otlp/fields.h"
#include "tools/formats/protobuf.h"

enum {
    /* A level takes three messages, and decoders commonly stop at a hundred. */
    DEPTH_MAX = 16,
    MEMBERS_MAX = 1024,
    JSON_MAX_BYTES = 128 << 10,
};

struct nesting {
    size_t attribute, value;
};

static struct nesting begin_attribute(struct buffer *out, uint32_t field, struct text key)
{
    size_t attribute = protobuf_begin(out, field);

    protobuf_add_bytes(out, ATTRIBUTE_KEY, key);
    return (struct nesting){attribute, protobuf_begin(out, ATTRIBUTE_VALUE)};
}

static void end_attribute(struct buffer *out, struct nesting nesting)
{
    protobuf_end(out, nesting.value);
    protobuf_end(out, nesting.attribute);
}

void attribute_add_text(struct buffer *out, uint32_t field, struct text key, struct text value)
{
    struct nesting nesting;

    if (!value.at)
        return;
    nesting = begin_attribute(out, field, key);
    protobuf_add_bytes(out, VALUE_STRING, value);
    end_attribute(out, nesting);
}

void attribute_add_integer(struct buffer *out, uint32_t field, struct text key, int64_t value)
{
    struct nesting nesting = begin_attribute(out, field, key);

    protobuf_add_varint(out, VALUE_INT, (uint64_t)value);
    end_attribute(out, nesting);
}

void attribute_add_true(struct buffer *out, uint32_t field, struct text key)
{
    struct nesting nesting = begin_attribute(out, field, key);

    protobuf_add_varint(out, VALUE_BOOL, true);
    end_attribute(out, nesting);
}

/* An integer too large for 64 bits keeps its digits, as text. */
static void add_number(struct buffer *out, struct text json)
{
    int64_t integer;
    double number;

    if (text_to_integer(json, &integer)) {
        protobuf_add_varint(out, VALUE_INT, (uint64_t)integer);
        return;
    }
    number = json_as_number(json);
    if (!isnan(number) && (memchr(json.at, '.', json.bytes) || memchr(json.at, 'e', json.bytes) ||
                           memchr(json.at, 'E', json.bytes)))
        protobuf_add_double(out, VALUE_DOUBLE, number);
    else
        protobuf_add_bytes(out, VALUE_STRING, json);
}

/* A plain null is a value with nothing set. */
static void add_null(struct buffer *out, struct text json)
{
    if (text_equals(json, TEXT(JSON_NAN)))
        protobuf_add_double(out, VALUE_DOUBLE, NAN);
    else if (text_equals(json, TEXT(JSON_INFINITY)))
        protobuf_add_double(out, VALUE_DOUBLE, INFINITY);
    else if (text_equals(json, TEXT(JSON_MINUS_INFINITY)))
        protobuf_add_double(out, VALUE_DOUBLE, -INFINITY);
}

static bool has_same_key(struct attribute_writer *writer, const struct attribute_member *a,
                         const struct attribute_member *b)
{
    if (!a->has_escapes && !b->has_escapes)
        return text_equals(a->key, b->key);
    return text_equals(json_unescape(a->key, &writer->scratch),
                       json_unescape(b->key, &writer->other_key));
}

/* Keys must be unique, so a later one replaces an earlier. False if there is no room for it. */
static bool put_member(struct attribute_writer *writer, size_t first,
                       struct attribute_member member)
{
    size_t i = first;

    member.has_escapes = memchr(member.key.at, '\\', member.key.bytes);
    while (i < writer->members.count && !has_same_key(writer, &writer->members.at[i], &member))
        i++;
    if (i - first == MEMBERS_MAX)
        return false;
    array_extend(&writer->members, i + 1);
    writer->members.at[i] = member;
    return true;
}

/* Returns how many found no room. */
static uint32_t gather_members(struct attribute_writer *writer, size_t first, struct text object)
{
    struct attribute_member member;
    uint32_t dropped = 0;

    while (json_next_member(&object, &member.key, &member.value))
        dropped += !put_member(writer, first, member);
    return dropped;
}

static void add_value(struct attribute_writer *writer, struct text json, int depth);

static void add_array(struct attribute_writer *writer, struct text json, int depth)
{
    struct json_scanner scanner = json_scanner_of(json);
    size_t array = protobuf_begin(writer->out, VALUE_ARRAY);
    struct text element;

    while ((json_take(&scanner, '[') || json_take(&scanner, ',')) && json_peek(&scanner) != ']' &&
           json_scan_value(&scanner, &element, NULL)) {
        size_t value = protobuf_begin(writer->out, LIST_VALUES);

        /* The spaces after a null say what it stands for. */
        json_peek(&scanner);
        element.bytes = (size_t)(scanner.at - element.at);
        add_value(writer, element, depth + 1);
        protobuf_end(writer->out, value);
    }
    protobuf_end(writer->out, array);
}

static void add_object(struct attribute_writer *writer, struct text json, int depth)
{
    size_t first = writer->members.count;

    if (gather_members(writer, first, json)) {
        protobuf_add_bytes(writer->out, VALUE_STRING, json);
    } else {
        size_t list = protobuf_begin(writer->out, VALUE_KVLIST);

        for (size_t i = first; i < writer->members.count; i++) {
            struct attribute_member member = writer->members.at[i];
            struct nesting nesting = begin_attribute(writer->out, LIST_VALUES,
                                                     json_unescape(member.key, &writer->scratch));

            add_value(writer, member.value, depth + 1);
            end_attribute(writer->out, nesting);
        }
        protobuf_end(writer->out, list);
    }
    writer->members.count = first;
}

static void add_value(struct attribute_writer *writer, struct text json, int depth)
{
    int first = json.bytes ? json.at[0] : 'n';

    if (first == '"' || ((first == '[' || first == '{') && depth == DEPTH_MAX))
        protobuf_add_bytes(writer->out, VALUE_STRING, json_as_text(json, &writer->scratch));
    else if (first == '[')
        add_array(writer, json, depth);
    else if (first == '{')
        add_object(writer, json, depth);
    else if (first == 't' || first == 'f')
        protobuf_add_varint(writer->out, VALUE_BOOL, first == 't');
    else if (first == 'n')
        add_null(writer->out, json);
    else
        add_number(writer->out, json);
}

static bool is_reserved(struct text key)
{
    return (key.bytes >= 9 && memcmp(key.at, "hoptrace.", 9) == 0) || !key.bytes ||
           text_equals(key, TEXT("thread.id"));
}

static void add_member(struct attribute_writer *writer, struct attribute_fields fields,
                       struct attribute_member member)
{
    struct buffer *out = writer->out;
    struct text key = json_unescape(member.key, &writer->scratch);
    struct nesting nesting = {protobuf_begin(out, fields.list), 0};
    size_t start = protobuf_begin(out, ATTRIBUTE_KEY);

    buffer_add(out, !fields.prefix.bytes && is_reserved(key) ? TEXT("hoptrace.metadata.")
                                                             : fields.prefix);
    buffer_add(out, key);
    protobuf_end(out, start);
    nesting.value = protobuf_begin(out, ATTRIBUTE_VALUE);
    add_value(writer, member.value, 0);
    end_attribute(out, nesting);
}

/* An imported line's metadata need not be an object. */
static uint32_t gather(struct attribute_writer *writer, struct text json)
{
    if (json.bytes && json.at[0] != '{' && !text_equals(json, TEXT("null")))
        return !put_member(writer, 0, (struct attribute_member){TEXT("metadata"), .value = json});
    return gather_members(writer, 0, json);
}

void attributes_add_json(struct attribute_writer *writer, struct attribute_fields fields,
                         struct text older, struct text newer)
{
    size_t room = JSON_MAX_BYTES;
    uint32_t dropped;

    writer->members.count = 0;
    dropped = gather(writer, older);
    dropped += gather(writer, newer);
    for (size_t i = 0; i < writer->members.count; i++) {
        struct attribute_member member = writer->members.at[i];

        if (member.key.bytes + member.value.bytes > room) {
            dropped++;
            continue;
        }
        room -= member.key.bytes + member.value.bytes;
        add_member(writer, fields, member);
    }
    if (dropped)
        protobuf_add_varint(writer->out, fields.dropped, dropped);
}

void attribute_writer_free(struct attribute_writer *writer)
{
    array_free(&writer->members);
    buffer_free(&writer->scratch);
    buffer_free(&writer->other_key);
}
