/* Opens a trace and loads its runs, recordings, processes, losses and sources. */
#include "storage/trace.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/spool.h"
#include "storage/sql.h"

static struct text keep_text(struct trace *trace, struct text text)
{
    if (text.at)
        text.at = *array_push(&trace->strings) = text_copy(text);
    return text;
}

static struct text keep(struct trace *trace, sqlite3_stmt *row, int column)
{
    return keep_text(trace, column_text(row, column));
}

/* Returns the id if it is one of `count`, and else 0 with the trace marked as damaged. */
static uint32_t reference(struct trace *trace, int64_t id, size_t count)
{
    if (id > 0 && (size_t)id < count)
        return (uint32_t)id;
    database_fail_damaged(trace->database, "a run, recording or process is missing");
    return 0;
}

static void read_run(struct trace *trace, sqlite3_stmt *row)
{
    *array_push(&trace->runs) =
        (struct run){keep(trace, row, 1), column_integer(row, 2), column_integer(row, 3)};
}

static void read_recording(struct trace *trace, sqlite3_stmt *row)
{
    uint32_t run = reference(trace, column_integer(row, 1), trace->runs.count);

    *array_push(&trace->recordings) = (struct recording){
        .id = column_integer(row, 0),
        .run = run,
        .run_name = trace->runs.at[run].name,
        .host = keep(trace, row, 2),
        .started_ns = column_integer(row, 3),
        .ended_ns = column_integer(row, 4),
        .channel = keep(trace, row, 5),
        .io = keep(trace, row, 6),
        .on_full = keep(trace, row, 7),
        .clock = keep(trace, row, 8),
        .retention = {sqlite3_column_int64(row, 10), sqlite3_column_int64(row, 11)},
        .loaded = {column_integer(row, 12), column_integer(row, 13)},
        .finished = column_integer(row, 9)};
}

static uint32_t process_number(struct trace *trace, int64_t id)
{
    size_t count = trace->process_numbers.count;

    return reference(trace, (size_t)id < count ? trace->process_numbers.at[id] : 0,
                     trace->processes.count);
}

static void read_process(struct trace *trace, sqlite3_stmt *row)
{
    int64_t id = column_integer(row, 0);

    if (!id_is_plausible(trace->database, id, (int64_t)trace->processes.count))
        return;
    array_extend(&trace->process_numbers, (size_t)id + 1);
    trace->process_numbers.at[id] = (uint32_t)trace->processes.count;
    *array_push(&trace->processes) = (struct process){
        .recording = reference(trace, column_integer(row, 1), trace->recordings.count),
        .serial = column_integer(row, 2),
        .pid = column_integer(row, 3),
        .ppid = column_integer(row, 4),
        .command = keep(trace, row, 5),
        .labels = keep(trace, row, 6),
        .started_ns = column_integer(row, 7),
        .ended_ns = column_integer(row, 8),
        .events = column_integer(row, 9),
        .spans = column_integer(row, 10),
        .gauges = column_integer(row, 11),
        .expired = column_integer(row, 12),
        .exited = column_integer(row, 13),
        .last = {column_integer(row, 14), keep(trace, row, 15), keep(trace, row, 16),
                 keep(trace, row, 17)}};
}

static void read_loss(struct trace *trace, sqlite3_stmt *row)
{
    *array_push(&trace->losses) =
        (struct loss){process_number(trace, column_integer(row, 0)), keep(trace, row, 1),
                      column_integer(row, 2), column_integer(row, 3)};
}

static void read_source(struct trace *trace, sqlite3_stmt *row)
{
    *array_push(&trace->sources) = (struct source){
        .path = keep(trace, row, 1),
        .lines = column_integer(row, 2),
        .skipped_lines = column_integer(row, 3),
        .fingerprint = {column_integer(row, 4), column_integer(row, 5), column_integer(row, 6)},
        .is_cut = column_integer(row, 7)};
}

static void read_skipped_line(struct trace *trace, sqlite3_stmt *row)
{
    struct source *source =
        &trace->sources.at[reference(trace, column_integer(row, 0), trace->sources.count)];

    *array_push(&source->first_skipped) =
        (struct skipped_line){column_integer(row, 1), keep(trace, row, 2)};
}

static void read_extent(struct trace *trace, sqlite3_stmt *row)
{
    trace->earliest_ns = column_integer(row, 0);
    trace->latest_ns = column_integer(row, 1);
    trace->last_span = sqlite3_column_int64(row, 2);
    trace->expired_until_ns = column_integer(row, 3);
    trace->long_requests = column_integer(row, 4);
}

static void read_clocks(struct trace *trace)
{
    sqlite3_stmt *row = database_query(trace->database, SQL_READ_CLOCKS, NO_PARAMETERS);

    while (database_step(trace->database, row)) {
        struct host_clock clock = clock_from_row(trace->database, row);

        clock.run = reference(trace, clock.run, trace->runs.count);
        clock.host = keep_text(trace, clock.host);
        clock.reference = keep_text(trace, clock.reference);
        *array_push(&trace->clocks) = clock;
    }
}

