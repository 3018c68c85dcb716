/* Turns entries into staged rows, and keeps the books on runs, processes and requests. */
#include "storage/writer.h"

#include <errno.h>

#include "proto/clock.h"
#include "proto/limits.h"
#include "storage/chunk.h"
#include "storage/failure.h"
#include "storage/settler.h"
#include "storage/shapes.h"
#include "storage/sql.h"

enum {
    CACHED_REQUESTS_MAX = 1 << 18,
    CACHED_REQUESTS_MAX_BYTES = 16 << 20,
    CACHED_THREADS_MAX = 1 << 16,
    LEAVE_WAL_TIMEOUT_MS = 500,
};

/* What a process has added since the last commit. */
struct tally {
    uint32_t run;
    uint8_t marks;
    int64_t counts[ENTRY_SPAN_END + 1];
    int64_t earliest_ns;
    int64_t latest_ns;
    bool listed;
};

struct run_state {
    bool open;
    bool all_cached; /* no request of it is in the trace and not in the cache */
};

struct writer {
    struct database *database;
    enum writer_mode mode;
    bool in_transaction;
    struct shapes shapes;
    struct chunk chunk;
    struct settler *settler;

    ARRAY(int64_t) recordings;
    ARRAY(struct run_state) runs; /* by id */
    ARRAY(struct tally) tallies;  /* by process id */
    ARRAY(uint32_t) tallied;
    struct dictionary requests;
    struct dictionary threads;
    int64_t highest_span;

    /* Neighbouring entries mostly share these. */
    uint32_t last_request;
    uint32_t last_process;
    int64_t last_tid;
    uint32_t last_thread;
};

static struct database *in_transaction(struct writer *writer)
{
    if (!writer->in_transaction) {
        writer->in_transaction = true;
        database_script(writer->database, SQL_BEGIN_WRITING);
        chunk_synchronize(&writer->chunk);
    }
    return writer->database;
}

int writer_open(struct writer **result, const char *path, enum writer_mode mode)
{
    struct writer *writer;
    struct database *database;
    int error = database_open(&database, path,
                              mode == WRITER_TEMPORARY ? DATABASE_TEMPORARY : DATABASE_WRITE);

    if (error)
        return error;
    writer = allocate_zeroed(sizeof(*writer));
    writer->database = database;
    writer->mode = mode;
    writer->settler = settler_new(database, &writer->chunk.recent);
    if (mode == WRITER_LIVE) {
        database_script(database, SQL_ENTER_WAL);
        writer->chunk.recent.at = allocate_zeroed(RECENT_EVENTS * sizeof(struct recent_event));
    }
    chunk_init(&writer->chunk, database);
    shapes_load(&writer->shapes, in_transaction(writer));
    error = database->error;
    if (error)
        writer_close(writer);
    else
        *result = writer;
    return error;
}

struct database *writer_release(struct writer *writer)
{
    struct database *database = writer->database;

    sqlite3_create_function(database->connection, "merged", 2, SQLITE_UTF8, NULL, NULL, NULL, NULL);
    shapes_free(&writer->shapes);
    chunk_free(&writer->chunk);
    settler_free(writer->settler);
    array_free(&writer->recordings);
    array_free(&writer->runs);
    array_free(&writer->tallies);
    array_free(&writer->tallied);
    dictionary_free(&writer->requests);
    dictionary_free(&writer->threads);
    free(writer);
    return database;
}

void writer_close(struct writer *writer)
{
    if (writer)
        database_close(writer_release(writer));
}

static uint32_t find_run(struct writer *writer, struct text name)
{
    return (uint32_t)database_run(in_transaction(writer), SQL_FIND_RUN, PARAMETERS(STRING(name)));
}

bool writer_has_run(struct writer *writer, struct text name)
{
    return find_run(writer, name) != 0;
}

static void open_recording(struct writer *writer, const struct recording *recording)
{
    *array_push(&writer->recordings) = recording->id;
    array_extend(&writer->runs, (size_t)recording->run + 1);
    writer->runs.at[recording->run].open = true;
}

int64_t writer_span_base(struct writer *writer)
{
    in_transaction(writer);
    return writer->highest_span > writer->chunk.last_span ? writer->highest_span
                                                          : writer->chunk.last_span;
}

