/* Writes attributes, with the types that their values have in JSON. */
#pragma once

#include "storage/text.h"

struct attribute_member {
    struct text key; /* with its escapes */
    struct text value;
    bool has_escapes;
};

/* All zeros but for `out` is ready. */
struct attribute_writer {
    struct buffer *out;
    ARRAY(struct attribute_member) members;
    struct buffer scratch, other_key;
};

/* Which of a message's fields take them, and count those that are left out. */
struct attribute_fields {
    uint32_t list;
    uint32_t dropped;
    struct text prefix; /* for each key */
};

/* Absent text adds nothing. */
void attribute_add_text(struct buffer *out, uint32_t field, struct text key, struct text value);
void attribute_add_integer(struct buffer *out, uint32_t field, struct text key, int64_t value);
void attribute_add_true(struct buffer *out, uint32_t field, struct text key);

/* One for each member of two pieces of stored JSON; `newer` wins, and either may be absent. */
void attributes_add_json(struct attribute_writer *writer, struct attribute_fields fields,
                         struct text older, struct text newer);
void attribute_writer_free(struct attribute_writer *writer);
