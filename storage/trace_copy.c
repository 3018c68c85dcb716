/* Copies a trace's origins, then its entries, through the writer. */
#include "storage/trace_copy.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/scan.h"
#include "storage/sql.h"

struct copy {
    struct trace *trace;
    struct writer *writer;
    struct copy_counts *counts;
    struct recording *recordings; /* by old id; the new id is 0 for one that is left out */
    uint32_t *processes;          /* new ids, by old; likewise */
    int64_t span_base;
};

static int64_t stored_of(const struct process *process)
{
    return process->events + process->spans + process->gauges;
}

static int refuse_overlap(const struct trace *trace)
{
    return fail(EEXIST,
                "%s: part of it has been read already, from an earlier copy or from its files; "
                "use only the newest copy",
                trace->database->path);
}

static bool has_source(struct writer *writer, const struct fingerprint *fingerprint)
{
    struct known_sources known = {0};
    bool is_known = false;

    writer_find_sources(writer, fingerprint->first_hash, &known);
    for (size_t i = 0; i < known.count; i++)
        is_known |= memcmp(&known.at[i].fingerprint, fingerprint, sizeof(*fingerprint)) == 0;
    array_free(&known);
    return is_known;
}

/* Rows do not say which file they came from, so the imported ones are copied all or not at all. */
static int copy_sources(struct copy *copy, bool *are_known)
{
    const struct trace *trace = copy->trace;
    size_t known = 0;
    size_t all = 0;

    for (size_t i = 1; i < trace->sources.count; i++) {
        if (trace->sources.at[i].fingerprint.lines > 0) {
            known += has_source(copy->writer, &trace->sources.at[i].fingerprint);
            all++;
        }
    }
    *are_known = known > 0;
    for (size_t i = 1; !known && i < trace->sources.count; i++)
        writer_add_source(copy->writer, &trace->sources.at[i]);
    return known && known < all ? refuse_overlap(trace) : 0;
}

static int copy_recordings(struct copy *copy)
{
    const struct trace *trace = copy->trace;
    int64_t *rows = allocate_zeroed(trace->recordings.count * sizeof(*rows));
    bool imports_are_known;
    int error = copy_sources(copy, &imports_are_known);

    for (size_t i = 1; i < trace->processes.count; i++)
        rows[trace->processes.at[i].recording] +=
            stored_of(&trace->processes.at[i]) + trace->processes.at[i].expired;
    for (size_t i = 1; !error && i < trace->recordings.count; i++) {
        const struct recording *recording = &trace->recordings.at[i];
        int64_t known_rows = writer_count_same_recording(copy->writer, recording);

        if (known_rows != HT_NO_VALUE && known_rows < rows[i]) {
            error = refuse_overlap(trace);
        } else if (recording->channel.at ? known_rows == HT_NO_VALUE : !imports_are_known) {
            copy->recordings[i] = *recording;
            error = writer_add_recording(copy->writer, &copy->recordings[i]);
        }
    }
    free(rows);
    return error;
}

static void copy_processes(struct copy *copy)
{
    const struct trace *trace = copy->trace;

    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *process = &trace->processes.at[i];
        const struct recording *recording = &copy->recordings[process->recording];
        struct process description = process->serial == HT_NO_VALUE ? UNKNOWN_PROCESS : *process;

        *(recording->id ? &copy->counts->copied : &copy->counts->known) += stored_of(process);
        if (!recording->id)
            continue;
        copy->processes[i] = writer_process(copy->writer, recording, process->serial, process->pid);
        description.expired = process->expired;
        writer_describe_process(copy->writer, copy->processes[i], &description);
    }
    for (size_t i = 0; i < trace->losses.count; i++) {
        struct loss loss = trace->losses.at[i];

        loss.process = copy->processes[loss.process];
        if (loss.process)
            writer_set_loss(copy->writer, &loss);
    }
    /* What its collector had yet to store is not in the copy either. */
    for (size_t i = 1; i < trace->recordings.count; i++) {
        if (copy->recordings[i].id && !trace->recordings.at[i].finished)
            writer_set_loss(copy->writer,
                            &(struct loss){writer_process(copy->writer, &copy->recordings[i],
                                                          SERIAL_UNKNOWN, HT_NO_VALUE),
                                           TEXT("unfinished"), HT_NO_VALUE, true});
    }
}

static int copy_entry(struct entry *entry, void *context)
{
    struct copy *copy = context;

    entry->process = copy->processes[entry->process];
    entry->span += entry->span ? copy->span_base : 0;
    entry->parent += entry->parent ? copy->span_base : 0;
    return entry->process ? writer_add(copy->writer, entry) : 0;
}

static int copy_cuts(struct copy *copy)
{
    const struct trace *trace = copy->trace;
    sqlite3_stmt *row = database_query(trace->database, SQL_READ_CUT_REQUESTS, NO_PARAMETERS);

    while (database_step(trace->database, row)) {
        size_t i = 1;

        while (i < trace->recordings.count &&
               !(copy->recordings[i].id && trace->recordings.at[i].run == column_integer(row, 0)))
            i++;
        if (i < trace->recordings.count)
            writer_mark_request_as_cut(copy->writer, copy->recordings[i].run, column_text(row, 1));
    }
    return trace->database->error;
}

int trace_copy(struct trace *trace, struct writer *writer, const struct progress *progress,
               struct copy_counts *counts)
{
    struct copy copy = {trace,
                        writer,
                        counts,
                        allocate_zeroed(trace->recordings.count * sizeof(*copy.recordings)),
                        allocate_zeroed(trace->processes.count * sizeof(*copy.processes)),
                        writer_span_base(writer)};
    int error = copy_recordings(&copy);

    *counts = (struct copy_counts){0};
    if (!error)
        copy_processes(&copy);
    if (!error && counts->copied)
        error = scan_entries(trace, &(struct scan){.progress = progress}, copy_entry, &copy);
    if (!error)
        error = copy_cuts(&copy);
    free(copy.recordings);
    free(copy.processes);
    return error;
}
