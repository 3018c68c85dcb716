/* Copies the rows that a trace lacks, and keeps spans with their parents across copies. */
#include "storage/copy_state.h"
#include "storage/scan.h"

struct row_copy {
    struct copy *copy;
    int64_t span_base;
    /* From ids in the source to ids in the target. */
    struct order known_spans;
    struct order known_parents; /* of those; the target may still wait for such a parent */
};

static int compare_key(const void *key, const void *item)
{
    return COMPARE(*(const int64_t *)key, ((const struct order_item *)item)->key);
}

static int64_t look_up(const struct order *ids, int64_t id)
{
    const struct order_item *item =
        ids->count ? bsearch(&id, ids->at, ids->count, sizeof(*ids->at), compare_key) : NULL;

    return item ? item->row : 0;
}

static int64_t span_in_target(const struct row_copy *rows, int64_t id)
{
    int64_t known = look_up(&rows->known_spans, id);

    known = known ? known : look_up(&rows->known_parents, id);
    return known ? known : id ? id + rows->span_base : 0;
}

static bool claim(const struct copy *copy, const struct entry *entry, struct held_span *span)
{
    const struct copied_process *process = &copy->processes[entry->process];

    return process->overlaps &&
           holdings_claim(&copy->writer->holdings, process->target, entry, span);
}

static int match_span(struct entry *entry, void *context)
{
    struct row_copy *rows = context;
    struct held_span held;

    if (entry->kind != ENTRY_SPAN || !claim(rows->copy, entry, &held))
        return 0;
    order_add(&rows->known_spans, entry->span, held.id);
    if (entry->parent && held.parent)
        order_add(&rows->known_parents, entry->parent, held.parent);
    if (!held.is_open || entry->duration_ns == HT_NO_VALUE)
        return 0;
    return writer_add(rows->copy->writer,
                      &(struct entry){.kind = ENTRY_SPAN_END,
                                      .process = rows->copy->processes[entry->process].target,
                                      .time_ns = entry->time_ns + entry->duration_ns,
                                      .metadata = entry->metadata,
                                      .span = held.id,
                                      .items = entry->items});
}

/* An open span on a device has the start of its launch until it is measured, and may be withdrawn,
 * so a later copy could not be told to have the same one. */
static bool is_provisional(const struct copy *copy, const struct entry *entry)
{
    int64_t recording = copy->trace->processes.at[entry->process].recording;

    return entry->kind == ENTRY_SPAN && entry->device.bytes && entry->duration_ns == HT_NO_VALUE &&
           !copy->recordings[recording].source_books.is_complete;
}

static int copy_entry(struct entry *entry, void *context)
{
    struct row_copy *rows = context;
    struct copy *copy = rows->copy;

    if (!copy->processes[entry->process].target ||
        (entry->kind == ENTRY_SPAN ? look_up(&rows->known_spans, entry->span) != 0
                                   : claim(copy, entry, &(struct held_span){0})))
        return 0;
    if (is_provisional(copy, entry)) {
        copy->processes[entry->process].deferred++;
        return 0;
    }
    entry->process = copy->processes[entry->process].target;
    entry->span = span_in_target(rows, entry->span);
    entry->parent = span_in_target(rows, entry->parent);
    /* A parent that is yet to come keeps its id from the next source's spans. */
    if (entry->parent > copy->writer->highest_span)
        copy->writer->highest_span = entry->parent;
    copy->counts->copied++;
    return writer_add(copy->writer, entry);
}

/* One reading of the target serves all sources, until two of them have the same recording. */
static int read_holdings(const struct copy *copy)
{
    struct holdings *holdings = &copy->writer->holdings;
    bool are_known = true;
    struct trace *target;
    int error;

    for (size_t i = 1; i < copy->trace->recordings.count; i++)
        are_known &=
            !copy->recordings[i].overlaps || holdings_know(holdings, copy->recordings[i].target.id);
    if (are_known)
        return 0;
    error = writer_read(copy->writer, &target);
    if (error)
        return error;
    error = holdings_read(holdings, target, copy->progress);
    trace_close(target);
    return error;
}

int copy_rows(struct copy *copy)
{
    struct trace *trace = copy->trace;
    struct row_copy rows = {.copy = copy, .span_base = writer_span_base(copy->writer)};
    struct scan scan = {.progress = copy->progress};
    bool has_rows = false;
    bool may_know_spans = false;
    int error = read_holdings(copy);

    for (size_t i = 1; i < trace->processes.count; i++) {
        has_rows |= copy->processes[i].target;
        may_know_spans |= copy->processes[i].overlaps && trace->processes.at[i].spans;
    }
    /* A span may come before its parent. */
    if (!error && may_know_spans)
        error = scan_entries(trace, &scan, match_span, &rows);
    order_sort(&rows.known_spans);
    order_sort(&rows.known_parents);
    if (!error && has_rows)
        error = scan_entries(trace, &scan, copy_entry, &rows);
    for (size_t i = 1; i < trace->recordings.count; i++)
        holdings_forget(&copy->writer->holdings, copy->recordings[i].target.id);
    order_free(&rows.known_spans);
    order_free(&rows.known_parents);
    return error;
}
