/* Reads a name log into text that is safe to store. */
#include "collector/name_table.h"

#include "storage/json.h"
#include "storage/json_scan.h"

static void set_label(struct buffer *labels, struct text key, struct text value, bool is_literal)
{
    CLEANUP(buffer_free) struct buffer label = {0};
    CLEANUP(buffer_free) struct buffer old = *labels;

    buffer_add_byte(&label, '{');
    json_add_key(&label, key);
    if (is_literal && (json_is_number(value) || text_equals(value, TEXT("true")) ||
                       text_equals(value, TEXT("false"))))
        buffer_add(&label, value);
    else
        json_add_string(&label, value);
    buffer_add_byte(&label, '}');
    *labels = (struct buffer){0};
    json_add_merged(labels, buffer_text(&old), buffer_text(&label));
}

static void add_entry(struct name_table *table, enum ht_log_type type, struct text text)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    size_t key_bytes = strnlen(text.at, text.bytes);

    if (type == HT_LOG_NAME) {
        *array_push(&table->names) = buffer_keep(&table->texts, text_sanitize(text, &scratch));
    } else if (type == HT_LOG_COMMAND) {
        table->command.count = 0;
        buffer_add(&table->command, text_sanitize(text, &scratch));
    } else if (type == HT_LOG_RANK) {
        set_label(&table->rank, TEXT("rank"), text, true);
    } else if (key_bytes < text.bytes) {
        set_label(&table->labels, (struct text){text.at, key_bytes},
                  (struct text){text.at + key_bytes + 1, text.bytes - key_bytes - 1},
                  type == HT_LOG_LABEL_LITERAL);
    }
}

bool name_table_extend(struct name_table *table, uint64_t offset, struct text log)
{
    struct ht_reader reader = {(const unsigned char *)log.at,
                               (const unsigned char *)log.at + log.bytes};
    struct ht_log_entry entry;
    const char *text;
    int result;

    if (offset != table->log_bytes)
        return false;
    while ((result = ht_log_next(&reader, &entry, &text)) > 0) {
        add_entry(table, entry.type, (struct text){text, entry.bytes});
        table->log_bytes += sizeof(entry) + entry.bytes;
    }
    return result == 0;
}

void name_table_add_labels(const struct name_table *table, struct buffer *out)
{
    json_add_merged(out, buffer_text(&table->rank), buffer_text(&table->labels));
}

void name_table_free(struct name_table *table)
{
    buffer_free(&table->texts);
    array_free(&table->names);
    buffer_free(&table->command);
    buffer_free(&table->labels);
    buffer_free(&table->rank);
}
