/* Copies a trace's origins and books. Two copies of a recording may each have rows that the other
 * lacks, since it was live or they have expired; together they have what either had. */
#include "storage/copy_state.h"
#include "storage/sql.h"

static int64_t stored_of(const struct process *process)
{
    return process->events + process->spans + process->gauges;
}

static int64_t larger_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

struct familiarity {
    bool has_some; /* of the source's imported files, or of files that begin alike */
    bool has_all;
};

static struct familiarity copy_sources(const struct copy *copy)
{
    const struct trace *trace = copy->trace;
    struct familiarity familiarity = {.has_all = true};
    ARRAY(const struct source *) unknown = {0};

    for (size_t i = 1; i < trace->sources.count; i++) {
        const struct fingerprint *fingerprint = &trace->sources.at[i].fingerprint;
        struct known_sources alike = {0};
        bool is_known = false;

        writer_find_sources(copy->writer, fingerprint->first_hash, &alike);
        for (size_t j = 0; j < alike.count; j++)
            is_known |= memcmp(&alike.at[j].fingerprint, fingerprint, sizeof(*fingerprint)) == 0;
        if (!is_known)
            *array_push(&unknown) = &trace->sources.at[i];
        familiarity.has_some |= fingerprint->lines > 0 && alike.count > 0;
        familiarity.has_all &= fingerprint->lines == 0 || is_known;
        array_free(&alike);
    }
    for (size_t i = 0; i < unknown.count; i++)
        writer_add_source(copy->writer, unknown.at[i]);
    array_free(&unknown);
    return familiarity;
}

static struct books read_books(struct database *database, int64_t recording)
{
    sqlite3_stmt *row = database_query(database, SQL_READ_BOOKS, PARAMETERS(INTEGER(recording)));
    struct books books = {0};

    while (database_step(database, row))
        books = (struct books){column_integer(row, 0), column_integer(row, 1),
                               sqlite3_column_int(row, 2)};
    return books;
}

/* Rows expire oldest first, so a finished copy that has as many as another has all of them. */
static bool has_news(const struct copied_recording *recording)
{
    struct books source = recording->source_books;
    struct books target = recording->target_books;

    if (!target.is_complete)
        return true;
    return target.expired && (!source.is_complete || source.expired != target.expired);
}

static void choose_recording(struct copy *copy, size_t id, struct familiarity imports)
{
    const struct recording *source = &copy->trace->recordings.at[id];
    struct copied_recording *recording = &copy->recordings[id];
    struct database *target = copy->writer->database;
    int64_t same = database_run(target, SQL_FIND_SAME_RECORDING,
                                PARAMETERS(STRING(source->run_name), STRING(source->host),
                                           INTEGER(source->started_ns), STRING(source->channel)));

    recording->source_books = read_books(copy->trace->database, source->id);
    recording->overlaps = same && (source->channel.at || imports.has_some);
    if (recording->overlaps)
        recording->target_books = read_books(target, same);
    if (recording->overlaps && (source->channel.at ? !has_news(recording) : imports.has_all)) {
        recording->overlaps = false;
        return;
    }
    copy->counts->has_grown_run |= recording->overlaps;
    recording->target = *source;
    if (source->ended_ns == HT_NO_VALUE)
        recording->target.ended_ns = larger_of(source->started_ns, copy->trace->latest_ns);
    if (recording->overlaps) {
        recording->target.id = same;
        writer_find_recording(copy->writer, &recording->target);
    } else {
        writer_add_recording(copy->writer, &recording->target);
    }
}

