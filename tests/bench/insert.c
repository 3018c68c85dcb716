/* The floor for storage: five integers a row, 128 rows a statement, with the trace's settings. */
#include <sqlite3.h>
#include <stdio.h>

#include "proto/clock.h"
#include "storage/text.h"

enum {
    COLUMNS = 5,
    STATEMENT_ROWS = 128,
    TRANSACTION_ROWS = 1 << 19,
};

static void check(sqlite3 *connection, bool succeeded)
{
    if (!succeeded) {
        fprintf(stderr, "insert: %s\n", sqlite3_errmsg(connection));
        exit(1);
    }
}

static void run(sqlite3 *connection, const char *sql)
{
    check(connection, sqlite3_exec(connection, sql, NULL, NULL, NULL) == SQLITE_OK);
}

/* insert PATH ROWS */
int main(int argc, char **argv)
{
    CLEANUP(buffer_free) struct buffer sql = {0};
    int64_t time_ns = ht_clock_ns(CLOCK_REALTIME);
    sqlite3_stmt *insert;
    sqlite3 *connection;

    if (argc != 3)
        return 2;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_open_v2(argv[1], &connection,
                    SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
    run(connection, "PRAGMA page_size = 16384; PRAGMA cache_size = -16384;"
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "PRAGMA wal_autocheckpoint = 2048; CREATE TABLE t (a, b, c, d, e); BEGIN");
    buffer_add(&sql, TEXT("INSERT INTO t VALUES (?,?,?,?,?)"));
    buffer_add_repeated(&sql, TEXT(",(?,?,?,?,?)"), STATEMENT_ROWS - 1);
    check(connection,
          sqlite3_prepare_v2(connection, buffer_string(&sql), -1, &insert, NULL) == SQLITE_OK);
    for (long row = 0, rows = strtol(argv[2], NULL, 10); row < rows;) {
        for (int i = 0; i < STATEMENT_ROWS; i++, row++) {
            const int64_t values[COLUMNS] = {time_ns + row, row / 32, 2 + row % 2, 2, row % 16};

            for (int column = 0; column < COLUMNS; column++)
                sqlite3_bind_int64(insert, i * COLUMNS + column + 1, values[column]);
        }
        check(connection, sqlite3_step(insert) == SQLITE_DONE);
        sqlite3_reset(insert);
        if (row % TRANSACTION_ROWS == 0)
            run(connection, "COMMIT; BEGIN");
    }
    run(connection, "COMMIT");
    sqlite3_finalize(insert);
    return sqlite3_close(connection);
}
