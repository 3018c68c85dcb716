/* Decodes records and name logs, trusting nothing: a worker may have overwritten them. */
#include "proto/record.h"

#include <errno.h>

#include "proto/limits.h"

static size_t remaining(const struct ht_reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

int ht_record_next(struct ht_reader *reader, struct ht_decoded *record)
{
    struct ht_record *header = &record->header;
    const unsigned char *at = reader->at;
    size_t words;

    if (remaining(reader) < sizeof(*header))
        return remaining(reader) ? -EBADMSG : 0;
    memcpy(header, at, sizeof(*header));
    if (header->type == 0 || header->type >= HT_RECORD_TYPES || header->flags & ~HT_RECORD_FLAGS ||
        header->request_bytes > HT_REQUEST_ID_MAX_BYTES)
        return -EBADMSG;
    words = ht_record_words(header->type);
    if (header->bytes < sizeof(*header) + 8 * words + header->request_bytes ||
        ht_record_padded(header->bytes) > remaining(reader))
        return -EBADMSG;
    for (size_t i = 0; i < words; i++)
        memcpy(&record->words[i], at + sizeof(*header) + 8 * i, 8);
    record->request_id = (const char *)at + sizeof(*header) + 8 * words;
    record->details.at = (const unsigned char *)record->request_id + header->request_bytes;
    record->details.end = at + header->bytes;
    reader->at += ht_record_padded(header->bytes);
    return 1;
}

int ht_detail_next(struct ht_reader *reader, struct ht_detail *detail, const char **value)
{
    static const uint8_t fixed_bytes[HT_DETAIL_TYPES] = {
        [HT_DETAIL_INT] = 8, [HT_DETAIL_DOUBLE] = 8, [HT_DETAIL_SYMBOL] = 2};

    if (remaining(reader) < sizeof(*detail))
        return remaining(reader) ? -EBADMSG : 0;
    memcpy(detail, reader->at, sizeof(*detail));
    if (detail->type == 0 || detail->type >= HT_DETAIL_TYPES ||
        sizeof(*detail) + detail->bytes > remaining(reader) ||
        (fixed_bytes[detail->type] && detail->bytes != fixed_bytes[detail->type]))
        return -EBADMSG;
    *value = (const char *)reader->at + sizeof(*detail);
    reader->at += sizeof(*detail) + detail->bytes;
    return 1;
}

int ht_log_next(struct ht_reader *reader, struct ht_log_entry *entry, const char **text)
{
    if (remaining(reader) < sizeof(*entry))
        return remaining(reader) ? -EBADMSG : 0;
    memcpy(entry, reader->at, sizeof(*entry));
    if (entry->type == 0 || entry->type > HT_LOG_RANK ||
        sizeof(*entry) + entry->bytes > remaining(reader))
        return -EBADMSG;
    *text = (const char *)reader->at + sizeof(*entry);
    reader->at += sizeof(*entry) + entry->bytes;
    return 1;
}
