/* Decides what has to go; the deleting is in sql/expire.sql. */
#include "storage/expiry.h"

#include "proto/clock.h"
#include "proto/limits.h"
#include "storage/entry.h"
#include "storage/sql.h"

#define TURN_NS HT_SECOND
/* Left free within --max-size for the next transaction, which then has no pages to move. */
#define HEADROOM_MAX_BYTES (INT64_C(128) << 20)

#define KEPT_OPEN_SPANS_MAX_BYTES (INT64_C(64) << 20)

enum {
    /* A sweep costs every cache its contents, so it waits for this many rows, or a quarter. */
    SWEEP_MIN_ROWS = 64,
    KEPT_PROCESS_BYTES = 64 << 10, /* of --max-size, for each that is kept */
};

static const struct {
    const char *count;
    const char *delete;
} tables[] = {
    [ENTRY_EVENT] = {SQL_COUNT_BY_THREAD " " SQL_FROM_EXPIRED_EVENTS,
                     SQL_DELETE " " SQL_FROM_EXPIRED_EVENTS},
    [ENTRY_GAUGE] = {SQL_COUNT_BY_THREAD " " SQL_FROM_EXPIRED_GAUGES,
                     SQL_DELETE " " SQL_FROM_EXPIRED_GAUGES},
    [ENTRY_SPAN] = {SQL_COUNT_BY_THREAD " " SQL_FROM_EXPIRED_SPANS,
                    SQL_DELETE " " SQL_FROM_EXPIRED_SPANS},
};

struct pages {
    int64_t file_bytes;
    int64_t used_bytes;
};

static void count_expired(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct expiry *expiry = sqlite3_user_data(call);
    int64_t thread = sqlite3_value_int64(values[0]);

    (void)count;
    if (thread <= 0 || !id_is_plausible(expiry->database, thread, (int64_t)expiry->counts.count))
        return;
    array_extend(&expiry->counts, (size_t)thread + 1);
    expiry->counts.at[thread]++;
}

static void finish_counting(sqlite3_context *call)
{
    (void)call;
}

void expiry_free(struct expiry *expiry)
{
    array_free(&expiry->counts);
}

static struct pages read_pages(struct database *database)
{
    sqlite3_stmt *row = database_query(database, SQL_READ_PAGES, NO_PARAMETERS);
    struct pages pages = {0};

    while (database_step(database, row))
        pages =
            (struct pages){column_integer(row, 0) * DATABASE_PAGE_BYTES,
                           (column_integer(row, 0) - column_integer(row, 1)) * DATABASE_PAGE_BYTES};
    return pages;
}

int expiry_init(struct expiry *expiry, struct database *database, struct retention retention)
{
    *expiry = (struct expiry){.retention = retention, .due_ns = INT64_MAX};
    if (!retention.age_ns && !retention.max_bytes)
        return 0;
    expiry->database = database;
    sqlite3_create_function(database->connection, "count_expired", 1, SQLITE_UTF8, expiry, NULL,
                            count_expired, finish_counting);
    expiry->committed_bytes = read_pages(database).file_bytes;
    return database_script(database, SQL_SET_UP_EXPIRY);
}

/* A trace that filled its disk could not expire anything, since deleting takes a commit too. So it
 * stops growing while there is still room for the log and the spool. */
static void find_bound(struct expiry *expiry)
{
    struct disk disk = filesystem_disk_of(expiry->database->path);
    int64_t spare_bytes = disk.free_bytes - disk_reserve_bytes(disk);
    int64_t max_bytes = expiry->retention.max_bytes ? expiry->retention.max_bytes : INT64_MAX;

    if (spare_bytes > 0 || !expiry->disk_is_low)
        expiry->bound_bytes = spare_bytes > max_bytes - expiry->committed_bytes
                                  ? max_bytes
                                  : expiry->committed_bytes + (spare_bytes > 0 ? spare_bytes : 0);
    expiry->disk_is_low = spare_bytes <= 0;
    if (expiry->bound_bytes > max_bytes)
        expiry->bound_bytes = max_bytes;
    if (expiry->bound_bytes < RETENTION_MIN_BYTES)
        expiry->bound_bytes = RETENTION_MIN_BYTES;
}