static int load(struct trace *trace)
{
    static const struct {
        const char *sql;
        void (*read)(struct trace *trace, sqlite3_stmt *row);
    } tables[] = {
        {SQL_READ_RUNS, read_run},          {SQL_READ_RECORDINGS, read_recording},
        {SQL_READ_PROCESSES, read_process}, {SQL_READ_LOSSES, read_loss},
        {SQL_READ_SOURCES, read_source},    {SQL_READ_SKIPPED_LINES, read_skipped_line},
        {SQL_READ_EXTENT, read_extent},
    };

    array_extend(&trace->runs, 1);
    array_extend(&trace->recordings, 1);
    array_extend(&trace->processes, 1);
    array_extend(&trace->sources, 1);
    /* The transaction stays open, so that every view of a live trace sees the same rows. */
    if (!trace->borrows_database)
        database_script(trace->database, SQL_BEGIN_READING);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        sqlite3_stmt *row = database_query(trace->database, tables[i].sql, NO_PARAMETERS);

        while (database_step(trace->database, row))
            tables[i].read(trace, row);
    }
    if (clocks_are_stored(trace->database))
        read_clocks(trace);
    catalog_read(&trace->catalog, trace->database, ALL_IDS, ALL_IDS);
    for (size_t i = 1; i < trace->catalog.threads.count; i++) {
        struct thread *thread = &trace->catalog.threads.at[i];

        if (thread->process)
            thread->process = process_number(trace, thread->process);
    }
    return trace->database->error;
}

static int read_trace(struct trace **result, struct database *database, bool borrows_database)
{
    struct trace *trace = allocate_zeroed(sizeof(*trace));
    int error;

    trace->database = database;
    trace->borrows_database = borrows_database;
    error = load(trace);
    if (error)
        trace_close(trace);
    else
        *result = trace;
    return error;
}

int trace_adopt(struct trace **result, struct database *database)
{
    return read_trace(result, database, false);
}

int trace_borrow(struct trace **result, struct database *database)
{
    return read_trace(result, database, true);
}

int trace_copy_raw(struct trace **result, struct trace *trace)
{
    struct database *copy;
    int error = database_duplicate(&copy, trace->database);

    if (error)
        return error;
    database_script(copy, SQL_BEGIN_WRITING);
    clocks_remove(copy);
    database_script(copy, SQL_COMMIT);
    return trace_adopt(result, copy);
}

bool trace_is_corrected(const struct trace *trace)
{
    for (size_t i = 0; i < trace->clocks.count; i++) {
        if (correction_moves(&trace->clocks.at[i].correction))
            return true;
    }
    return false;
}

int trace_open(struct trace **result, const char *path)
{
    enum spool_state spool = spool_state_of(path);
    struct database *database;
    int error;

    /* SQLite would take the writer's journal for a dead one's, and roll it back. */
    if (spool == SPOOL_LIVE_UNLOCKED)
        return fail(EBUSY,
                    "%s: it is being written, and this file system's locks do not reach the "
                    "writer, so reading could damage it; wait until the collector has ended",
                    path);
    error = database_open(&database, path, DATABASE_READ);
    if (!error)
        error = trace_adopt(result, database);
    if (error)
        return error;
    (*result)->spool = spool;
    for (size_t i = 1; spool == SPOOL_LIVE && i < (*result)->recordings.count; i++) {
        if (!(*result)->recordings.at[i].finished)
            (*result)->waiting_bytes = spool_bytes_after(path, (*result)->recordings.at[i].loaded);
    }
    return 0;
}

void trace_close(struct trace *trace)
{
    if (!trace)
        return;
    if (!trace->borrows_database)
        database_close(trace->database);
    catalog_free(&trace->catalog);
    for (size_t i = 0; i < trace->strings.count; i++)
        free(trace->strings.at[i]);
    for (size_t i = 0; i < trace->sources.count; i++)
        array_free(&trace->sources.at[i].first_skipped);
    array_free(&trace->runs);
    array_free(&trace->recordings);
    array_free(&trace->processes);
    array_free(&trace->process_numbers);
    array_free(&trace->sources);
    array_free(&trace->losses);
    array_free(&trace->clocks);
    array_free(&trace->strings);
    free(trace);
}

void trace_run_extent(const struct trace *trace, uint32_t run, int64_t *start_ns, int64_t *end_ns)
{
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = INT64_MIN;

    for (size_t i = 1; i < trace->recordings.count; i++) {
        const struct recording *recording = &trace->recordings.at[i];
        int64_t ended_ns = recording->ended_ns == HT_NO_VALUE ? *end_ns : recording->ended_ns;

        if (recording->run != run || recording->started_ns == HT_NO_VALUE)
            continue;
        first_ns = recording->started_ns < first_ns ? recording->started_ns : first_ns;
        last_ns = ended_ns > last_ns ? ended_ns : last_ns;
    }
    if (first_ns <= last_ns) {
        *start_ns = first_ns > *start_ns ? first_ns : *start_ns;
        *end_ns = last_ns < *end_ns ? last_ns : *end_ns;
    }
}

bool trace_has_several_hosts(const struct trace *trace)
{
    for (size_t i = 2; i < trace->recordings.count; i++) {
        if (!text_equals(trace->recordings.at[i].host, trace->recordings.at[1].host))
            return true;
    }
    return false;
}

bool trace_has_request(struct trace *trace, struct text name)
{
    return database_run(trace->database, SQL_HAS_REQUEST, PARAMETERS(STRING(name)));
}

int64_t trace_events_without_request(struct trace *trace, uint32_t run)
{
    return database_run(trace->database, SQL_COUNT_EVENTS_WITHOUT_REQUEST,
                        PARAMETERS(INTEGER(run)));
}
