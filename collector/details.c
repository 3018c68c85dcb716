/* Writes attributes and MessagePack as stored JSON. */
#include "collector/details.h"

#include <errno.h>
#include <inttypes.h>

#include "storage/json.h"
#include "storage/json_scan.h"

void details_init(struct details *details)
{
    *details = (struct details){0};
    msgpack_zone_init(&details->zone, MSGPACK_ZONE_CHUNK_SIZE);
}

void details_free(struct details *details)
{
    buffer_free(&details->json);
    buffer_free(&details->members);
    buffer_free(&details->scratch);
    msgpack_zone_destroy(&details->zone);
}

static void add_object(struct buffer *out, const msgpack_object *object);

/* JSON's keys are strings, so any other key is spelled out, as Python's json module does. */
static struct text key_text(const msgpack_object *key, struct buffer *scratch)
{
    if (key->type == MSGPACK_OBJECT_STR)
        return (struct text){key->via.str.ptr, key->via.str.size};
    /* Spelling out containers within keys would double their escapes at every level. */
    if (key->type == MSGPACK_OBJECT_ARRAY || key->type == MSGPACK_OBJECT_MAP)
        return TEXT("(container)");
    add_object(scratch, key);
    return buffer_text(scratch);
}

static bool is_set_by_hop(const struct hop_event *hop, struct text key)
{
    return hop && (text_equals(key, text_of(hop->peer_key)) ||
                   (hop->is_chunk && text_equals(key, TEXT("chunk_id"))));
}

static void add_members(struct buffer *out, const msgpack_object_map *map,
                        const struct hop_event *hop)
{
    for (uint32_t i = 0; i < map->size; i++) {
        CLEANUP(buffer_free) struct buffer scratch = {0};
        struct text key = key_text(&map->ptr[i].key, &scratch);

        if (is_set_by_hop(hop, key))
            continue;
        json_add_key(out, key);
        add_object(out, &map->ptr[i].val);
    }
}

static void add_extension(struct buffer *out, const msgpack_object_ext *extension)
{
    struct text data = {extension->ptr, extension->size};

    if (extension->type == HT_MSGPACK_BIG_INTEGER && json_is_number(data))
        buffer_add(out, data);
    else
        buffer_printf(out, "\"<MessagePack extension %d, %zu bytes>\"", extension->type,
                      data.bytes);
}

static void add_object(struct buffer *out, const msgpack_object *object)
{
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        buffer_add(out, TEXT("null"));
        break;
    case MSGPACK_OBJECT_BOOLEAN:
        buffer_add(out, object->via.boolean ? TEXT("true") : TEXT("false"));
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 > INT64_MAX)
            buffer_printf(out, "%" PRIu64, object->via.u64);
        else
            buffer_add_integer(out, object->via.i64);
        break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        json_add_double(out, object->via.f64);
        break;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        json_add_string(out, (struct text){object->via.str.ptr, object->via.str.size});
        break;
    case MSGPACK_OBJECT_ARRAY:
        buffer_add_byte(out, '[');
        for (uint32_t i = 0; i < object->via.array.size; i++) {
            buffer_add(out, i ? TEXT(",") : TEXT(""));
            add_object(out, &object->via.array.ptr[i]);
        }
        buffer_add_byte(out, ']');
        break;
    case MSGPACK_OBJECT_MAP:
        buffer_add_byte(out, '{');
        add_members(out, &object->via.map, NULL);
        buffer_add_byte(out, '}');
        break;
    case MSGPACK_OBJECT_EXT:
        add_extension(out, &object->via.ext);
        break;
    }
}

static void add_msgpack(struct details *details, struct text packed)
{
    msgpack_object object;
    size_t offset = 0;

    if (msgpack_unpack(packed.at, packed.bytes, &offset, &details->zone, &object) !=
        MSGPACK_UNPACK_SUCCESS) {
        json_add_key(&details->json, TEXT("__invalid__"));
        json_add_string(&details->json, packed);
    } else if (object.type == MSGPACK_OBJECT_MAP) {
        add_members(&details->json, &object.via.map, details->hop);
    } else {
        json_add_key(&details->json, TEXT("value"));
        add_object(&details->json, &object);
    }
    msgpack_zone_clear(&details->zone);
}

static void add_text_or_null(struct buffer *out, struct text text)
{
    if (text.at)
        json_add_string(out, text);
    else
        buffer_add(out, TEXT("null"));
}

static bool add_attribute(struct details *details, const struct name_table *names,
                          enum ht_detail_type type, struct text key, struct text value)
{
    union {
        int64_t integer;
        double real;
        uint16_t symbol;
    } number = {0};

    if (is_set_by_hop(details->hop, key))
        return true;
    if (type != HT_DETAIL_TEXT)
        memcpy(&number, value.at, value.bytes);
    if (type == HT_DETAIL_SYMBOL && !name_table_find(names, number.symbol, &value))
        return false;
    json_add_key(&details->json, key);
    if (type == HT_DETAIL_INT)
        buffer_add_integer(&details->json, number.integer);
    else if (type == HT_DETAIL_DOUBLE)
        json_add_double(&details->json, number.real);
    else
        add_text_or_null(&details->json, value);
    return true;
}

static void start_metadata(struct details *details, const struct ht_decoded *record,
                           struct text peer)
{
    details->json.count = details->members.count = 0;
    buffer_add_byte(&details->json, '{');
    if (!details->hop)
        return;
    json_add_key(&details->json, text_of(details->hop->peer_key));
    add_text_or_null(&details->json, peer);
    if (details->hop->is_chunk) {
        buffer_add(&details->json, TEXT(",\"chunk_id\":"));
        buffer_add_integer(&details->json, record->words[0]);
    }
}

int details_decode(struct details *details, const struct name_table *names,
                   const struct ht_decoded *record, const struct hop_event *hop, struct text peer,
                   struct entry *entry)
{
    struct ht_reader reader = record->details;
    struct ht_detail detail;
    struct text value;
    struct text key;
    int result;

    details->hop = hop;
    start_metadata(details, record, peer);
    while ((result = ht_detail_next(&reader, &detail, &value.at)) > 0) {
        value.bytes = detail.bytes;
        if (!name_table_find(names, detail.key, &key))
            return -ENOENT;
        if (detail.type == HT_DETAIL_DEVICE) {
            entry->device = key;
        } else if (detail.type == HT_DETAIL_MEMBER) {
            buffer_add(&details->members, text_sanitize(value, &details->scratch));
            buffer_add_byte(&details->members, '\0');
        } else if (detail.type == HT_DETAIL_MSGPACK) {
            add_msgpack(details, value);
        } else if (!add_attribute(details, names, detail.type, key, value)) {
            return -ENOENT;
        }
    }
    if (record->header.flags & HT_RECORD_CUT) {
        json_add_key(&details->json, TEXT("__truncated__"));
        buffer_add(&details->json, TEXT("true"));
    }
    buffer_add_byte(&details->json, '}');
    entry->metadata = buffer_text(&details->json);
    entry->members = buffer_text(&details->members);
    return result;
}