static void expire_rows(struct expiry *expiry, enum entry_kind kind)
{
    struct database *database = expiry->database;

    database_run(database, tables[kind].count, NO_PARAMETERS);
    for (size_t thread = 0; thread < expiry->counts.count; thread++) {
        int64_t counts[ENTRY_SPAN + 1] = {0};

        counts[kind] = expiry->counts.at[thread];
        if (counts[kind])
            database_run(database, SQL_BOOK_EXPIRED,
                         PARAMETERS(INTEGER(thread), INTEGER(counts[ENTRY_EVENT]),
                                    INTEGER(counts[ENTRY_GAUGE]), INTEGER(counts[ENTRY_SPAN])));
    }
    expiry->counts.count = 0;
    database_run(database, tables[kind].delete, NO_PARAMETERS);
}

/* Returns the bytes that the pairs of the requests that it cut take. */
static int64_t expire_chunk(struct expiry *expiry, int64_t id, struct order *cut)
{
    struct database *database = expiry->database;
    int64_t open_bytes = expiry->bound_bytes / 8 < KEPT_OPEN_SPANS_MAX_BYTES
                             ? expiry->bound_bytes / 8
                             : KEPT_OPEN_SPANS_MAX_BYTES;
    int64_t pair_bytes = 0;
    sqlite3_stmt *row;

    database_run(database, SQL_MOVE_HORIZON, PARAMETERS(INTEGER(id)));
    database_run(database, SQL_FIND_WAITED_FOR,
                 PARAMETERS(INTEGER(HT_KEPT_OPEN_SPANS_MAX), INTEGER(open_bytes)));
    for (enum entry_kind kind = 0; kind < COUNT_OF(tables); kind++)
        expire_rows(expiry, kind);
    database_script(database, SQL_EXPIRE_REQUESTS);
    row = database_query(database, SQL_READ_SURVIVORS, NO_PARAMETERS);
    while (database_step(database, row)) {
        order_add(cut, column_integer(row, 0), 0);
        pair_bytes += sqlite3_column_int64(row, 1);
    }
    database_script(database, SQL_CLOSE_EXPIRED_CHUNK);
    return pair_bytes;
}

static bool is_worth_sweeping(int64_t unused, int64_t all)
{
    return unused >= SWEEP_MIN_ROWS && unused >= all / 4;
}

static int64_t kept_processes(struct retention retention)
{
    int64_t fitting = retention.max_bytes / KEPT_PROCESS_BYTES;

    return fitting && fitting < HT_KEPT_PROCESSES_MAX ? fitting : HT_KEPT_PROCESSES_MAX;
}

/* Returns whether it did. */
static bool sweep(struct expiry *expiry)
{
    struct database *database = expiry->database;
    int64_t shapes = database_run(database, SQL_COUNT " " SQL_FROM_UNUSED_SHAPES, NO_PARAMETERS);
    int64_t threads = database_run(database, SQL_COUNT " " SQL_FROM_UNUSED_THREADS, NO_PARAMETERS);
    sqlite3_stmt *row = database_query(database, SQL_COUNT_DICTIONARY_ROWS, NO_PARAMETERS);
    bool is_due = false;

    while (database_step(database, row))
        is_due |= is_worth_sweeping(shapes, column_integer(row, 0)) ||
                  is_worth_sweeping(threads, column_integer(row, 1));
    database_run(database, SQL_FIND_FOLDING,
                 PARAMETERS(INTEGER(kept_processes(expiry->retention))));
    is_due |= sqlite3_changes(database->connection) >= SWEEP_MIN_ROWS;
    if (is_due) {
        database_run(database, SQL_DELETE " " SQL_FROM_UNUSED_SHAPES, NO_PARAMETERS);
        database_run(database, SQL_DELETE " " SQL_FROM_UNUSED_THREADS, NO_PARAMETERS);
        database_script(database, SQL_FOLD_PROCESSES);
    }
    database_run(database, SQL_FORGET_FOLDING, NO_PARAMETERS);
    return is_due;
}

