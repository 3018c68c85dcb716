/* Checks a trace through its public views. */
#include "tests/fuzz/invariants.h"

#include <stdio.h>

#include "storage/failure.h"

void broken(const char *condition)
{
    fprintf(stderr, "broken: %s (last failure: %s)\n", condition, failure_message());
    abort();
}

void ignore_message(const char *message)
{
    (void)message;
}

struct writer *new_writer(void)
{
    struct writer *writer;

    require(writer_open(&writer, NULL, WRITER_TEMPORARY) == 0);
    return writer;
}

struct trace *trace_of(struct writer *writer)
{
    struct trace *trace;

    require(writer_finish(writer, HT_NO_VALUE, true, NULL) == 0);
    require(trace_adopt(&trace, writer_release(writer)) == 0);
    return trace;
}

int64_t check_trace(struct trace *trace)
{
    static const char all_rows[] =
        "SELECT json_valid(metadata), metadata, stage, event_name, request_id FROM events UNION "
        "ALL "
        "SELECT json_valid(metadata), metadata, stage, name, request_id FROM spans UNION ALL "
        "SELECT json_valid(metadata), metadata, stage, name, NULL FROM gauges";
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct database *database = trace->database;
    sqlite3_stmt *row = database_query(database, all_rows, NO_PARAMETERS);
    int64_t rows = 0;

    for (; database_step(database, row); rows++) {
        require(column_integer(row, 0) == 1);
        for (int i = 1; i < 5; i++)
            require(text_equals(text_sanitize(column_text(row, i), &scratch), column_text(row, i)));
    }
    require(database_run(database, "SELECT sum(stored) FROM processes", NO_PARAMETERS) == rows);
    require(!database_run(database, "SELECT sum(NOT json_valid(labels)) FROM processes",
                          NO_PARAMETERS));
    require(!database->error);
    return rows;
}
