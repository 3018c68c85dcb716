/* Moves a trace's stamps onto one clock, and back. */
#include "storage/clocks.h"

#include "storage/dictionary.h"
#include "storage/entry.h"
#include "storage/id_pool.h"
#include "storage/sql.h"

static const char *const status_names[] = {
    [HOST_IS_REFERENCE] = "reference", [HOST_IS_ALIGNED] = "aligned",
    [HOST_IS_BOUNDED] = "bounded",     [HOST_IS_INCONSISTENT] = "inconsistent",
    [HOST_IS_UNALIGNED] = "unaligned", [HOST_IS_TRUSTED] = "trusted",
};

struct retiming {
    struct database *database;
    bool is_undoing;
    ARRAY(struct correction) corrections; /* by recording */
    ARRAY(int64_t) moving;                /* by thread: its recording, if that has a correction */
    struct dictionary roundings;          /* by row and field */
};

const char *clock_status_name(enum clock_status status)
{
    return status_names[status];
}

static int64_t storable(__int128 ns)
{
    return ns >= TIME_LIMIT_NS    ? TIME_LIMIT_NS - 1
           : ns <= -TIME_LIMIT_NS ? 1 - TIME_LIMIT_NS
                                  : (int64_t)ns;
}

int64_t correction_apply(const struct correction *correction, int64_t raw_ns)
{
    __int128 since_ns = (__int128)raw_ns - correction->at_ns;

    return storable((__int128)raw_ns - correction->offset_ns -
                    since_ns * correction->drift_ppt / DRIFT_UNIT);
}

/* A fast clock has two readings for some of the trace's nanoseconds, so this may miss by one. */
static int64_t correction_undo(const struct correction *correction, int64_t time_ns)
{
    __int128 since_ns = (__int128)time_ns + correction->offset_ns - correction->at_ns;
    int64_t raw_ns =
        storable(correction->at_ns + since_ns * DRIFT_UNIT / (DRIFT_UNIT - correction->drift_ppt));

    return storable((__int128)raw_ns + time_ns - correction_apply(correction, raw_ns));
}

bool clocks_are_stored(struct database *database)
{
    return database_run(database, SQL_HAS_CLOCKS, NO_PARAMETERS);
}

static struct correction correction_from_row(struct database *database, sqlite3_stmt *row,
                                             int first)
{
    struct correction correction = {column_integer(row, first), column_integer(row, first + 1),
                                    column_integer(row, first + 2)};

    if (correction.drift_ppt >= -DRIFT_MAX && correction.drift_ppt <= DRIFT_MAX)
        return correction;
    database_fail_damaged(database, "a clock has an impossible drift");
    return (struct correction){0};
}

struct host_clock clock_from_row(struct database *database, sqlite3_stmt *row)
{
    struct host_clock clock = {.run = (uint32_t)column_integer(row, 0),
                               .host = column_text(row, 1),
                               .status = HOST_IS_UNALIGNED,
                               .reference = column_text(row, 3),
                               .hops = column_integer(row, 4),
                               .correction = correction_from_row(database, row, 5),
                               .error_ns = column_integer(row, 8),
                               .tight_error_ns = column_integer(row, 9),
                               .min_offset_ns = column_integer(row, 10),
                               .max_offset_ns = column_integer(row, 11)};

    for (enum clock_status status = 0; status < COUNT_OF(status_names); status++) {
        if (text_equals(column_text(row, 2), text_of(status_names[status])))
            clock.status = status;
    }
    return clock;
}

static struct text key_of(const char *field)
{
    return (struct text){field, 1};
}

static int64_t retime(struct retiming *retiming, const struct correction *correction, char field,
                      uint64_t row, int64_t stamp_ns)
{
    struct dictionary *roundings = &retiming->roundings;
    int64_t time_ns;
    int64_t missed_ns;

    if (retiming->is_undoing) {
        uint32_t number = dictionary_find(roundings, row, key_of(&field));

        return storable((__int128)correction_undo(correction, stamp_ns) +
                        (number ? *dictionary_value(roundings, number) : 0));
    }
    time_ns = correction_apply(correction, stamp_ns);
    missed_ns = stamp_ns - correction_undo(correction, time_ns);
    if (missed_ns)
        *dictionary_slot(roundings, row, key_of(&field)) = missed_ns;
    return time_ns;
}

static void sql_retimed(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct retiming *retiming = sqlite3_user_data(call);
    size_t recording = (size_t)sqlite3_value_int64(values[2]);
    int64_t stamp_ns = value_integer(values[3]);

    (void)count;
    if (stamp_ns == HT_NO_VALUE || recording >= retiming->corrections.count)
        sqlite3_result_value(call, values[3]);
    else
        sqlite3_result_int64(call, retime(retiming, &retiming->corrections.at[recording],
                                          (char)sqlite3_value_int(values[0]),
                                          (uint64_t)sqlite3_value_int64(values[1]), stamp_ns));
}