/* Over what the bound allows; not positive if nothing is. */
static int64_t excess_bytes(const struct expiry *expiry)
{
    int64_t headroom_bytes = expiry->bound_bytes / 8;

    return read_pages(expiry->database).used_bytes - expiry->bound_bytes +
           (headroom_bytes < HEADROOM_MAX_BYTES ? headroom_bytes : HEADROOM_MAX_BYTES);
}

/* The oldest chunk if it has to go, else 0. */
static int64_t choose_chunk(struct expiry *expiry)
{
    sqlite3_stmt *row = database_query(expiry->database, SQL_OLDEST_CHUNK, NO_PARAMETERS);
    int64_t id = 0;

    expiry->due_ns = INT64_MAX;
    while (database_step(expiry->database, row)) {
        id = column_integer(row, 0);
        if (expiry->retention.age_ns && time_is_storable(column_integer(row, 1)))
            expiry->due_ns = column_integer(row, 1) + expiry->retention.age_ns;
    }
    return expiry->due_ns <= ht_clock_ns(CLOCK_REALTIME) || excess_bytes(expiry) > 0 ? id : 0;
}

/* Free pages are used again, so returning them pays only when they are many, or must go. */
static bool is_too_large(const struct expiry *expiry, struct pages pages)
{
    int64_t free_bytes = pages.file_bytes - pages.used_bytes;

    if (pages.file_bytes > expiry->bound_bytes)
        return free_bytes > 0;
    return free_bytes > pages.used_bytes / 2 + RETENTION_MIN_BYTES;
}

/* A trace that is within its bound stays so at every commit. One that is not gets there in turns.
 */
static bool must_pause(const struct expiry *expiry, int64_t deadline_ns)
{
    return ht_clock_ns(CLOCK_MONOTONIC) > deadline_ns &&
           (expiry->committed_bytes > expiry->bound_bytes ||
            read_pages(expiry->database).file_bytes <= expiry->bound_bytes);
}

static void expire_chunks(struct expiry *expiry, struct chunk *chunk,
                          struct expiry_outcome *outcome)
{
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + TURN_NS;
    int64_t first_excess_bytes = excess_bytes(expiry);
    bool has_stale_pairs = false;
    size_t count = 0;

    for (int64_t id;
         !expiry->is_behind && !outcome->needs_pairing && (id = choose_chunk(expiry));) {
        if (id == chunk->id)
            chunk_close(chunk);
        has_stale_pairs |= expire_chunk(expiry, id, outcome->cut) > expiry->bound_bytes / 32;
        outcome->has_expired = true;
        outcome->is_for_disk |=
            first_excess_bytes > 0 && expiry->bound_bytes != expiry->retention.max_bytes;
        /* The dictionaries may be what takes the room, so sweep before all chunks are gone. */
        if (++count % 4 == 0)
            outcome->has_swept |= sweep(expiry);
        /* So may a long request's pairs, which shrink only when it is paired again. */
        outcome->needs_pairing = has_stale_pairs && first_excess_bytes > 0 &&
                                 excess_bytes(expiry) <= first_excess_bytes / 2;
        expiry->is_behind = must_pause(expiry, deadline_ns);
    }
    if (count % 4)
        outcome->has_swept |= sweep(expiry);
}

void expiry_run(struct expiry *expiry, struct chunk *chunk, struct expiry_outcome *outcome)
{
    struct database *database = expiry->database;
    int64_t deadline_ns;

    expiry->is_behind = outcome->needs_pairing = false;
    if (!database)
        return;
    find_bound(expiry);
    expire_chunks(expiry, chunk, outcome);
    if (outcome->needs_pairing)
        return;
    deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + TURN_NS;
    while (!expiry->is_behind && is_too_large(expiry, read_pages(database))) {
        database_script(database, SQL_RETURN_PAGES);
        expiry->is_behind = must_pause(expiry, deadline_ns);
    }
    expiry->committed_bytes = read_pages(database).file_bytes;
}

void expiry_shrink(struct expiry *expiry)
{
    if (expiry->database)
        database_script(expiry->database, SQL_RETURN_ALL_PAGES);
}
