/* Prepares one read-only statement, behind temporary views if there are filters. */
#include "storage/query.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/sql.h"
#include "storage/statistics.h"

struct percentile_state {
    struct distribution samples;
    double fraction;
};

static bool is_number(sqlite3_value *value)
{
    int type = sqlite3_value_numeric_type(value);

    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void percentile_step(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct percentile_state *state = sqlite3_aggregate_context(call, sizeof(*state));
    double fraction = sqlite3_value_double(values[1]);

    (void)count;
    if (!state)
        sqlite3_result_error_nomem(call);
    else if (!is_number(values[1]) || fraction < 0 || fraction > 1)
        sqlite3_result_error(call, "percentile_cont: the fraction must be from 0 to 1", -1);
    else if (state->samples.count && fraction != state->fraction)
        sqlite3_result_error(call, "percentile_cont: the fraction must be the same in all rows",
                             -1);
    else if (is_number(values[0]))
        state->fraction = fraction,
        distribution_add(&state->samples, sqlite3_value_double(values[0]));
    else if (sqlite3_value_type(values[0]) != SQLITE_NULL)
        sqlite3_result_error(call, "percentile_cont: a value is not a number", -1);
}

static void percentile_final(sqlite3_context *call)
{
    struct percentile_state *state = sqlite3_aggregate_context(call, 0);

    if (!state)
        return;
    if (state->samples.count)
        sqlite3_result_double(
            call, distribution_percentile(&state->samples, state->fraction, PERCENTILE_LINEAR));
    distribution_free(&state->samples);
}

static void wanted(sqlite3_context *call, int count, sqlite3_value **values)
{
    const struct query_filter *filter = sqlite3_user_data(call);
    const struct text texts[] = {filter->run, filter->request, filter->stage};
    bool passes = sqlite3_value_type(values[3]) == SQLITE_BLOB ||
                  (sqlite3_value_int64(values[3]) >= filter->since_ns &&
                   sqlite3_value_int64(values[3]) <= filter->until_ns);

    (void)count;
    for (size_t i = 0; passes && i < COUNT_OF(texts); i++)
        passes = !texts[i].at || sqlite3_value_type(values[i]) == SQLITE_BLOB ||
                 text_equals(value_text(values[i]), texts[i]);
    sqlite3_result_int(call, passes);
}

/* SQLite calls ATTACH read-only, though it can create a file. */
static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    (void)context, (void)first, (void)second, (void)database, (void)view;
    return action == SQLITE_ATTACH ? SQLITE_DENY : SQLITE_OK;
}

static int query_failure(struct trace *trace)
{
    sqlite3 *connection = trace->database->connection;
    int code = sqlite3_errcode(connection);

    if (code == SQLITE_CORRUPT || code == SQLITE_FULL)
        return database_fail(trace->database);
    return fail(EINVAL, "SQL: %s", sqlite3_errmsg(connection));
}

int query_prepare(struct trace *trace, const char *sql, const struct query_filter *filter,
                  sqlite3_stmt **statement)
{
    sqlite3 *connection = trace->database->connection;
    sqlite3_stmt *second = NULL;
    int error = 0;

    sqlite3_create_function(connection, "percentile_cont", 2, SQLITE_UTF8, NULL, NULL,
                            percentile_step, percentile_final);
    if (filter->run.at || filter->request.at || filter->stage.at || filter->since_ns != INT64_MIN ||
        filter->until_ns != INT64_MAX) {
        sqlite3_create_function(connection, "wanted", 4, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                                (void *)filter, wanted, NULL, NULL);
        if (trace->clocks.count)
            database_script(trace->database, SQL_CREATE_FILTERED_CLOCKS);
        if (database_script(trace->database, SQL_CREATE_FILTERED_VIEWS))
            return trace->database->error;
    }
    sqlite3_set_authorizer(connection, authorize, NULL);
    if (sqlite3_prepare_v2(connection, sql, -1, statement, &sql) != SQLITE_OK)
        return query_failure(trace);
    if (!*statement)
        error = fail(EINVAL, "SQL: the query is empty");
    else if (!sqlite3_stmt_readonly(*statement))
        error = fail(EINVAL, "SQL: this would write, and queries are read-only");
    else if (sqlite3_prepare_v2(connection, sql, -1, &second, NULL) != SQLITE_OK || second)
        error = fail(EINVAL, "SQL: give one statement at a time");
    sqlite3_finalize(second);
    if (error)
        sqlite3_finalize(*statement);
    return error;
}

int query_step(struct trace *trace, sqlite3_stmt *statement)
{
    int result = sqlite3_step(statement);

    if (result == SQLITE_ROW || result == SQLITE_DONE)
        return result == SQLITE_ROW;
    return query_failure(trace);
}
