/* Decides which metadata is worth a shape, within caps that keep the dictionary small. */
#include "storage/shapes.h"

#include <math.h>

#include "proto/limits.h"
#include "storage/hop_events.h"
#include "storage/json.h"
#include "storage/json_scan.h"
#include "storage/sql.h"

enum {
    TEMPLATE_MAX_BYTES = 512,
    /* Metadata that never recurs, such as a score, wastes this many shapes and no more. */
    VARIANTS_MAX = 256,
    TEMPLATES_MAX_BYTES = 4 << 20,
};

struct shape_columns {
    struct text stage, name, device, peer, head, tail;
};

/* Leaves stage and name at the front, and returns their length. */
static size_t build_key(struct shapes *shapes, const struct shape_columns *columns)
{
    struct buffer *key = &shapes->key;
    size_t prefix_bytes;

    key->count = 0;
    buffer_add(key, columns->stage);
    buffer_add_byte(key, '\0');
    buffer_add(key, columns->name);
    prefix_bytes = key->count;
    buffer_add_byte(key, '\0');
    buffer_add(key, columns->device);
    buffer_add_byte(key, '\0');
    buffer_add(key, columns->head);
    buffer_add_byte(key, '\0');
    buffer_add(key, columns->head.at ? columns->tail : columns->peer); /* a head implies its peer */
    return prefix_bytes;
}

static void remember(struct shapes *shapes, const struct shape_columns *columns, int64_t id)
{
    size_t prefix_bytes = build_key(shapes, columns);

    *dictionary_slot(&shapes->ids, 0, buffer_text(&shapes->key)) = id;
    if (columns->head.at) {
        ++*dictionary_slot(&shapes->variants, 0, (struct text){shapes->key.at, prefix_bytes});
        shapes->metadata_bytes += shapes->key.count;
    } else {
        shapes->plain_count++;
        shapes->plain_bytes += shapes->key.count;
    }
    array_extend(&shapes->marks, (size_t)id + 1);
    shapes->marks.at[id] = text_equals(columns->name, TEXT(ADMISSION_EVENT))  ? SHAPE_IS_ADMISSION
                           : text_equals(columns->name, TEXT(RESPONSE_EVENT)) ? SHAPE_IS_RESPONSE
                                                                              : 0;
}

void shapes_load(struct shapes *shapes, struct database *database)
{
    sqlite3_stmt *row;

    shapes_free(shapes);
    shapes->database = database;
    id_pool_load(&shapes->pool, database, SQL_SHAPE_IDS);
    row = database_query(database, SQL_READ_SHAPES, PARAMETERS(INTEGER(1), INTEGER(INT64_MAX)));
    while (database_step(database, row)) {
        remember(shapes,
                 &(struct shape_columns){column_text(row, 1), column_text(row, 2),
                                         column_text(row, 3), column_text(row, 4),
                                         column_text(row, 5), column_text(row, 6)},
                 column_integer(row, 0));
    }
}

static uint32_t insert(struct shapes *shapes, const struct shape_columns *columns)
{
    const struct hop_event *hop = columns->peer.at ? hop_event_named(columns->name) : NULL;
    uint32_t id = id_pool_take(&shapes->pool);

    database_run(shapes->database, SQL_INSERT_SHAPE,
                 PARAMETERS(STRING(columns->stage), STRING(columns->name), STRING(columns->device),
                            STRING(columns->peer), STRING(text_of(hop ? hop->kind : NULL)),
                            STRING(columns->head), STRING(columns->tail), INTEGER(id)));
    remember(shapes, columns, id);
    return id;
}

static uint32_t find(struct shapes *shapes)
{
    uint32_t number = dictionary_find(&shapes->ids, 0, buffer_text(&shapes->key));

    return number ? (uint32_t)*dictionary_value(&shapes->ids, number) : 0;
}

static bool has_room_for_variant(struct shapes *shapes, size_t prefix_bytes)
{
    uint32_t number =
        dictionary_find(&shapes->variants, 0, (struct text){shapes->key.at, prefix_bytes});

    return shapes->metadata_bytes < TEMPLATES_MAX_BYTES &&
           (!number || *dictionary_value(&shapes->variants, number) < VARIANTS_MAX);
}

