/* A connection to a trace. The first failure sticks, so a caller checks once, after many calls. */
#pragma once

#include <sqlite3.h>

#include "proto/record.h"
#include "storage/filesystem.h"
#include "storage/job.h"
#include "storage/text.h"

enum {
    DATABASE_PAGE_BYTES = 16384,
    DATABASE_BUSY_TIMEOUT_MS = 5000,
};

enum database_mode {
    DATABASE_READ,
    DATABASE_WRITE,     /* creates the trace if need be */
    DATABASE_TEMPORARY, /* an unnamed file that goes with the connection */
};

struct database_statement {
    const char *sql;
    sqlite3_stmt *statement;
};

struct database {
    sqlite3 *connection;
    char *path;
    enum database_mode mode;
    struct filesystem filesystem;
    int error;
    ARRAY(struct database_statement) statements;
    bool takes_requests; /* the request iterator has registered its functions */

    /* While this runs, all of the above is its own. Running a statement waits for it. */
    struct job job;
};

static inline int database_wait(struct database *database)
{
    job_wait(&database->job);
    return database->error;
}

/* Does not wait, and so learns of the job's failure only later. */
static inline int database_known_error(const struct database *database)
{
    return database->job.is_running ? 0 : database->error;
}

struct parameter {
    int64_t integer;
    struct text text;
};

/* HT_NO_VALUE and absent text are NULL. */
#define INTEGER(value) {.integer = (int64_t)(value)}
#define STRING(value) {.integer = HT_NO_VALUE, .text = (value)}
#define OPTIONAL(value) INTEGER((value) ? (int64_t)(value) : HT_NO_VALUE)

/* Gives database_query and database_run their last two arguments. Text is not copied. */
#define PARAMETERS(...) \
    (const struct parameter[]){__VA_ARGS__}, COUNT_OF(((struct parameter[]){__VA_ARGS__}))
#define NO_PARAMETERS NULL, 0

/* Refuses, untouched, a file that is not a trace of a format that this version knows. */
int database_open(struct database **result, const char *path, enum database_mode mode);

/* A temporary copy of what the connection sees. */
int database_duplicate(struct database **result, struct database *source);

/* Whether its file was renamed, replaced or deleted. */
bool database_has_moved(struct database *database);

/* A second connection to the same file, for another thread. NULL unless the file is local, and
 * still has its name. */
struct database *database_open_again(struct database *database);

/* Likewise, and it sees just what this one does for as long as this one's transaction lasts. NULL
 * where that is not certain, as in WAL mode. */
struct database *database_open_twin(struct database *database);

/* Lets the job end first, and disregards its failure. */
void database_close(struct database *database);

/* Looks through a trace for damage, before anything is written to it. One that is missing passes,
 * as does one so large that the check would keep a collector from starting for seconds. */
int database_check(const char *path);

/* Deletes a closed trace, with what SQLite leaves beside it after a failure or for a reader. */
void database_remove(const char *path);

/* Records the connection's last error, unless one is recorded, and returns the recorded one. */
int database_fail(struct database *database);
int database_fail_damaged(struct database *database, const char *what);

int database_script(struct database *database, const char *sql);

/* Statements are kept by the address of their text. NULL after a failure. */
sqlite3_stmt *database_query(struct database *database, const char *sql,
                             const struct parameter *parameters, size_t count);

/* False, with the statement reset, at the end of the rows and on failure. */
bool database_step(struct database *database, sqlite3_stmt *statement);

/* Returns the first column of the first row, or 0. */
int64_t database_run(struct database *database, const char *sql, const struct parameter *parameters,
                     size_t count);

/* Runs an INSERT and returns the new row's id. */
int64_t database_insert(struct database *database, const char *sql,
                        const struct parameter *parameters, size_t count);

static inline int64_t value_integer(sqlite3_value *value)
{
    int64_t integer = sqlite3_value_int64(value);

    return !integer && sqlite3_value_type(value) == SQLITE_NULL ? HT_NO_VALUE : integer;
}

static inline struct text value_text(sqlite3_value *value)
{
    const char *at = (const char *)sqlite3_value_text(value);

    return (struct text){at, (size_t)sqlite3_value_bytes(value)};
}

static inline int64_t column_integer(sqlite3_stmt *statement, int column)
{
    return value_integer(sqlite3_column_value(statement, column));
}

static inline struct text column_text(sqlite3_stmt *statement, int column)
{
    return value_text(sqlite3_column_value(statement, column));
}
