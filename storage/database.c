/* Opens traces, checks their format, and runs statements. */
#include "storage/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/failure.h"
#include "storage/sql.h"

#define TEMPORARY_NAME "temporary trace"

enum {
    APPLICATION_ID = 0x686f7074,
    FORMAT = 1,
    CHECKED_MAX_BYTES = 128 << 20,
};

int database_fail(struct database *database)
{
    int code = sqlite3_errcode(database->connection);
    int cause = sqlite3_system_errno(database->connection);
    const char *message = sqlite3_errmsg(database->connection);

    if (database->error)
        return database->error;
    if (code == SQLITE_NOTADB)
        database->error = fail(EINVAL, "%s: not a hoptrace trace: %s", database->path, message);
    else if (code == SQLITE_CORRUPT)
        database_fail_damaged(database, message);
    else if (code == SQLITE_FULL && database->mode != DATABASE_WRITE)
        database->error = fail(EIO, "the disk for temporary files is full; set SQLITE_TMPDIR to a "
                                    "folder with more room");
    else if ((code == SQLITE_CANTOPEN || code == SQLITE_IOERR) && cause)
        database->error = fail(cause, "%s: %s: %s", database->path, message, strerror(cause));
    else
        database->error =
            fail(code == SQLITE_BUSY ? EBUSY : EIO, "%s: %s", database->path, message);
    return database->error;
}

int database_fail_damaged(struct database *database, const char *what)
{
    if (!database_wait(database))
        database->error = fail(EBADMSG, "%s: the trace is damaged: %s", database->path, what);
    return database->error;
}

int database_script(struct database *database, const char *sql)
{
    if (!database_wait(database) &&
        sqlite3_exec(database->connection, sql, NULL, NULL, NULL) != SQLITE_OK)
        database_fail(database);
    return database->error;
}

static sqlite3_stmt *prepared(struct database *database, const char *sql)
{
    sqlite3_stmt *statement;

    if (database_wait(database))
        return NULL;
    for (size_t i = database->statements.count; i-- > 0;) {
        if (database->statements.at[i].sql == sql) {
            sqlite3_reset(database->statements.at[i].statement);
            return database->statements.at[i].statement;
        }
    }
    if (sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                           NULL) != SQLITE_OK) {
        database_fail(database);
        return NULL;
    }
    *array_push(&database->statements) = (struct database_statement){sql, statement};
    return statement;
}

static void bind(sqlite3_stmt *statement, int index, struct parameter value)
{
    if (value.text.at)
        sqlite3_bind_text(statement, index, value.text.at, (int)value.text.bytes, SQLITE_STATIC);
    else if (value.integer != HT_NO_VALUE)
        sqlite3_bind_int64(statement, index, value.integer);
    else
        sqlite3_bind_null(statement, index);
}

sqlite3_stmt *database_query(struct database *database, const char *sql,
                             const struct parameter *parameters, size_t count)
{
    sqlite3_stmt *statement = prepared(database, sql);

    for (size_t i = 0; statement && i < count; i++)
        bind(statement, (int)i + 1, parameters[i]);
    return statement;
}

bool database_step(struct database *database, sqlite3_stmt *statement)
{
    int result = !database_wait(database) && statement ? sqlite3_step(statement) : SQLITE_DONE;

    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        database_fail(database);
    sqlite3_reset(statement);
    return false;
}

int64_t database_run(struct database *database, const char *sql, const struct parameter *parameters,
                     size_t count)
{
    sqlite3_stmt *statement = database_query(database, sql, parameters, count);
    int64_t value = 0;

    if (database_step(database, statement)) {
        value = sqlite3_column_int64(statement, 0);
        sqlite3_reset(statement);
    }
    return value;
}

int64_t database_insert(struct database *database, const char *sql,
                        const struct parameter *parameters, size_t count)
{
    database_run(database, sql, parameters, count);
    return database->error ? 0 : sqlite3_last_insert_rowid(database->connection);
}

static int create_trace(struct database *database)
{
    database_script(database, SQL_SET_UP_FILE);
    database_script(database, SQL_BEGIN_WRITING);
    database_script(database, SQL_MARK_FORMAT);
    database_script(database, SQL_CREATE_TABLES);
    database_script(database, SQL_CREATE_VIEWS);
    return database_script(database, SQL_COMMIT);
}

