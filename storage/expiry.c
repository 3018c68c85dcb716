/* Decides what has to go; the deleting is in sql/expire.sql. */
#include "storage/expiry.h"

#include "proto/clock.h"
#include "proto/limits.h"
#include "storage/entry.h"
#include "storage/sql.h"

#define TURN_NS HT_SECOND
/* Left free within --max-size for the next transaction, which then has no pages to move. */
#define HEADROOM_MAX_BYTES (INT64_C(128) << 20)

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

int expiry_init(struct expiry *expiry, struct database *database, struct retention retention)
{
    *expiry = (struct expiry){.retention = retention, .due_ns = INT64_MAX};
    if (!retention.age_ns && !retention.max_bytes)
        return 0;
    expiry->database = database;
    sqlite3_create_function(database->connection, "count_expired", 1, SQLITE_UTF8, expiry, NULL,
                            count_expired, finish_counting);
    return database_script(database, SQL_SET_UP_EXPIRY);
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

static void expire_chunk(struct expiry *expiry, int64_t id, struct order *cut)
{
    struct database *database = expiry->database;
    sqlite3_stmt *row;

    database_run(database, SQL_MOVE_HORIZON, PARAMETERS(INTEGER(id)));
    database_run(database, SQL_FIND_WAITED_FOR, PARAMETERS(INTEGER(HT_KEPT_OPEN_SPANS_MAX)));
    for (enum entry_kind kind = 0; kind < COUNT_OF(tables); kind++)
        expire_rows(expiry, kind);
    database_script(database, SQL_EXPIRE_REQUESTS);
    row = database_query(database, SQL_READ_SURVIVORS, NO_PARAMETERS);
    while (database_step(database, row))
        order_add(cut, column_integer(row, 0), 0);
    database_script(database, SQL_CLOSE_EXPIRED_CHUNK);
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

static int64_t allowed_bytes(struct retention retention)
{
    int64_t headroom_bytes = retention.max_bytes / 8;

    if (!retention.max_bytes)
        return INT64_MAX;
    return retention.max_bytes -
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
    return expiry->due_ns <= ht_clock_ns(CLOCK_REALTIME) ||
                   read_pages(expiry->database).used_bytes > allowed_bytes(expiry->retention)
               ? id
               : 0;
}

/* Free pages are used again, so returning them pays only when they are many, or must go. */
static bool is_too_large(const struct expiry *expiry, struct pages pages)
{
    int64_t free_bytes = pages.file_bytes - pages.used_bytes;

    if (expiry->retention.max_bytes && pages.file_bytes > expiry->retention.max_bytes)
        return free_bytes > 0;
    return free_bytes > pages.used_bytes / 2 + RETENTION_MIN_BYTES;
}

void expiry_run(struct expiry *expiry, struct chunk *chunk, struct expiry_outcome *outcome)
{
    struct database *database = expiry->database;
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + TURN_NS;
    size_t unswept = 0;

    expiry->is_behind = false;
    if (!database)
        return;
    for (int64_t id; !expiry->is_behind && (id = choose_chunk(expiry));) {
        if (id == chunk->id)
            chunk_close(chunk);
        expire_chunk(expiry, id, outcome->cut);
        outcome->has_expired = true;
        /* The dictionaries may be what takes the room, so sweep before all chunks are gone. */
        if (++unswept % 4 == 0)
            outcome->has_swept |= sweep(expiry);
        expiry->is_behind = ht_clock_ns(CLOCK_MONOTONIC) > deadline_ns;
    }
    if (unswept)
        outcome->has_swept |= sweep(expiry);
    while (!expiry->is_behind && is_too_large(expiry, read_pages(database))) {
        database_script(database, SQL_RETURN_PAGES);
        expiry->is_behind = ht_clock_ns(CLOCK_MONOTONIC) > deadline_ns + TURN_NS;
    }
}

void expiry_shrink(struct expiry *expiry)
{
    if (expiry->database)
        database_script(expiry->database, SQL_RETURN_ALL_PAGES);
}
