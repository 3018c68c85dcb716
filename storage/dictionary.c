/* An open-addressing hash table that only grows or empties. */
#include "storage/dictionary.h"

#include "proto/hash.h"

static uint32_t *find_bucket(const struct dictionary *dictionary, uint64_t tag, struct text text,
                             uint32_t hash)
{
    size_t mask = dictionary->bucket_count - 1;

    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        uint32_t number = dictionary->buckets[i];
        const struct dictionary_entry *entry = number ? &dictionary->entries.at[number - 1] : NULL;

        if (!entry || (entry->hash == hash && entry->tag == tag &&
                       text_equals(dictionary_text(dictionary, number), text)))
            return &dictionary->buckets[i];
    }
}

static uint32_t hash_of(uint64_t tag, struct text text)
{
    return (uint32_t)ht_hash(ht_hash_mix(0, tag), text.at, text.bytes);
}

static void grow(struct dictionary *dictionary)
{
    size_t count = dictionary->bucket_count ? 2 * dictionary->bucket_count : 64;

    free(dictionary->buckets);
    dictionary->buckets = allocate_zeroed(count * sizeof(*dictionary->buckets));
    dictionary->bucket_count = count;
    for (size_t entry = 0; entry < dictionary->entries.count; entry++) {
        size_t i = dictionary->entries.at[entry].hash & (count - 1);

        while (dictionary->buckets[i])
            i = (i + 1) & (count - 1);
        dictionary->buckets[i] = (uint32_t)entry + 1;
    }
}

uint32_t dictionary_find(const struct dictionary *dictionary, uint64_t tag, struct text text)
{
    return dictionary->buckets ? *find_bucket(dictionary, tag, text, hash_of(tag, text)) : 0;
}

uint32_t dictionary_add(struct dictionary *dictionary, uint64_t tag, struct text text)
{
    uint32_t hash = hash_of(tag, text);
    uint32_t *bucket;

    if (2 * dictionary->entries.count >= dictionary->bucket_count)
        grow(dictionary);
    bucket = find_bucket(dictionary, tag, text, hash);
    if (!*bucket) {
        *array_push(&dictionary->entries) =
            (struct dictionary_entry){.offset = dictionary->texts.count,
                                      .tag = tag,
                                      .bytes = (uint32_t)text.bytes,
                                      .hash = hash};
        buffer_add(&dictionary->texts, text);
        buffer_add_byte(&dictionary->texts, '\0');
        *bucket = (uint32_t)dictionary->entries.count;
    }
    return *bucket;
}

void dictionary_clear(struct dictionary *dictionary)
{
    dictionary->entries.count = dictionary->texts.count = 0;
    if (dictionary->buckets)
        memset(dictionary->buckets, 0, dictionary->bucket_count * sizeof(*dictionary->buckets));
}

void dictionary_free(struct dictionary *dictionary)
{
    array_free(&dictionary->entries);
    buffer_free(&dictionary->texts);
    free(dictionary->buckets);
    *dictionary = (struct dictionary){0};
}