/* A writer that was killed outside WAL mode leaves a journal, which only a writing connection can
 * roll back. */
static void roll_back_if_needed(struct database *database, const char *vfs)
{
    sqlite3 *writing = NULL;

    if (database->error ||
        sqlite3_exec(database->connection, SQL_READ_FORMAT, NULL, NULL, NULL) != SQLITE_READONLY ||
        sqlite3_extended_errcode(database->connection) != SQLITE_READONLY_ROLLBACK)
        return;
    if (sqlite3_open_v2(sqlite3_db_filename(database->connection, "main"), &writing,
                        SQLITE_OPEN_READWRITE, vfs) == SQLITE_OK)
        sqlite3_exec(writing, SQL_READ_FORMAT, NULL, NULL, NULL);
    sqlite3_close(writing);
}

static int check_marks(const char *path, int64_t application, int64_t format)
{
    if (application != APPLICATION_ID || format < 1)
        return fail(EINVAL, "%s: an SQLite database, but not a hoptrace trace", path);
    if (format > FORMAT)
        return fail(
            EPROTO,
            "%s: written by hoptrace format %lld, this one reads up to %d; upgrade hoptrace", path,
            (long long)format, FORMAT);
    return 0;
}

static int check_format(struct database *database, enum database_mode mode)
{
    sqlite3_stmt *row;
    int64_t application, format, objects;

    row = database_query(database, SQL_READ_FORMAT, NO_PARAMETERS);
    if (!database_step(database, row))
        return database_fail(database);
    application = column_integer(row, 0);
    format = column_integer(row, 1);
    objects = column_integer(row, 2);
    sqlite3_reset(row);
    if (application == 0 && objects == 0 && mode != DATABASE_READ)
        return create_trace(database);
    if (application == 0 && objects == 0)
        return fail(ENODATA, "%s: an empty database, not a hoptrace trace", database->path);
    return check_marks(database->path, application, format);
}

static int32_t big_endian_at(const unsigned char *at)
{
    return (int32_t)((uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3]);
}

/* Merely opening a database in WAL mode makes files beside it, so look at its header first. */
static int check_header(const char *path)
{
    enum {
        WAL_AT = 18,
        SCHEMA_AT = 40,
        FORMAT_AT = 60,
        APPLICATION_AT = 68
    };
    unsigned char header[100] = "";
    struct stat status;
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return 0;
    (void)!read(fd, header, sizeof(header));
    close(fd);
    if (memcmp(header, "SQLite format 3", 16) != 0 || header[WAL_AT] != 2 ||
        !big_endian_at(header + SCHEMA_AT))
        return 0;
    return check_marks(path, big_endian_at(header + APPLICATION_AT),
                       big_endian_at(header + FORMAT_AT));
}

/* Where locks fail, SQLite must do without, and the spool's lock alone keeps others away. */
static const char *choose_vfs(const struct database *database, enum database_mode mode)
{
    int flags = mode == DATABASE_READ ? O_RDONLY : O_RDWR | O_CREAT;
    int fd = database->filesystem.shared_kind ? open(database->path, flags | O_CLOEXEC, 0644) : -1;
    bool has_locks = fd < 0 || filesystem_has_locks(fd);

    if (fd >= 0)
        close(fd);
    return has_locks ? NULL : "unix-none";
}

int database_open(struct database **result, const char *path, enum database_mode mode)
{
    int flags =
        mode == DATABASE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    struct database *database;
    CLEANUP(buffer_free) struct buffer name = {0};
    const char *vfs;
    int error = mode == DATABASE_TEMPORARY ? 0 : check_header(path);

    if (error)
        return error;
    database = allocate_zeroed(sizeof(*database));
    database->path = text_copy(text_of(mode == DATABASE_TEMPORARY ? TEMPORARY_NAME : path));
    database->mode = mode;
    /* To SQLite, ":memory:" and "file:..." are not file names. */
    if (mode != DATABASE_TEMPORARY) {
        buffer_printf(&name, "%s%s", path[0] == '/' ? "" : "./", path);
        database->filesystem = filesystem_of(path);
    }
    vfs = choose_vfs(database, mode);
    if (sqlite3_open_v2(buffer_string(&name), &database->connection, flags | SQLITE_OPEN_NOMUTEX,
                        vfs) != SQLITE_OK)
        database_fail(database);
    sqlite3_busy_timeout(database->connection, DATABASE_BUSY_TIMEOUT_MS);
    if (mode == DATABASE_TEMPORARY)
        database_script(database, SQL_SET_UP_TEMPORARY);
    if (mode == DATABASE_READ)
        roll_back_if_needed(database, vfs);
    error = check_format(database, mode);
    if (!error)
        error = database_script(database, SQL_SET_UP_CONNECTION);
    if (error) {
        database_close(database);
        return error;
    }
    *result = database;
    return 0;
}

