/* Keeps a hash of each row, sorted within its process. */
#include "storage/holdings.h"

#include "proto/hash.h"
#include "storage/scan.h"

/* An item's `row` is one of these, or a span's position plus one. */
enum {
    ROW_IS_CLAIMED = -1,
    ROW_IS_NO_SPAN = 0,
};

struct reading {
    struct holdings *holdings;
    uint32_t *ids; /* by a process's number in the trace */
};

/* A span's end may change its metadata, duration and items, so they are left out. */
static int64_t key_of(const struct entry *entry)
{
    const struct text texts[] = {entry->request, entry->stage, entry->name,
                                 entry->kind == ENTRY_SPAN ? entry->device : entry->metadata};
    uint64_t hash = ht_hash_mix(ht_hash_mix(entry->kind, (uint64_t)entry->tid), 0);

    hash = ht_hash_mix(hash, (uint64_t)entry->time_ns);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = ht_hash(hash, texts[i].at, texts[i].bytes);
    if (entry->kind == ENTRY_GAUGE)
        hash = ht_hash(hash, &entry->value, sizeof(entry->value));
    return (int64_t)hash;
}

static int hold(struct entry *entry, void *context)
{
    const struct reading *reading = context;
    struct holdings *holdings = reading->holdings;

    if (entry->kind == ENTRY_SPAN)
        *array_push(&holdings->spans) =
            (struct held_span){entry->span, entry->parent, entry->duration_ns == HT_NO_VALUE};
    order_add(&holdings->rows.at[reading->ids[entry->process]], key_of(entry),
              entry->kind == ENTRY_SPAN ? (int64_t)holdings->spans.count : ROW_IS_NO_SPAN);
    return 0;
}

int holdings_read(struct holdings *holdings, struct trace *trace, const struct progress *progress)
{
    struct reading reading = {holdings,
                              allocate_zeroed(trace->processes.count * sizeof(*reading.ids))};
    int error;

    holdings_free(holdings);
    array_extend(&holdings->rows, trace->process_numbers.count);
    array_extend(&holdings->is_current, trace->recordings.count);
    for (uint32_t id = 1; id < trace->process_numbers.count; id++)
        reading.ids[trace->process_numbers.at[id]] = id;
    for (size_t i = 1; i < trace->recordings.count; i++)
        holdings->is_current.at[i] = true;
    error = scan_entries(trace, &(struct scan){.progress = progress}, hold, &reading);
    for (size_t i = 0; i < holdings->rows.count; i++) {
        struct order *rows = &holdings->rows.at[i];
        struct order sorted = *rows;

        /* Sorting doubles an order's memory, so keep a copy of the exact size. */
        order_sort(&sorted);
        *rows = (struct order){allocate_zeroed((sorted.count + 1) * sizeof(*sorted.at)),
                               sorted.count, sorted.count + 1};
        if (sorted.count)
            memcpy(rows->at, sorted.at, sorted.count * sizeof(*sorted.at));
        order_free(&sorted);
    }
    free(reading.ids);
    return error;
}

void holdings_forget(struct holdings *holdings, int64_t recording)
{
    if (holdings_know(holdings, recording))
        holdings->is_current.at[recording] = false;
}

bool holdings_claim(struct holdings *holdings, uint32_t process, const struct entry *entry,
                    struct held_span *span)
{
    const struct order *rows;
    int64_t key = key_of(entry);
    size_t low = 0;

    if (process >= holdings->rows.count)
        return false;
    rows = &holdings->rows.at[process];
    /* Of equal rows, the first ones are claimed first. */
    for (size_t high = rows->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct order_item *item = &rows->at[middle];

        if (item->key < key || (item->key == key && item->row == ROW_IS_CLAIMED))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == rows->count || rows->at[low].key != key)
        return false;
    if (rows->at[low].row != ROW_IS_NO_SPAN)
        *span = holdings->spans.at[rows->at[low].row - 1];
    rows->at[low].row = ROW_IS_CLAIMED;
    return true;
}

void holdings_free(struct holdings *holdings)
{
    for (size_t i = 0; i < holdings->rows.count; i++)
        order_free(&holdings->rows.at[i]);
    array_free(&holdings->rows);
    array_free(&holdings->spans);
    array_free(&holdings->is_current);
}
