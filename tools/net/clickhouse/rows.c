/* Writes the rows of each table, and encodes the columns that many share only once. */
#include "tools/net/clickhouse/rows.h"

#include "proto/hash.h"
#include "storage/json.h"
#include "storage/json_scan.h"
#include "tools/net/clickhouse/row_binary.h"
#include "tools/views/totals.h"

const char *const unshipped_causes[FEED_KINDS] = {"unshipped_events", "unshipped_gauges",
                                                  "unshipped_spans"};

static struct slice shared_since(const struct rows *rows, size_t start)
{
    return (struct slice){(uint32_t)start, (uint32_t)(rows->shared.count - start)};
}

/* The stage; then a name unless it is a bundle's, and a span's device. */
static void share_shape(struct rows *rows, enum table table, uint32_t id)
{
    const struct shape *shape = trace_shape(rows->trace, id);
    struct buffer *out = &rows->shared;
    size_t start = out->count;

    add_string(out, trace_text(rows->trace, shape->stage));
    if (table != TABLE_BUNDLES)
        add_string(out, trace_text(rows->trace, shape->name));
    if (table == TABLE_SPANS)
        add_string(out, trace_text(rows->trace, shape->device));
    rows->shapes.at[id].of_table[table] = shared_since(rows, start);
}

/* The run; then host, pid, tid, process and trace. */
static void share_thread(struct rows *rows, uint32_t id)
{
    const struct process *process = trace_process(rows->trace, id);
    const struct recording *recording = trace_recording(rows->trace, process);
    struct buffer *out = &rows->shared;
    size_t start = out->count;

    add_string(out, recording->run_name);
    rows->threads.at[id].first = shared_since(rows, start);
    start = out->count;
    add_string(out, recording->host);
    add_integer(out, process->pid == HT_NO_VALUE ? 0 : process->pid);
    add_integer(out, rows->trace->catalog.threads.at[id].tid);
    add_integer(out, (int64_t)feed_process_key(rows->trace, process));
    add_integer(out, (int64_t)rows->trace_key);
    rows->threads.at[id].second = shared_since(rows, start);
}

/* Bundles, spans and gauges start alike, and differ first in what follows the stage. */
static inline struct buffer *begin_row(struct rows *rows, enum table table,
                                       const struct feed_row *row)
{
    const struct slice *shape = &rows->shapes.at[row->shape].of_table[table];
    const struct thread_columns *thread = &rows->threads.at[row->thread];
    struct buffer *out =
        table == TABLE_BUNDLES ? &rows->bundles.encoded : &rows->batch->tables[table];

    if (!shape->bytes)
        share_shape(rows, table, row->shape);
    if (!thread->first.bytes)
        share_thread(rows, row->thread);
    rows->batch->counts[table] += table != TABLE_BUNDLES;
    buffer_add(out, buffer_slice(&rows->shared, thread->first));
    add_string(out, row->request);
    buffer_add(out, buffer_slice(&rows->shared, *shape));
    buffer_add(out, buffer_slice(&rows->shared, thread->second));
    add_integer(out, row->id);
    add_integer(out, row->time_ns);
    return out;
}

static void add_event(const struct feed_row *row, void *context)
{
    event_columns_take(&((struct rows *)context)->events, row);
}

static void add_bundle(struct rows *rows, const struct bundle *bundle, int64_t after)
{
    const struct bundler *bundler = &rows->events.bundler;
    const struct process *process = trace_process(rows->trace, bundle->thread);
    const struct bundled_event *first = &bundler->events.at[bundle->first];
    struct feed_row row = {.id = first->id,
                           .time_ns = first->time_ns,
                           .shape = first->shape,
                           .thread = bundle->thread,
                           .request = dictionary_text(&bundler->groups, bundle->group)};
    struct buffer *out = begin_row(rows, TABLE_BUNDLES, &row);

    rows->batch->counts[TABLE_BUNDLES] += event_columns_add(&rows->events, out, bundle, after);
    sorter_note(&rows->bundles, trace_recording(rows->trace, process)->run_name, row.request,
                row.time_ns);
}