int writer_add_recording(struct writer *writer, struct recording *recording)
{
    uint32_t known_run = find_run(writer, recording->run_name);

    recording->run = known_run ? known_run
                               : (uint32_t)database_insert(writer->database, SQL_INSERT_RUN,
                                                           PARAMETERS(STRING(recording->run_name)));
    recording->span_base = writer_span_base(writer);
    recording->id =
        recording->channel.at
            ? 0
            : database_run(writer->database, SQL_FIND_IMPORT,
                           PARAMETERS(INTEGER(recording->run), STRING(recording->host)));
    if (!recording->id)
        recording->id =
            database_insert(writer->database, SQL_INSERT_RECORDING,
                            PARAMETERS(INTEGER(recording->run), STRING(recording->host),
                                       INTEGER(recording->started_ns), INTEGER(recording->ended_ns),
                                       STRING(recording->channel), STRING(recording->io),
                                       STRING(recording->on_full), STRING(recording->clock),
                                       INTEGER(recording->span_base)));
    open_recording(writer, recording);
    writer->runs.at[recording->run].all_cached |= !known_run;
    return writer->database->error;
}

int writer_find_recording(struct writer *writer, struct recording *recording)
{
    struct database *database = in_transaction(writer);
    sqlite3_stmt *row =
        database_query(database, SQL_READ_RECORDING, PARAMETERS(INTEGER(recording->id)));

    if (!database_step(database, row))
        return database->error ? database->error
                               : fail(ENOENT, "%s: has no recording %lld", database->path,
                                      (long long)recording->id);
    recording->run = (uint32_t)column_integer(row, 0);
    recording->span_base = column_integer(row, 1);
    recording->loaded = (struct spool_position){column_integer(row, 2), column_integer(row, 3)};
    recording->finished = column_integer(row, 4);
    sqlite3_reset(row);
    open_recording(writer, recording);
    return 0;
}

uint32_t writer_process(struct writer *writer, const struct recording *recording, int64_t serial,
                        int64_t pid)
{
    struct database *database = in_transaction(writer);
    const struct parameter key[] = {INTEGER(recording->id), INTEGER(serial), INTEGER(pid)};
    int64_t id = serial == HT_NO_VALUE ? database_run(database, SQL_FIND_IMPORTED_PROCESS, key, 3)
                                       : database_run(database, SQL_FIND_PROCESS, key, 2);

    if (!id)
        id = database_insert(database, SQL_INSERT_PROCESS, key, COUNT_OF(key));
    array_extend(&writer->tallies, (size_t)id + 1);
    writer->tallies.at[id].run = recording->run;
    return (uint32_t)id;
}

void writer_describe_process(struct writer *writer, uint32_t id, const struct process *process)
{
    database_run(in_transaction(writer), SQL_DESCRIBE_PROCESS,
                 PARAMETERS(INTEGER(id), INTEGER(process->pid), INTEGER(process->ppid),
                            STRING(process->command), STRING(process->labels),
                            INTEGER(process->started_ns), INTEGER(process->ended_ns),
                            INTEGER(process->expired)));
}

static void write_loss(struct writer *writer, const char *sql, const struct loss *loss)
{
    database_run(in_transaction(writer), sql,
                 PARAMETERS(INTEGER(loss->process), STRING(loss->cause), INTEGER(loss->count),
                            INTEGER(loss->is_drop)));
}

void writer_set_loss(struct writer *writer, const struct loss *loss)
{
    write_loss(writer, SQL_SET_LOSS, loss);
}

void writer_add_loss(struct writer *writer, const struct loss *loss)
{
    write_loss(writer, SQL_ADD_LOSS, loss);
}

void writer_add_source(struct writer *writer, const struct source *source)
{
    int64_t id = database_insert(
        in_transaction(writer), SQL_INSERT_SOURCE,
        PARAMETERS(STRING(source->path), INTEGER(source->lines), INTEGER(source->skipped_lines)));

    for (size_t i = 0; i < source->first_skipped.count; i++)
        database_run(writer->database, SQL_INSERT_SKIPPED_LINE,
                     PARAMETERS(INTEGER(id), INTEGER(source->first_skipped.at[i].line),
                                STRING(source->first_skipped.at[i].reason)));
}

static uint32_t thread_id(struct writer *writer, const struct entry *entry)
{
    int64_t *id;

    if (entry->process == writer->last_process && entry->tid == writer->last_tid)
        return writer->last_thread;
    /* A thread that is forgotten merely gets a second row. */
    if (writer->threads.entries.count == CACHED_THREADS_MAX)
        dictionary_clear(&writer->threads);
    id = dictionary_slot(&writer->threads, entry->process,
                         (struct text){(const char *)&entry->tid, sizeof(entry->tid)});
    if (!*id)
        *id = database_insert(writer->database, SQL_INSERT_THREAD,
                              PARAMETERS(INTEGER(entry->process), OPTIONAL(entry->tid)));
    writer->last_process = entry->process;
    writer->last_tid = entry->tid;
    return writer->last_thread = (uint32_t)*id;
}