static void copy_process(struct copy *copy, size_t number)
{
    const struct process *source = &copy->trace->processes.at[number];
    const struct copied_recording *recording = &copy->recordings[source->recording];
    struct copied_process *process = &copy->processes[number];
    struct process description = source->serial == HT_NO_VALUE ? UNKNOWN_PROCESS : *source;

    copy->counts->known += stored_of(source);
    if (!recording->target.id)
        return;
    process->target = writer_process(copy->writer, &recording->target, source->serial, source->pid);
    process->overlaps = recording->overlaps;
    if (process->overlaps)
        process->known_rows = database_run(copy->writer->database, SQL_COUNT_ROWS_OF_PROCESS,
                                           PARAMETERS(INTEGER(process->target)));
    description.expired = source->expired;
    if (process->known_rows <= stored_of(source) + source->expired)
        writer_describe_process(copy->writer, process->target, &description);
}

struct loss_total {
    int64_t recording;
    char *cause;
    int64_t count;
};

struct loss_totals {
    struct loss_total *at;
    size_t count;
    size_t capacity;
};

/* Adds a recording's losses by cause. A cause that is there already keeps the larger count. */
static void total_losses(struct loss_totals *totals, struct database *database, int64_t recording,
                         int64_t target)
{
    sqlite3_stmt *row =
        database_query(database, SQL_COUNT_LOSSES_OF_RECORDING, PARAMETERS(INTEGER(recording)));

    while (database_step(database, row)) {
        struct loss_total *total = totals->at;

        while (total < totals->at + totals->count &&
               !(total->recording == target &&
                 text_equals(text_of(total->cause), column_text(row, 0))))
            total++;
        if (total == totals->at + totals->count) {
            total = array_push(totals);
            *total = (struct loss_total){target, text_copy(column_text(row, 0)), HT_NO_VALUE};
        }
        total->count = larger_of(total->count, column_integer(row, 1));
    }
}

static void copy_losses(const struct copy *copy)
{
    const struct trace *trace = copy->trace;
    struct database *target = copy->writer->database;
    struct loss_totals totals = {0};

    array_reserve(&totals, 1);
    for (size_t i = 1; i < trace->recordings.count; i++) {
        int64_t id = copy->recordings[i].target.id;

        if (!copy->recordings[i].overlaps)
            continue;
        total_losses(&totals, target, id, id);
        total_losses(&totals, trace->database, trace->recordings.at[i].id, id);
    }
    for (size_t i = 0; i < trace->losses.count; i++) {
        const struct loss *loss = &trace->losses.at[i];

        if (copy->processes[loss->process].target)
            database_run(target, SQL_RAISE_LOSS,
                         PARAMETERS(INTEGER(copy->processes[loss->process].target),
                                    STRING(loss->cause), INTEGER(loss->count),
                                    INTEGER(loss->is_drop)));
    }
    for (const struct loss_total *total = totals.at; total < totals.at + totals.count; total++) {
        if (total->count != HT_NO_VALUE)
            database_run(target, SQL_BALANCE_FOLDED_LOSS,
                         PARAMETERS(INTEGER(total->recording), INTEGER(total->count),
                                    STRING(text_of(total->cause))));
        free(total->cause);
    }
    array_free(&totals);
}

static void balance_recording(const struct copy *copy, const struct copied_recording *recording)
{
    struct database *target = copy->writer->database;
    struct books source = recording->source_books;
    struct books before = recording->target_books;
    const struct parameter id[] = {INTEGER(recording->target.id)};

    /* What its collector had yet to store is not in the copy either. */
    if (!source.is_complete && !before.is_complete)
        writer_set_loss(copy->writer,
                        &(struct loss){writer_process(copy->writer, &recording->target,
                                                      SERIAL_UNKNOWN, HT_NO_VALUE),
                                       TEXT("unfinished"), HT_NO_VALUE, true});
    if (!recording->overlaps)
        return;
    if (source.is_complete || before.is_complete) {
        database_run(target, SQL_FORGET_UNFINISHED, id, 1);
        database_run(target, SQL_FORGET_IDLE_PROCESS, id, 1);
    }
    if (!before.is_complete)
        database_run(
            target, SQL_EXTEND_RECORDING,
            PARAMETERS(id[0], INTEGER(recording->target.ended_ns), INTEGER(source.is_complete)));
    database_run(target, SQL_BALANCE_FOLDED,
                 PARAMETERS(id[0], INTEGER(larger_of(source.stored + source.expired,
                                                     before.stored + before.expired))));
}

