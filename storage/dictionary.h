/* Gives each distinct (tag, text) the next small number, from 1, and a value to go with it. */
#pragma once

#include "storage/text.h"

struct dictionary_entry {
    size_t offset;
    uint64_t tag;
    int64_t value; /* the owner's; 0 at first */
    uint32_t bytes;
    uint32_t hash;
};

/* All zeros is an empty dictionary. */
struct dictionary {
    ARRAY(struct dictionary_entry) entries;
    struct buffer texts;
    uint32_t *buckets;
    size_t bucket_count;
};

/* Returns 0 if it is not there. */
uint32_t dictionary_find(const struct dictionary *dictionary, uint64_t tag, struct text text);
uint32_t dictionary_add(struct dictionary *dictionary, uint64_t tag, struct text text);
void dictionary_clear(struct dictionary *dictionary);
void dictionary_free(struct dictionary *dictionary);

/* These pointers last until the next addition. The text is NUL-terminated, and absent for 0. */
static inline int64_t *dictionary_value(const struct dictionary *dictionary, uint32_t number)
{
    return &dictionary->entries.at[number - 1].value;
}

static inline struct text dictionary_text(const struct dictionary *dictionary, uint32_t number)
{
    if (!number)
        return NO_TEXT;
    return (struct text){dictionary->texts.at + dictionary->entries.at[number - 1].offset,
                         dictionary->entries.at[number - 1].bytes};
}

/* Adds the key unless it is there, and returns its value. */
static inline int64_t *dictionary_slot(struct dictionary *dictionary, uint64_t tag,
                                       struct text text)
{
    return dictionary_value(dictionary, dictionary_add(dictionary, tag, text));
}