static int64_t request_id(struct writer *writer, uint32_t run, struct text name)
{
    struct dictionary *cache = &writer->requests;
    struct chunk *chunk = &writer->chunk;
    int64_t *id;

    if (!writer->last_request || cache->entries.at[writer->last_request - 1].tag != run ||
        !text_equals(dictionary_text(cache, writer->last_request), name))
        writer->last_request = dictionary_add(cache, run, name);
    id = dictionary_value(cache, writer->last_request);
    if (!*id && !writer->runs.at[run].all_cached)
        *id = database_run(writer->database, SQL_FIND_REQUEST,
                           PARAMETERS(STRING(name.bytes ? name : NO_TEXT), INTEGER(run)));
    if (!*id) {
        *array_push(&chunk->requests) =
            (struct staged_request){run, buffer_keep(&chunk->texts, name)};
        *id = ++chunk->last_request;
    }
    return *id;
}

static void flush(struct writer *writer)
{
    chunk_flush(&writer->chunk);
    if (writer->mode == WRITER_LIVE) {
        int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);

        settler_touch(writer->settler, &writer->chunk.touched, now_ns);
        settler_settle_quiet(writer->settler, now_ns, NULL);
    }
    if (writer->requests.entries.count < CACHED_REQUESTS_MAX &&
        writer->requests.texts.count < CACHED_REQUESTS_MAX_BYTES)
        return;
    dictionary_clear(&writer->requests);
    writer->last_request = 0;
    for (size_t i = 0; i < writer->runs.count; i++)
        writer->runs.at[i].all_cached = false;
}

static struct slice keep_metadata(struct chunk *chunk, struct text metadata)
{
    if (!metadata.bytes || text_equals(metadata, TEXT("{}")))
        return (struct slice){0};
    return buffer_keep(&chunk->texts, metadata);
}

static void stage_span(struct writer *writer, const struct entry *entry, uint32_t run,
                       uint32_t shape)
{
    struct chunk *chunk = &writer->chunk;
    struct staged_span span = {.id = entry->span,
                               .parent = entry->parent,
                               .start_ns = entry->time_ns,
                               .duration_ns = entry->duration_ns,
                               .items = entry->items,
                               .shape = shape,
                               .thread = thread_id(writer, entry),
                               .metadata = keep_metadata(chunk, entry->metadata)};
    size_t first = chunk->members.count;
    struct text members = entry->members;
    struct text member = entry->request;

    do {
        if (member.bytes)
            order_add(&chunk->members, request_id(writer, run, member),
                      (int64_t)chunk->spans.count);
    } while (next_member(&members, &member));
    /* A batch of one is that request's own span. */
    if (chunk->members.count == first + 1 || entry->request.bytes)
        span.request = chunk->members.at[first].key;
    *array_push(&chunk->spans) = span;
    if (entry->duration_ns != HT_NO_VALUE)
        chunk_cover(chunk, entry->time_ns + entry->duration_ns);
    if (entry->span > writer->highest_span)
        writer->highest_span = entry->span;
}

static int stage(struct writer *writer, struct entry *entry, struct tally *tally)
{
    struct chunk *chunk = &writer->chunk;
    struct shape_choice shape = {entry->shape, entry->chunk_id, true};
    struct slice metadata = {0};

    if (entry->kind == ENTRY_SPAN_END) {
        *array_push(&chunk->ends) = (struct staged_end){entry->span, entry->time_ns, entry->items,
                                                        keep_metadata(chunk, entry->metadata)};
        return 0;
    }
    if (!shape.id)
        shape = shapes_choose(&writer->shapes, entry);
    if (!shape.id)
        return writer->database->error
                   ? writer->database->error
                   : fail(E2BIG, "more than %d distinct stages and names", HT_SHAPES_MAX);
    entry->shape = shape.has_metadata || entry->kind == ENTRY_SPAN ? shape.id : 0;
    entry->chunk_id = shape.chunk_id;
    if (entry->kind == ENTRY_SPAN) {
        stage_span(writer, entry, tally->run, shape.id);
        return 0;
    }
    if (!shape.has_metadata)
        metadata = buffer_keep(&chunk->texts, entry->metadata.bytes ? entry->metadata : TEXT("{}"));
    if (entry->kind == ENTRY_GAUGE) {
        int64_t request = entry->request.bytes ? request_id(writer, tally->run, entry->request) : 0;

        *array_push(&chunk->gauges) = (struct staged_gauge){
            entry->time_ns, request, entry->value, shape.id, thread_id(writer, entry), metadata};
        return 0;
    }
    order_add(&chunk->events_by_request, request_id(writer, tally->run, entry->request),
              (int64_t)chunk->events.count);
    *array_push(&chunk->events) = (struct staged_event){
        {entry->time_ns, shape.chunk_id, shape.id, thread_id(writer, entry)}, metadata};
    if (entry->request.bytes)
        tally->marks |= writer->shapes.marks.at[shape.id];
    return 0;
}

