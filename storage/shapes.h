/* Interns what rows have in common (stage, name, recurring metadata) as one shape id. */
#pragma once

#include "storage/database.h"
#include "storage/dictionary.h"
#include "storage/entry.h"
#include "storage/id_pool.h"

struct shapes {
    struct database *database;
    struct dictionary ids;      /* by all of a shape's columns */
    struct dictionary variants; /* how many shapes with metadata a stage and name have */
    ARRAY(uint8_t) marks;       /* by id */
    struct id_pool pool;
    size_t plain_count;
    size_t plain_bytes;
    size_t metadata_bytes;
    struct buffer key;
    struct buffer scratch;
};

enum shape_mark {
    SHAPE_IS_ADMISSION = 1,
    SHAPE_IS_RESPONSE = 2,
};

struct shape_choice {
    uint32_t id;      /* 0 when the trace has too many names */
    int64_t chunk_id; /* the key that hops pair by */
    bool has_metadata;
};

void shapes_load(struct shapes *shapes, struct database *database);
struct shape_choice shapes_choose(struct shapes *shapes, const struct entry *entry);
void shapes_free(struct shapes *shapes);

/* Chunk ids below this are hashes of ids that are not integers. */
#define CHUNK_HASH_LIMIT (-(INT64_C(1) << 62))