int database_duplicate(struct database **result, struct database *source)
{
    struct database *copy;
    sqlite3_backup *backup;
    int error = database_open(&copy, NULL, DATABASE_TEMPORARY);

    if (error)
        return error;
    backup = sqlite3_backup_init(copy->connection, "main", source->connection, "main");
    if (backup)
        sqlite3_backup_step(backup, -1);
    if (!backup || sqlite3_backup_finish(backup) != SQLITE_OK) {
        error = sqlite3_errcode(copy->connection) == SQLITE_FULL
                    ? database_fail(copy)
                    : fail(EIO, "%s: cannot make a temporary copy: %s", source->path,
                           sqlite3_errmsg(copy->connection));
        database_close(copy);
        return error;
    }
    /* Any damage that is found in it is the source's. */
    free(copy->path);
    copy->path = text_copy(text_of(source->path));
    *result = copy;
    return 0;
}

bool database_has_moved(struct database *database)
{
    int answer = false;

    sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &answer);
    return answer;
}

/* It skips database_open, whose look at the header would drop the process's locks on the file. */
struct database *database_open_again(struct database *database)
{
    int flags = database->mode == DATABASE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
    struct database *again;

    if (database_wait(database) || database->mode == DATABASE_TEMPORARY ||
        database->filesystem.shared_kind)
        return NULL;
    again = allocate_zeroed(sizeof(*again));
    again->path = text_copy(text_of(database->path));
    again->mode = database->mode;
    if (sqlite3_open_v2(sqlite3_db_filename(database->connection, "main"), &again->connection,
                        flags | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK &&
        !database_has_moved(database) && !database_has_moved(again))
        return again;
    database_close(again);
    return NULL;
}

/* Outside WAL mode, a connection that has read keeps every writer out until its transaction ends.
 */
static bool holds_file_still(struct database *database)
{
    return !sqlite3_get_autocommit(database->connection) &&
           database_run(database, SQL_IS_OUTSIDE_WAL, NO_PARAMETERS);
}

struct database *database_open_twin(struct database *database)
{
    struct database *twin = database->mode == DATABASE_READ && holds_file_still(database)
                                ? database_open_again(database)
                                : NULL;

    if (twin && !database_script(twin, SQL_SET_UP_CONNECTION) &&
        !database_script(twin, SQL_BEGIN_READING) && holds_file_still(twin))
        return twin;
    database_close(twin);
    return NULL;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    job_free(&database->job);
    for (size_t i = 0; i < database->statements.count; i++)
        sqlite3_finalize(database->statements.at[i].statement);
    sqlite3_close(database->connection);
    array_free(&database->statements);
    free(database->path);
    free(database);
}

void database_remove(const char *path)
{
    static const char *const suffixes[] = {"", "-journal", "-wal", "-shm"};

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        CLEANUP(buffer_free) struct buffer file = {0};

        buffer_printf(&file, "%s%s", path, suffixes[i]);
        unlink(buffer_string(&file));
    }
}

int database_check(const char *path)
{
    struct database *database;
    struct stat status;
    sqlite3_stmt *row;
    int error;

    if (stat(path, &status) < 0 || status.st_size > CHECKED_MAX_BYTES)
        return 0;
    error = database_open(&database, path, DATABASE_READ);
    if (error)
        return error == -ENODATA ? 0 : error;
    row = database_query(database, SQL_CHECK_PAGES, NO_PARAMETERS);
    while (database_step(database, row)) {
        if (!text_equals(column_text(row, 0), TEXT("ok")))
            database_fail_damaged(database, "PRAGMA quick_check fails");
    }
    error = database->error;
    database_close(database);
    return error;
}