int writer_add(struct writer *writer, struct entry *entry)
{
    struct tally *tally = &writer->tallies.at[entry->process];
    int error = in_transaction(writer)->error;

    if (!error)
        error = stage(writer, entry, tally);
    if (error)
        return error;
    if (!tally->listed) {
        tally->listed = true;
        tally->earliest_ns = tally->latest_ns = entry->time_ns;
        *array_push(&writer->tallied) = entry->process;
    }
    tally->counts[entry->kind]++;
    if (entry->time_ns < tally->earliest_ns)
        tally->earliest_ns = entry->time_ns;
    if (entry->time_ns > tally->latest_ns)
        tally->latest_ns = entry->time_ns;
    chunk_cover(&writer->chunk, entry->time_ns);
    if (chunk_is_full(&writer->chunk))
        flush(writer);
    return writer->database->error;
}

static void flush_with_tallies(struct writer *writer)
{
    struct database *database = in_transaction(writer);

    flush(writer);
    for (size_t i = 0; i < writer->tallied.count; i++) {
        struct tally *tally = &writer->tallies.at[writer->tallied.at[i]];

        database_run(database, SQL_TALLY_PROCESS,
                     PARAMETERS(INTEGER(writer->tallied.at[i]), INTEGER(tally->counts[ENTRY_EVENT]),
                                INTEGER(tally->counts[ENTRY_SPAN]),
                                INTEGER(tally->counts[ENTRY_GAUGE]), INTEGER(tally->earliest_ns),
                                INTEGER(tally->latest_ns)));
        if (tally->marks)
            database_run(database, SQL_FLAG_RUN,
                         PARAMETERS(INTEGER(tally->run), INTEGER(tally->marks & SHAPE_IS_ADMISSION),
                                    INTEGER(tally->marks & SHAPE_IS_RESPONSE)));
        *tally = (struct tally){.run = tally->run};
    }
    writer->tallied.count = 0;
}

static int commit(struct writer *writer)
{
    writer->in_transaction = false;
    return database_script(writer->database, SQL_COMMIT);
}

int writer_commit(struct writer *writer, const struct recording *recording)
{
    flush_with_tallies(writer);
    database_run(writer->database, SQL_SAVE_POSITION,
                 PARAMETERS(INTEGER(recording->id), INTEGER(recording->loaded.segment),
                            INTEGER(recording->loaded.offset)));
    return commit(writer);
}

int64_t writer_next_due_ns(const struct writer *writer)
{
    return settler_next_due_ns(writer->settler);
}

void writer_checkpoint(struct writer *writer)
{
    sqlite3_wal_checkpoint_v2(writer->database->connection, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL,
                              NULL);
}

int writer_finish(struct writer *writer, int64_t ended_ns, enum writer_pairing pairing,
                  const struct progress *progress)
{
    flush_with_tallies(writer);
    if (pairing == WRITER_PAIR_TOUCHED)
        settler_settle_quiet(writer->settler, INT64_MAX, progress);
    for (uint32_t run = 0; pairing == WRITER_PAIR_RUNS && run < writer->runs.count; run++) {
        if (writer->runs.at[run].open)
            settler_settle_run(writer->settler, run, progress);
    }
    /* What is left are ends whose begins were lost, and are counted as such. */
    database_run(writer->database, SQL_DELETE_EARLY_ENDS, PARAMETERS(INTEGER(true)));
    for (size_t i = 0; i < writer->recordings.count; i++)
        database_run(writer->database, SQL_FINISH_RECORDING,
                     PARAMETERS(INTEGER(writer->recordings.at[i]), INTEGER(ended_ns)));
    return commit(writer);
}

bool writer_leave_wal(struct writer *writer)
{
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + LEAVE_WAL_TIMEOUT_MS * HT_MS;

    /* SQLite does not wait for readers here, and most of them are gone in a moment. */
    while (sqlite3_exec(writer->database->connection, SQL_LEAVE_WAL, NULL, NULL, NULL)) {
        if (ht_clock_ns(CLOCK_MONOTONIC) > deadline_ns) {
            writer_checkpoint(writer);
            return false;
        }
        ht_clock_sleep(10 * HT_MS);
    }
    return true;
}
