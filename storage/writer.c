/* Opens a writer, and runs its transactions: flush, expire, commit, finish. */
#include "proto/clock.h"
#include "proto/limits.h"
#include "storage/sql.h"
#include "storage/writer_state.h"

#define LOG_LIMIT_MIN_BYTES (INT64_C(2) << 20)
#define LOG_LIMIT_MAX_BYTES (INT64_C(256) << 20)

/* The database's job passes NULL for the chunk, in which its owner is staging rows. */
static void begin(struct writer *writer, struct chunk *chunk)
{
    sqlite3_stmt *row;

    database_run(writer->database, SQL_BEGIN_WRITING, NO_PARAMETERS);
    row = database_query(writer->database, SQL_HIGHEST_IDS, NO_PARAMETERS);
    while (database_step(writer->database, row)) {
        writer->inserter.last_event = column_integer(row, 0);
        writer->inserter.last_span = column_integer(row, 1);
        writer->inserter.last_gauge = column_integer(row, 2);
        writer->inserter.has_early_ends = column_integer(row, 5);
        if (chunk) {
            chunk->last_request = column_integer(row, 3);
            chunk->id = column_integer(row, 4) + !chunk->row_count;
        }
    }
}

struct database *writer_transaction(struct writer *writer)
{
    if (writer->mode == WRITER_LIVE && writer->database->job.is_running) {
        chunk_hurry(&writer->chunk);
        settler_help(writer->settler, &writer->database->job);
    }
    database_wait(writer->database);
    if (!writer->in_transaction) {
        writer->in_transaction = true;
        begin(writer, &writer->chunk);
    }
    return writer->database;
}

/* Returns when the requests were touched. */
static int64_t insert_sealed(struct writer *writer)
{
    int64_t now_ns;

    inserter_run(&writer->inserter, &writer->chunk.sealed);
    now_ns = ht_clock_ns(CLOCK_MONOTONIC);
    if (writer->mode == WRITER_LIVE)
        settler_touch(writer->settler, &writer->inserter.touched, writer->chunk.sealed.chunk,
                      now_ns);
    return now_ns;
}

/* As the database's job, it may use only what is sealed, the inserter and the settler. */
static int store_sealed(void *context)
{
    struct writer *writer = context;

    return settler_hold_quiet(writer->settler, insert_sealed(writer));
}

static void seal(struct writer *writer)
{
    if (request_ids_resolve(&writer->requests, &writer->chunk)) {
        for (size_t i = 0; i < writer->tallied.count; i++) {
            struct tally *tally = &writer->tallies.at[writer->tallied.at[i]];

            tally->last.request = request_ids_correct(&writer->requests, tally->last.request);
        }
    }
    chunk_seal(&writer->chunk);
    settler_learn(writer->settler, writer->shapes.pool.fresh, writer->thread_ids.fresh);
    writer->shapes.pool.fresh = writer->thread_ids.fresh = (struct id_range){0};
}

void writer_flush(struct writer *writer)
{
    chunk_prepare(&writer->chunk);
    writer_transaction(writer);
    seal(writer);
    settler_settle_quiet(writer->settler, insert_sealed(writer), NULL);
    request_ids_remember(&writer->requests, &writer->chunk);
}

static int seal_for_job(void *context)
{
    struct writer *writer = context;

    seal(writer);
    request_ids_make_room(&writer->requests, &writer->chunk);
    settler_take_turns(writer->settler);
    return writer->database->error;
}

static void start_job(struct writer *writer, int (*prepare)(void *), int (*run)(void *))
{
    chunk_prepare(&writer->chunk);
    if (writer->mode == WRITER_LIVE)
        chunk_pace(&writer->chunk);
    settler_help(writer->settler, &writer->database->job);
    job_follow(&writer->database->job, prepare, run, writer);
    journal_hasten(&writer->journal);
    request_ids_remember(&writer->requests, &writer->chunk);
}

void writer_start_flush(struct writer *writer)
{
    start_job(writer, seal_for_job, store_sealed);
}

static int commit(struct writer *writer)
{
    writer->in_transaction = false;
    database_run(writer->database, SQL_COMMIT, NO_PARAMETERS);
    return writer->database->error;
}

