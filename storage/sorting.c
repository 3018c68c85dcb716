/* A merge sort: runs are sorted in memory and put aside, then merged through a heap. */
#include "storage/sorting.h"

enum {
    RUN_BYTES = 4 << 20,
    READ_BYTES = 32 << 10,
};

struct record {
    size_t bytes; /* with this header, and a multiple of its size */
    int64_t keys[];
};

struct run_reader {
    const struct spilled *run;
    size_t offset; /* in the run, of the window */
    struct buffer window;
    const struct record *record; /* in the window */
};

static const struct record *record_at(const struct buffer *records, size_t offset)
{
    return (const void *)(records->at + offset);
}

static void end_run(struct sorting *sorting)
{
    CLEANUP(buffer_free) struct buffer run = {0};
    struct order *order = &sorting->order;

    for (size_t key = sorting->keys; key-- > 0;) {
        for (struct order_item *item = order->at; item < order->at + order->count; item++)
            item->key = record_at(&sorting->records, (size_t)item->row)->keys[key];
        order_sort(order);
    }
    buffer_room(&run, sorting->records.count);
    for (size_t i = 0; i < order->count; i++) {
        const struct record *record = record_at(&sorting->records, (size_t)order->at[i].row);

        buffer_add(&run, (struct text){(const char *)record, record->bytes});
    }
    *array_push(&sorting->runs) = spill_put(run.at, run.count);
    sorting->records.count = order->count = 0;
}

void *sorting_add(struct sorting *sorting, size_t bytes)
{
    struct record *record;

    if (sorting->records.count >= RUN_BYTES)
        end_run(sorting);
    bytes = (bytes + 2 * sizeof(*record) - 1) / sizeof(*record) * sizeof(*record);
    record = memset(buffer_room(&sorting->records, bytes), 0, bytes);
    record->bytes = bytes;
    order_add(&sorting->order, 0, (int64_t)sorting->records.count);
    sorting->records.count += bytes;
    return record->keys;
}

static void move_window(struct run_reader *reader, size_t offset, size_t bytes)
{
    size_t rest = reader->run->bytes - offset;

    reader->offset = offset;
    reader->window.count = 0;
    bytes = bytes < rest ? bytes : rest;
    spill_read(reader->run, offset, buffer_room(&reader->window, bytes), bytes);
    reader->window.count = bytes;
    reader->record = record_at(&reader->window, 0);
}

/* To the record at that offset in the run; false at its end. */
static bool seek(struct run_reader *reader, size_t offset)
{
    size_t end = reader->offset + reader->window.count;

    if (offset == reader->run->bytes)
        return false;
    if (offset < end)
        reader->record = record_at(&reader->window, offset - reader->offset);
    if (offset == end || offset + reader->record->bytes > end)
        move_window(reader, offset, READ_BYTES);
    if (reader->record->bytes > reader->window.count)
        move_window(reader, offset, reader->record->bytes);
    return true;
}

static bool advance(struct run_reader *reader)
{
    size_t within = (size_t)((const char *)reader->record - reader->window.at);

    return seek(reader, reader->offset + within + reader->record->bytes);
}

static bool precedes(const struct run_reader *a, const struct run_reader *b, size_t keys)
{
    for (size_t key = 0; key < keys; key++) {
        if (a->record->keys[key] != b->record->keys[key])
            return a->record->keys[key] < b->record->keys[key];
    }
    return a->run < b->run;
}

static void sift_down(struct sorting *sorting, size_t place)
{
    struct run_reader *heap = sorting->heap.at;
    size_t count = sorting->heap.count, keys = sorting->keys;

    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        struct run_reader parent;

        child += child + 1 < count && precedes(&heap[child + 1], &heap[child], keys);
        if (precedes(&heap[place], &heap[child], keys))
            return;
        parent = heap[place];
        heap[place] = heap[child];
        heap[child] = parent;
    }
}

static void begin_merging(struct sorting *sorting)
{
    if (sorting->order.count)
        end_run(sorting);
    buffer_free(&sorting->records);
    order_free(&sorting->order);
    array_extend(&sorting->heap, sorting->runs.count);
    for (size_t i = sorting->heap.count; i-- > 0;) {
        sorting->heap.at[i].run = &sorting->runs.at[i];
        seek(&sorting->heap.at[i], 0);
        sift_down(sorting, i);
    }
    sorting->is_merging = true;
}

const void *sorting_next(struct sorting *sorting)
{
    struct run_reader *first = sorting->heap.at;

    if (!sorting->is_merging) {
        begin_merging(sorting);
    } else if (sorting->heap.count) {
        if (!advance(first)) {
            buffer_free(&first->window);
            *first = first[--sorting->heap.count];
        }
        sift_down(sorting, 0);
    }
    return sorting->heap.count ? sorting->heap.at->record->keys : NULL;
}

void sorting_free(struct sorting *sorting)
{
    for (size_t i = 0; i < sorting->heap.count; i++)
        buffer_free(&sorting->heap.at[i].window);
    array_free(&sorting->heap);
    for (size_t i = 0; i < sorting->runs.count; i++)
        spill_release(&sorting->runs.at[i]);
    array_free(&sorting->runs);
    buffer_free(&sorting->records);
    order_free(&sorting->order);
}