static void balance_books(const struct copy *copy)
{
    const struct trace *trace = copy->trace;

    writer_flush(copy->writer);
    writer_book_tallies(copy->writer);
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *source = &trace->processes.at[i];
        const struct copied_process *process = &copy->processes[i];
        int64_t rows = stored_of(source) + source->expired - process->deferred;

        copy->counts->known -= process->deferred;
        copy->recordings[source->recording].source_books.stored -= process->deferred;
        if (process->overlaps)
            database_run(copy->writer->database, SQL_BALANCE_PROCESS,
                         PARAMETERS(INTEGER(process->target),
                                    INTEGER(larger_of(rows, process->known_rows))));
    }
    copy_losses(copy);
    for (size_t i = 1; i < trace->recordings.count; i++) {
        if (copy->recordings[i].target.id)
            balance_recording(copy, &copy->recordings[i]);
    }
}

static void copy_cuts(const struct copy *copy)
{
    const struct trace *trace = copy->trace;
    sqlite3_stmt *row = database_query(trace->database, SQL_READ_CUT_REQUESTS, NO_PARAMETERS);
    bool may_mend = false;

    while (database_step(trace->database, row)) {
        size_t i = 1;

        while (i < trace->recordings.count &&
               !(copy->recordings[i].target.id &&
                 trace->recordings.at[i].run == column_integer(row, 0)))
            i++;
        if (i < trace->recordings.count)
            writer_mark_request_as_cut(copy->writer, copy->recordings[i].target.run,
                                       column_text(row, 1));
    }
    /* Mending reads every request, so not for each of a fleet's sources. */
    for (size_t i = 1; i < trace->recordings.count; i++) {
        const struct copied_recording *recording = &copy->recordings[i];

        may_mend |= recording->overlaps &&
                    (recording->source_books.expired || recording->target_books.expired);
    }
    if (may_mend)
        database_run(copy->writer->database, SQL_MEND_CUT_REQUESTS, NO_PARAMETERS);
}

static int copy_raw(struct copy *copy)
{
    const struct trace *trace = copy->trace;
    struct familiarity imports = copy_sources(copy);
    int error;

    /* The books must show what earlier sources of this transaction have added. */
    writer_flush(copy->writer);
    writer_book_tallies(copy->writer);
    for (size_t i = 1; i < trace->recordings.count; i++)
        choose_recording(copy, i, imports);
    for (size_t i = 1; !copy->writer->database->error && i < trace->processes.count; i++)
        copy_process(copy, i);
    error = copy->writer->database->error ? copy->writer->database->error : copy_rows(copy);
    if (error)
        return error;
    copy->counts->known -= copy->counts->copied;
    balance_books(copy);
    copy_cuts(copy);
    return trace->database->error ? trace->database->error : copy->writer->database->error;
}

int trace_copy(struct trace *trace, struct writer *writer, const struct progress *progress,
               struct copy_counts *counts)
{
    struct copy copy = {.trace = trace, .writer = writer, .progress = progress, .counts = counts};
    int error = writer_remove_clocks(writer);

    *counts = (struct copy_counts){0};
    if (!error && trace_is_corrected(trace))
        error = trace_copy_raw(&copy.trace, trace);
    if (error)
        return error;
    copy.recordings = allocate_zeroed(trace->recordings.count * sizeof(*copy.recordings));
    copy.processes = allocate_zeroed(trace->processes.count * sizeof(*copy.processes));
    error = copy_raw(&copy);
    free(copy.recordings);
    free(copy.processes);
    if (copy.trace != trace)
        trace_close(copy.trace);
    return error;
}

int64_t trace_copy_find_twin(struct writer *writer)
{
    return database_run(writer->database, SQL_FIND_TWIN_PROCESS, NO_PARAMETERS);
}