void rows_add_bundles(struct rows *rows, int64_t after)
{
    struct bundler *bundler = &rows->events.bundler;

    for (size_t i = 0; i < bundler->bundles.count; i++) {
        if (bundler->events.at[bundler->bundles.at[i].last].id > after)
            add_bundle(rows, &bundler->bundles.at[i], after);
    }
    bundler_clear(bundler);
}

static void add_gauge(const struct feed_row *row, void *context)
{
    struct buffer *out = begin_row(context, TABLE_GAUGES, row);
    int64_t bits;

    memcpy(&bits, &row->value, sizeof(bits));
    add_integer(out, bits);
    add_string(out, row->metadata);
}

static void add_span(const struct feed_row *row, void *context)
{
    struct buffer *out = begin_row(context, TABLE_SPANS, row);

    add_nullable(out, row->span->duration_ns);
    buffer_add_byte(out, (char)(row->span->duration_ns != HT_NO_VALUE));
    add_nullable(out, row->span->items);
    add_nullable(out, row->span->parent ? row->span->parent : HT_NO_VALUE);
    add_length(out, row->member_count);
    for (size_t i = 0; i < row->member_count; i++)
        add_string(out, row->members[i]);
    add_string(out, row->metadata);
}

struct feed_visit rows_begin(struct rows *rows, struct batch *batch, const struct trace *trace,
                             uint64_t trace_key)
{
    rows->batch = batch;
    for (int table = 0; table < TABLE_COUNT; table++) {
        rows->batch->tables[table].count = 0;
        rows->batch->counts[table] = 0;
    }
    rows->trace = trace;
    rows->trace_key = trace_key;
    rows->shared.count = rows->shapes.count = rows->threads.count = 0;
    array_extend(&rows->shapes, trace->catalog.shapes.count);
    array_extend(&rows->threads, trace->catalog.threads.count);
    event_columns_begin(&rows->events, trace);
    return (struct feed_visit){add_event, add_gauge, add_span, rows};
}

struct description {
    struct rows *rows;
    struct buffer row;
    struct dictionary hashes;
    int64_t shipped_ns;
};

static struct buffer *begin_description(struct description *description, uint64_t key)
{
    description->row.count = 0;
    add_integer(&description->row, (int64_t)description->rows->trace_key);
    add_integer(&description->row, (int64_t)key);
    return &description->row;
}

static void end_description(struct description *description, enum table table)
{
    struct rows *rows = description->rows;
    uint64_t hash = ht_hash(table, description->row.at, description->row.count);

    dictionary_add(&description->hashes, hash, TEXT(""));
    if (dictionary_find(&rows->described, hash, TEXT("")))
        return;
    buffer_add(&rows->batch->tables[table], buffer_text(&description->row));
    add_integer(&rows->batch->tables[table], description->shipped_ns);
    rows->batch->counts[table]++;
}

static void describe_run(struct description *description, const struct recording *recording)
{
    struct buffer *out = begin_description(description, feed_recording_key(recording));

    add_string(out, recording->run_name);
    add_string(out, recording->host);
    add_nullable(out, recording->started_ns);
    add_nullable(out, recording->ended_ns);
    buffer_add_byte(out, (char)totals_lack_an_end(description->rows->trace, 0, recording->id));
    end_description(description, TABLE_RUNS);
}

/* Two arrays, since older servers cannot look into JSON. A label that is null has no value. */
static void add_labels(struct buffer *out, struct text labels)
{
    CLEANUP(buffer_free) struct buffer names = {0};
    CLEANUP(buffer_free) struct buffer values = {0};
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct text name;
    struct text value;
    size_t count = 0;

    while (json_next_member(&labels, &name, &value)) {
        if (text_equals(value, TEXT("null")))
            continue;
        add_string(&names, json_unescape(name, &scratch));
        add_string(&values, value);
        count++;
    }
    add_length(out, count);
    buffer_add(out, buffer_text(&names));
    add_length(out, count);
    buffer_add(out, buffer_text(&values));
}

