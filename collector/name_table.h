/* What a worker's name log says: its names, labels and command. */
#pragma once

#include "proto/record.h"
#include "storage/text.h"

struct name_table {
    struct buffer texts;
    ARRAY(struct slice) names;
    uint64_t log_bytes;
    struct buffer command;
    struct buffer labels; /* a JSON object, or empty */
    struct buffer rank;   /* the same, with just the rank from the environment */
};

/* Takes the part of the log that starts at `offset`. False if it is damaged or leaves a gap. */
bool name_table_extend(struct name_table *table, uint64_t offset, struct text log);
void name_table_add_labels(const struct name_table *table, struct buffer *out);
void name_table_free(struct name_table *table);

/* Name 0 is known, and absent. */
static inline bool name_table_find(const struct name_table *table, uint16_t id, struct text *name)
{
    if (id > table->names.count)
        return false;
    *name = id ? buffer_slice(&table->texts, table->names.at[id - 1]) : NO_TEXT;
    return true;
}