static bool is_plain_integer(struct text text, int64_t *value)
{
    size_t sign = text.bytes > 0 && text.at[0] == '-';

    return text_to_integer(text, value) && *value >= CHUNK_HASH_LIMIT &&
           (text.at[sign] != '0' || text.bytes == 1);
}

/* 1, "1" and 1.0 are one chunk. The hash is FNV-1a, and is part of the trace format. */
static int64_t chunk_key(struct text value, struct buffer *scratch)
{
    struct text text = json_as_text(value, scratch);
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    int64_t integer;

    if (!text.at)
        return HT_NO_VALUE;
    if (is_plain_integer(text, &integer))
        return integer;
    if (json_is_number(value)) {
        double real = strtod(value.at, NULL); /* the object's closing brace stops it */

        if (fabs(real) < 0x1p53 && real == floor(real))
            return (int64_t)real;
    }
    for (size_t i = 0; i < text.bytes; i++)
        hash = (hash ^ (unsigned char)text.at[i]) * UINT64_C(0x100000001b3);
    return CHUNK_HASH_LIMIT - 1 - (int64_t)(hash >> 3);
}

/* Splits the metadata around its chunk id, or leaves no head if the row must keep it. */
static int64_t split_metadata(struct shapes *shapes, const struct entry *entry,
                              struct text metadata, struct shape_columns *columns)
{
    struct text chunk =
        entry->kind == ENTRY_EVENT ? json_member(metadata, TEXT("chunk_id")) : NO_TEXT;
    int64_t chunk_id = HT_NO_VALUE;

    if (chunk.at && is_plain_integer(chunk, &chunk_id)) {
        columns->head = (struct text){metadata.at, (size_t)(chunk.at - metadata.at)};
        columns->tail = (struct text){chunk.at + chunk.bytes,
                                      metadata.bytes - columns->head.bytes - chunk.bytes};
    } else if (chunk.at) {
        chunk_id = chunk_key(chunk, &shapes->scratch);
    } else {
        columns->head = metadata;
    }
    return chunk_id;
}

struct shape_choice shapes_choose(struct shapes *shapes, const struct entry *entry)
{
    struct shape_columns columns = {.stage = entry->stage, .name = entry->name};
    struct text metadata = entry->metadata.bytes ? entry->metadata : TEXT("{}");
    struct shape_choice choice = {.chunk_id = HT_NO_VALUE, .has_metadata = true};
    bool may_add = false;

    if (entry->kind == ENTRY_SPAN)
        columns.device = entry->device.bytes ? entry->device : NO_TEXT;
    else
        choice.chunk_id = split_metadata(shapes, entry, metadata, &columns);
    if (columns.head.at && metadata.bytes <= TEMPLATE_MAX_BYTES) {
        size_t prefix_bytes = build_key(shapes, &columns);

        choice.id = find(shapes);
        if (choice.id)
            return choice;
        may_add = has_room_for_variant(shapes, prefix_bytes);
    }
    /* A gauge may share an event's shape, so it gets a peer by the same rule. */
    if (entry->kind != ENTRY_SPAN)
        columns.peer = hop_event_peer(hop_event_named(entry->name), metadata, &shapes->scratch);
    if (!may_add) {
        columns.head = columns.tail = NO_TEXT;
        build_key(shapes, &columns);
        choice.id = find(shapes);
        choice.has_metadata = false;
        may_add = !choice.id && shapes->plain_count < HT_SHAPES_MAX &&
                  shapes->plain_bytes < HT_SHAPES_MAX_BYTES;
    }
    if (may_add)
        choice.id = insert(shapes, &columns);
    return choice;
}

void shapes_free(struct shapes *shapes)
{
    dictionary_free(&shapes->ids);
    dictionary_free(&shapes->variants);
    array_free(&shapes->marks);
    buffer_free(&shapes->key);
    buffer_free(&shapes->scratch);
    id_pool_free(&shapes->pool);
    *shapes = (struct shapes){0};
}