static void describe_process(struct description *description, const struct process *process,
                             int64_t dropped)
{
    const struct trace *trace = description->rows->trace;
    struct buffer *out = begin_description(description, feed_process_key(trace, process));

    add_string(out, trace_recording(trace, process)->run_name);
    add_string(out, trace_recording(trace, process)->host);
    add_nullable(out, process->pid);
    add_nullable(out, process->ppid);
    add_string(out, process->command);
    add_string(out, process->labels);
    add_labels(out, process->labels);
    add_nullable(out, process->started_ns);
    add_nullable(out, process->ended_ns);
    add_integer(out, process->events + process->spans + process->gauges);
    add_nullable(out, dropped);
    add_integer(out, process->expired);
    end_description(description, TABLE_PROCESSES);
}

/* Retention folds old processes into one row, whose counts ClickHouse has under their own. */
static void describe_processes(struct description *description, const struct trace *trace)
{
    int64_t *dropped = allocate_zeroed(trace->processes.count * sizeof(*dropped));

    for (size_t i = 0; i < trace->losses.count; i++) {
        if (trace->losses.at[i].is_drop)
            loss_add_to(&trace->losses.at[i], &dropped[trace->losses.at[i].process]);
    }
    for (size_t i = 1; i < trace->processes.count; i++) {
        if (trace->processes.at[i].serial != SERIAL_FOLDED)
            describe_process(description, &trace->processes.at[i], dropped[i]);
    }
    free(dropped);
}

static void describe_loss(struct description *description, const struct recording *recording,
                          struct text cause, int64_t count)
{
    struct buffer *out;

    if (!count)
        return;
    out = begin_description(description, recording ? feed_recording_key(recording) : 0);
    add_string(out, cause);
    add_string(out, recording ? recording->run_name : NO_TEXT);
    add_string(out, recording ? recording->host : NO_TEXT);
    add_nullable(out, count);
    end_description(description, TABLE_LOSSES);
}

/* By recording, since such a sum stays as it is when processes are folded. */
static void describe_losses(struct description *description, const struct trace *trace)
{
    CLEANUP(dictionary_free) struct dictionary sums = {0};

    for (size_t i = 0; i < trace->losses.count; i++) {
        const struct loss *loss = &trace->losses.at[i];
        int64_t recording = trace->processes.at[loss->process].recording;

        loss_add_to(loss, dictionary_slot(&sums, (uint64_t)recording, loss->cause));
    }
    for (uint32_t i = 1; i <= sums.entries.count; i++)
        describe_loss(description, &trace->recordings.at[sums.entries.at[i - 1].tag],
                      dictionary_text(&sums, i), *dictionary_value(&sums, i));
    describe_loss(description, NULL, TEXT(SKIPPED_LINES_CAUSE),
                  totals_of(trace, 0, 0).skipped_lines);
}

void rows_describe(struct rows *rows, const int64_t missed[FEED_KINDS], int64_t shipped_ns)
{
    struct description description = {.rows = rows, .shipped_ns = shipped_ns};
    const struct trace *trace = rows->trace;

    for (size_t i = 1; i < trace->recordings.count; i++)
        describe_run(&description, &trace->recordings.at[i]);
    describe_processes(&description, trace);
    describe_losses(&description, trace);
    for (int kind = 0; kind < FEED_KINDS; kind++)
        describe_loss(&description, NULL, text_of(unshipped_causes[kind]),
                      kind == FEED_FINISHES && missed[kind] ? HT_NO_VALUE : missed[kind]);
    dictionary_free(&rows->described);
    rows->described = description.hashes;
    buffer_free(&description.row);
}

size_t rows_bytes(const struct rows *rows)
{
    size_t bytes = rows->bundles.encoded.count;

    for (int table = 0; table < TABLE_COUNT; table++)
        bytes += rows->batch->tables[table].count;
    return bytes;
}

void rows_end(struct rows *rows)
{
    sorter_drain(&rows->bundles, &rows->batch->tables[TABLE_BUNDLES]);
}

void rows_free(struct rows *rows)
{
    event_columns_free(&rows->events);
    sorter_free(&rows->bundles);
    buffer_free(&rows->shared);
    array_free(&rows->shapes);
    array_free(&rows->threads);
    dictionary_free(&rows->described);
}