static void load_dictionaries(struct writer *writer)
{
    struct database *database = writer_transaction(writer);

    shapes_load(&writer->shapes, database);
    id_pool_load(&writer->thread_ids, database, SQL_THREAD_IDS);
    id_pool_load(&writer->process_ids, database, SQL_PROCESS_IDS);
    writer_forget_threads(writer);
    settler_forget(writer->settler);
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
    inserter_init(&writer->inserter, database);
    writer->settler = settler_new(database, &writer->inserter.recent,
                                  mode == WRITER_LIVE ? HT_LIVE_PAIRED_MAX : 0);
    expiry_init(&writer->expiry, database, (struct retention){0});
    if (mode == WRITER_LIVE) {
        journal_begin(&writer->journal, database);
        writer->inserter.recent.at = allocate_zeroed(RECENT_EVENTS * sizeof(struct recent_event));
    }
    chunk_init(&writer->chunk, database, &writer->shapes.pool, &writer->thread_ids);
    load_dictionaries(writer);
    writer->first_chunk = writer->chunk.id;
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

    database_wait(database);
    inserter_free(&writer->inserter);
    journal_free(&writer->journal);
    expiry_free(&writer->expiry);
    shapes_free(&writer->shapes);
    chunk_free(&writer->chunk);
    settler_free(writer->settler);
    id_pool_free(&writer->thread_ids);
    id_pool_free(&writer->process_ids);
    holdings_free(&writer->holdings);
    array_free(&writer->recordings);
    array_free(&writer->tallies);
    array_free(&writer->tallied);
    array_free(&writer->sealed_tallies);
    request_ids_free(&writer->requests);
    dictionary_free(&writer->threads);
    free(writer);
    return database;
}

void writer_close(struct writer *writer)
{
    if (writer)
        database_close(writer_release(writer));
}

/* Pairs what a writer that was killed, or failed, had left waiting. */
static void settle_leftovers(struct writer *writer, const struct recording *recording)
{
    if (recording->unpaired_chunk && !recording->finished)
        settler_settle_since(writer->settler, recording->unpaired_chunk, NULL);
}

static int64_t least_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int writer_go_live(struct writer *writer, const struct recording *recording,
                   struct retention retention, int64_t log_limit_bytes)
{
    struct disk disk = filesystem_disk_of(writer->database->path);
    struct retention fitted = {retention.age_ns, retention.max_bytes};

    database_run(writer_transaction(writer), SQL_GO_LIVE,
                 PARAMETERS(INTEGER(recording->id), OPTIONAL(retention.age_ns),
                            OPTIONAL(retention.max_bytes)));
    settle_leftovers(writer, recording);
    /* A copy of the main file alone then knows that it is unfinished. */
    if (!commit(writer))
        journal_insist_on_checkpoint(&writer->journal);
    if (retention.max_bytes)
        log_limit_bytes = least_of(log_limit_bytes, retention.max_bytes / 2);
    log_limit_bytes = least_of(log_limit_bytes, disk.total_bytes / 12);
    writer->journal.limit_bytes = least_of(log_limit_bytes, LOG_LIMIT_MAX_BYTES);
    if (writer->journal.limit_bytes < LOG_LIMIT_MIN_BYTES)
        writer->journal.limit_bytes = LOG_LIMIT_MIN_BYTES;
    if (retention.age_ns || retention.max_bytes)
        fitted.max_bytes = least_of(retention.max_bytes ? retention.max_bytes : INT64_MAX,
                                    RETENTION_MIN_BYTES + disk.total_bytes / 2);
    chunk_fit_retention(&writer->chunk, fitted);
    expiry_init(&writer->expiry, writer->database, retention);
    return writer->database->error;
}

/* This comes last in a transaction, so that nothing is added to what has been measured. */
static void expire(struct writer *writer)
{
    CLEANUP(order_free) struct order cut = {0};
    struct expiry_outcome outcome = {.cut = &cut};

    do {
        cut.count = 0;
        expiry_run(&writer->expiry, &writer->chunk, &outcome);
        order_sort(&cut);
        if (outcome.needs_pairing)
            settler_settle_now(writer->settler, &cut);
    } while (outcome.needs_pairing && !writer->database->error);
    if (outcome.has_swept)
        load_dictionaries(writer);
    writer->outcome =
        (struct commit_outcome){outcome.has_swept, writer->expiry.is_behind, outcome.is_for_disk};
    if (!outcome.has_expired)
        return;
    request_ids_forget(&writer->requests);
    inserter_note_touched(&writer->inserter, writer->chunk.id, &cut);
    /* As if long ago: there is nothing to wait for. */
    settler_touch(writer->settler, &cut, writer->chunk.id, 0);
}

struct commit_outcome writer_outcome(const struct writer *writer)
{
    return writer->outcome;
}

static void seal_position(struct writer *writer, const struct recording *recording)
{
    writer->sealed_position =
        (struct writer_position){recording->id, recording->loaded, writer->chunk.id};
}

static void save_sealed_position(struct writer *writer)
{
    const struct writer_position *position = &writer->sealed_position;

    database_run(writer->database, SQL_SAVE_POSITION,
                 PARAMETERS(INTEGER(position->recording), INTEGER(position->loaded.segment),
                            INTEGER(position->loaded.offset),
                            INTEGER(settler_unsettled_chunk(writer->settler, position->chunk))));
}

int writer_commit(struct writer *writer, const struct recording *recording)
{
    writer_flush(writer);
    writer_book_tallies(writer);
    expire(writer);
    atomic_store(&writer->puts_off_commit, false);
    seal_position(writer, recording);
    save_sealed_position(writer);
    return commit(writer);
}