static void sql_moving(sqlite3_context *call, int count, sqlite3_value **values)
{
    const struct retiming *retiming = sqlite3_user_data(call);
    size_t thread = (size_t)sqlite3_value_int64(values[0]);

    (void)count;
    if (thread < retiming->moving.count && retiming->moving.at[thread])
        sqlite3_result_int64(call, retiming->moving.at[thread]);
}

static void read_corrections(struct retiming *retiming)
{
    struct database *database = retiming->database;
    sqlite3_stmt *row = database_query(database, SQL_READ_CORRECTIONS, NO_PARAMETERS);

    while (database_step(database, row)) {
        int64_t id = column_integer(row, 0);

        if (!id_is_plausible(database, id, 0))
            continue;
        array_extend(&retiming->corrections, (size_t)id + 1);
        retiming->corrections.at[id] = correction_from_row(database, row, 1);
    }
    row = database_query(database, SQL_READ_THREAD_RECORDINGS, NO_PARAMETERS);
    for (int64_t count = 0; database_step(database, row); count++) {
        int64_t id = column_integer(row, 0);
        size_t recording = (size_t)column_integer(row, 1);

        if (recording >= retiming->corrections.count ||
            !correction_moves(&retiming->corrections.at[recording]) ||
            !id_is_plausible(database, id, count))
            continue;
        array_extend(&retiming->moving, (size_t)id + 1);
        retiming->moving.at[id] = (int64_t)recording;
    }
}

static void read_roundings(struct retiming *retiming)
{
    sqlite3_stmt *row = database_query(retiming->database, SQL_READ_ROUNDINGS, NO_PARAMETERS);

    while (database_step(retiming->database, row))
        *dictionary_slot(&retiming->roundings, (uint64_t)column_integer(row, 1),
                         key_of(&(char){(char)column_integer(row, 0)})) = column_integer(row, 2);
}

static void write_roundings(const struct retiming *retiming)
{
    const struct dictionary *roundings = &retiming->roundings;

    for (uint32_t i = 0; i < roundings->entries.count; i++)
        database_run(retiming->database, SQL_INSERT_ROUNDING,
                     PARAMETERS(INTEGER(*dictionary_text(roundings, i + 1).at),
                                INTEGER(roundings->entries.at[i].tag),
                                INTEGER(roundings->entries.at[i].value)));
}

static void offer_functions(sqlite3 *connection, struct retiming *retiming)
{
    sqlite3_create_function(connection, "retimed", 4, SQLITE_UTF8, retiming,
                            retiming ? sql_retimed : NULL, NULL, NULL);
    sqlite3_create_function(connection, "moving", 1, SQLITE_UTF8, retiming,
                            retiming ? sql_moving : NULL, NULL, NULL);
}

static bool retime_all(struct database *database, bool is_undoing)
{
    struct retiming retiming = {.database = database, .is_undoing = is_undoing};
    bool moves;

    read_corrections(&retiming);
    moves = retiming.corrections.count;
    if (moves) {
        read_roundings(&retiming);
        offer_functions(database->connection, &retiming);
        database_script(database, SQL_RETIME);
        offer_functions(database->connection, NULL);
        database_script(database, SQL_COVER_CHUNKS);
    }
    if (!is_undoing)
        write_roundings(&retiming);
    array_free(&retiming.corrections);
    array_free(&retiming.moving);
    dictionary_free(&retiming.roundings);
    return moves;
}

bool clocks_store(struct database *database, const struct host_clock *clocks, size_t count)
{
    database_script(database, SQL_CREATE_CLOCKS);
    for (const struct host_clock *clock = clocks; clock < clocks + count; clock++)
        database_run(
            database, SQL_INSERT_CLOCK,
            PARAMETERS(INTEGER(clock->run), STRING(clock->host),
                       STRING(text_of(status_names[clock->status])), STRING(clock->reference),
                       INTEGER(clock->hops), INTEGER(clock->correction.at_ns),
                       INTEGER(clock->correction.offset_ns), INTEGER(clock->correction.drift_ppt),
                       INTEGER(clock->error_ns), INTEGER(clock->tight_error_ns),
                       INTEGER(clock->min_offset_ns), INTEGER(clock->max_offset_ns)));
    return retime_all(database, false);
}

bool clocks_remove(struct database *database)
{
    bool moves;

    if (!clocks_are_stored(database))
        return false;
    moves = retime_all(database, true);
    database_script(database, SQL_DROP_CLOCKS);
    return moves;
}
