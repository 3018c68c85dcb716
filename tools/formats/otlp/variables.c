/* Reads lists in the form of W3C Baggage, without its properties. */
#include "tools/formats/otlp/variables.h"

#include <ctype.h>
#include <errno.h>

#include "storage/failure.h"
#include "tools/formats/otlp/attributes.h"
#include "tools/formats/otlp/fields.h"

static void decode(struct text text, struct buffer *out)
{
    out->count = 0;
    for (size_t i = 0; i < text.bytes; i++) {
        const char *at = text.at + i;
        bool is_escape = *at == '%' && i + 2 < text.bytes && isxdigit((unsigned char)at[1]) &&
                         isxdigit((unsigned char)at[2]);

        if (is_escape) {
            buffer_add_byte(out, (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16));
            i += 2;
        } else {
            buffer_add_byte(out, *at);
        }
    }
}

int variable_next_pair(struct text *rest, struct text *key, struct buffer *value)
{
    while (rest->bytes) {
        const char *comma = memchr(rest->at, ',', rest->bytes);
        const char *end = rest->at + rest->bytes;
        struct text pair = text_trimmed(rest->at, comma ? comma : end);
        const char *equals = memchr(pair.at, '=', pair.bytes);

        *rest = comma ? (struct text){comma + 1, (size_t)(end - comma - 1)} : NO_TEXT;
        if (!pair.bytes)
            continue;
        if (!equals || equals == pair.at)
            return -EINVAL;
        *key = text_trimmed(pair.at, equals);
        decode(text_trimmed(equals + 1, pair.at + pair.bytes), value);
        return 1;
    }
    return 0;
}

static void give(struct given_resource *given, struct text key, struct text value)
{
    CLEANUP(buffer_free) struct buffer key_scratch = {0};
    CLEANUP(buffer_free) struct buffer value_scratch = {0};

    if (dictionary_find(&given->keys, 0, key))
        return;
    dictionary_add(&given->keys, 0, key);
    attribute_add_text(&given->attributes, RESOURCE_ATTRIBUTES, text_sanitize(key, &key_scratch),
                       text_sanitize(value, &value_scratch));
}

int given_resource_read(struct given_resource *given)
{
    CLEANUP(buffer_free) struct buffer value = {0};
    struct text service = text_of(getenv("OTEL_SERVICE_NAME"));
    struct text rest = text_of(getenv("OTEL_RESOURCE_ATTRIBUTES"));
    struct text key;
    int result;

    if (service.bytes)
        give(given, TEXT("service.name"), service);
    while ((result = variable_next_pair(&rest, &key, &value)) > 0)
        give(given, key, buffer_text(&value));
    return result ? fail(EINVAL, "OTEL_RESOURCE_ATTRIBUTES: write it as key=value,key=value") : 0;
}

void given_resource_free(struct given_resource *given)
{
    dictionary_free(&given->keys);
    buffer_free(&given->attributes);
}