static int seal_for_commit(void *context)
{
    struct writer *writer = context;
    int error = seal_for_job(writer);

    writer_seal_tallies(writer);
    seal_position(writer, writer->committing);
    return error;
}

/* Any statement of the owner's waits for all of this, and so falls into the next transaction. */
static int commit_sealed(void *context)
{
    struct writer *writer = context;

    store_sealed(writer);
    writer_book_sealed_tallies(writer);
    if (journal_affords_commit(&writer->journal)) {
        save_sealed_position(writer);
        database_run(writer->database, SQL_COMMIT, NO_PARAMETERS);
        begin(writer, NULL);
    } else {
        atomic_store(&writer->puts_off_commit, true);
    }
    return writer->database->error;
}

int writer_start_commit(struct writer *writer, const struct recording *recording)
{
    if (atomic_load(&writer->puts_off_commit))
        return 0;
    if (!writer->in_transaction)
        writer_transaction(writer);
    writer->committing = recording;
    start_job(writer, seal_for_commit, commit_sealed);
    return database_known_error(writer->database);
}

int64_t writer_next_due_ns(const struct writer *writer)
{
    int64_t expiry_ns = writer->expiry.due_ns;
    int64_t settling_ns;

    database_wait(writer->database);
    settling_ns = settler_next_due_ns(writer->settler);
    if (writer->expiry.is_behind)
        return 0;
    if (expiry_ns != INT64_MAX)
        expiry_ns += ht_clock_ns(CLOCK_MONOTONIC) - ht_clock_ns(CLOCK_REALTIME);
    return expiry_ns < settling_ns ? expiry_ns : settling_ns;
}

struct journal *writer_journal(struct writer *writer)
{
    return &writer->journal;
}

void writer_settle(struct writer *writer, const struct progress *progress)
{
    writer_flush(writer);
    if (writer->mode == WRITER_LIVE)
        settler_settle_quiet(writer->settler, INT64_MAX, progress);
    else
        settler_settle_since(writer->settler, writer->first_chunk, progress);
}

bool writer_has_several_hosts(struct writer *writer)
{
    return database_run(writer_transaction(writer), SQL_COUNT_HOSTS, NO_PARAMETERS) > 1;
}

int writer_read(struct writer *writer, struct trace **trace)
{
    writer_flush(writer);
    writer_book_tallies(writer);
    return trace_borrow(trace, writer->database);
}

int writer_store_clocks(struct writer *writer, const struct host_clock *clocks, size_t count)
{
    writer_flush(writer);
    writer_book_tallies(writer);
    holdings_free(&writer->holdings);
    if (clocks_store(writer->database, clocks, count))
        writer->first_chunk = 0;
    return writer->database->error;
}

int writer_remove_clocks(struct writer *writer)
{
    if (clocks_remove(writer_transaction(writer)))
        writer->first_chunk = 0;
    return writer->database->error;
}

int writer_finish(struct writer *writer, int64_t ended_ns, bool with_pairing,
                  const struct progress *progress)
{
    writer_flush(writer);
    writer_book_tallies(writer);
    if (with_pairing)
        writer_settle(writer, progress);
    /* What is left are ends whose begins were lost, and are counted as such. */
    database_run(writer->database, SQL_DELETE_ALL_EARLY_ENDS, NO_PARAMETERS);
    for (size_t i = 0; i < writer->recordings.count; i++)
        database_run(writer->database, SQL_FINISH_RECORDING,
                     PARAMETERS(INTEGER(writer->recordings.at[i]), INTEGER(ended_ns)));
    writer->recordings.count = 0;
    expiry_shrink(&writer->expiry);
    return commit(writer);
}

int writer_finish_abandoned(struct writer *writer, int64_t *last_id)
{
    struct recording recording = {0};

    while ((recording.id = database_run(writer_transaction(writer), SQL_FIND_UNFINISHED_RECORDING,
                                        PARAMETERS(INTEGER(recording.id)))) &&
           !writer_find_recording(writer, &recording)) {
        *last_id = recording.id;
        settle_leftovers(writer, &recording);
        /* One that never had a segment was never switched on. */
        if (recording.loaded.segment)
            writer_set_loss(writer, &(struct loss){writer_process(writer, &recording,
                                                                  SERIAL_UNKNOWN, HT_NO_VALUE),
                                                   TEXT("spool_gone"), HT_NO_VALUE, true});
    }
    if (!writer->recordings.count)
        return writer->database->error;
    writer_finish(writer, HT_NO_VALUE, false, NULL);
    settler_forget(writer->settler);
    return writer->database->error;
}

int writer_tidy(const char *path, int64_t *last_id)
{
    struct writer *writer;
    int error = writer_open(&writer, path, WRITER_BATCH);

    if (error)
        return error;
    writer_finish_abandoned(writer, last_id);
    error = writer->in_transaction ? commit(writer) : writer->database->error;
    if (!error)
        journal_end(&(struct journal){.database = writer->database});
    writer_close(writer);
    return error;
}
