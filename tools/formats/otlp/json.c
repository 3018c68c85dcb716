/* Transcribes the binary encoding by a table of its fields, so that there is one encoder. */
#include "tools/formats/otlp/json.h"

#include <math.h>

#include "storage/json.h"
#include "tools/formats/otlp/fields.h"
#include "tools/formats/protobuf.h"

enum type {
    EXPORT,
    RESOURCE_SPANS,
    RESOURCE,
    SCOPE_SPANS,
    SCOPE,
    SPAN,
    EVENT,
    LINK,
    STATUS,
    ATTRIBUTE,
    VALUE,
    VALUES,
    ATTRIBUTES,
    MESSAGE_TYPES,

    STRING,
    HEX,
    BOOLEAN,
    SHORT,
    LONG, /* in quotes, since JSON's readers round them */
    DOUBLE,
};

struct field {
    struct text key;
    enum type type;
    bool repeats; /* and all of them are written together */
};

#define ONE(name, type) {{"\"" name "\":", sizeof(name) + 2}, type, false}
#define MANY(name, type) {{"\"" name "\":[", sizeof(name) + 3}, type, true}

static const struct field fields[MESSAGE_TYPES][SPAN_FLAGS + 1] = {
    [EXPORT][EXPORT_RESOURCE_SPANS] = MANY("resourceSpans", RESOURCE_SPANS),
    [RESOURCE_SPANS][RESOURCE_SPANS_RESOURCE] = ONE("resource", RESOURCE),
    [RESOURCE_SPANS][RESOURCE_SPANS_SCOPE_SPANS] = MANY("scopeSpans", SCOPE_SPANS),
    [RESOURCE][RESOURCE_ATTRIBUTES] = MANY("attributes", ATTRIBUTE),
    [RESOURCE][RESOURCE_DROPPED_ATTRIBUTES] = ONE("droppedAttributesCount", SHORT),
    [SCOPE_SPANS][SCOPE_SPANS_SCOPE] = ONE("scope", SCOPE),
    [SCOPE_SPANS][SCOPE_SPANS_SPANS] = MANY("spans", SPAN),
    [SCOPE][SCOPE_NAME] = ONE("name", STRING),
    [SCOPE][SCOPE_VERSION] = ONE("version", STRING),
    [SPAN][SPAN_TRACE_ID] = ONE("traceId", HEX),
    [SPAN][SPAN_SPAN_ID] = ONE("spanId", HEX),
    [SPAN][SPAN_TRACE_STATE] = ONE("traceState", STRING),
    [SPAN][SPAN_PARENT_SPAN_ID] = ONE("parentSpanId", HEX),
    [SPAN][SPAN_NAME] = ONE("name", STRING),
    [SPAN][SPAN_KIND] = ONE("kind", SHORT),
    [SPAN][SPAN_START_TIME] = ONE("startTimeUnixNano", LONG),
    [SPAN][SPAN_END_TIME] = ONE("endTimeUnixNano", LONG),
    [SPAN][SPAN_ATTRIBUTES] = MANY("attributes", ATTRIBUTE),
    [SPAN][SPAN_DROPPED_ATTRIBUTES] = ONE("droppedAttributesCount", SHORT),
    [SPAN][SPAN_EVENTS] = MANY("events", EVENT),
    [SPAN][SPAN_LINKS] = MANY("links", LINK),
    [SPAN][SPAN_STATUS] = ONE("status", STATUS),
    [SPAN][SPAN_FLAGS] = ONE("flags", SHORT),
    [EVENT][EVENT_TIME] = ONE("timeUnixNano", LONG),
    [EVENT][EVENT_NAME] = ONE("name", STRING),
    [EVENT][EVENT_ATTRIBUTES] = MANY("attributes", ATTRIBUTE),
    [EVENT][EVENT_DROPPED_ATTRIBUTES] = ONE("droppedAttributesCount", SHORT),
    [LINK][LINK_TRACE_ID] = ONE("traceId", HEX),
    [LINK][LINK_SPAN_ID] = ONE("spanId", HEX),
    [LINK][LINK_ATTRIBUTES] = MANY("attributes", ATTRIBUTE),
    [STATUS][STATUS_MESSAGE] = ONE("message", STRING),
    [STATUS][STATUS_CODE] = ONE("code", SHORT),
    [ATTRIBUTE][ATTRIBUTE_KEY] = ONE("key", STRING),
    [ATTRIBUTE][ATTRIBUTE_VALUE] = ONE("value", VALUE),
    [VALUE][VALUE_STRING] = ONE("stringValue", STRING),
    [VALUE][VALUE_BOOL] = ONE("boolValue", BOOLEAN),
    [VALUE][VALUE_INT] = ONE("intValue", LONG),
    [VALUE][VALUE_DOUBLE] = ONE("doubleValue", DOUBLE),
    [VALUE][VALUE_ARRAY] = ONE("arrayValue", VALUES),
    [VALUE][VALUE_KVLIST] = ONE("kvlistValue", ATTRIBUTES),
    [VALUES][LIST_VALUES] = MANY("values", VALUE),
    [ATTRIBUTES][LIST_VALUES] = MANY("values", ATTRIBUTE),
};

static void add_hex(struct buffer *out, struct text bytes)
{
    char *at = buffer_room(out, 2 * bytes.bytes + 2);

    *at++ = '"';
    for (size_t i = 0; i < bytes.bytes; i++) {
        *at++ = "0123456789abcdef"[(unsigned char)bytes.at[i] >> 4];
        *at++ = "0123456789abcdef"[bytes.at[i] & 15];
    }
    *at = '"';
    out->count += 2 * bytes.bytes + 2;
}

static void add_double(struct buffer *out, uint64_t bits)
{
    double value;

    memcpy(&value, &bits, sizeof(value));
    if (isfinite(value))
        json_add_double(out, value);
    else
        json_add_string(out, text_of(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity"));
}

static void add_scalar(struct buffer *out, enum type type, const struct protobuf_field *field)
{
    if (type == STRING) {
        json_add_string(out, field->bytes);
    } else if (type == HEX) {
        add_hex(out, field->bytes);
    } else if (type == BOOLEAN) {
        buffer_add(out, field->value ? TEXT("true") : TEXT("false"));
    } else if (type == DOUBLE) {
        add_double(out, field->value);
    } else if (type == SHORT) {
        buffer_add_integer(out, (int64_t)field->value);
    } else {
        buffer_add_byte(out, '"');
        buffer_add_integer(out, (int64_t)field->value);
        buffer_add_byte(out, '"');
    }
}

static void add_message(struct buffer *out, enum type type, struct text rest)
{
    const struct field *known = fields[type];
    uint32_t last = 0;
    struct protobuf_field found;

    buffer_add_byte(out, '{');
    while (rest.bytes && protobuf_next(&rest, &found)) {
        const struct field *field = &known[found.number];

        if (last != found.number && known[last].repeats)
            buffer_add_byte(out, ']');
        if (last)
            buffer_add_byte(out, ',');
        if (last != found.number)
            buffer_add(out, field->key);
        if (field->type < MESSAGE_TYPES)
            add_message(out, field->type, found.bytes);
        else
            add_scalar(out, field->type, &found);
        last = found.number;
    }
    if (known[last].repeats)
        buffer_add_byte(out, ']');
    buffer_add_byte(out, '}');
}

void otlp_add_json(struct buffer *out, struct text message)
{
    add_message(out, EXPORT, message);
}
