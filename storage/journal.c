/* Chooses the journal mode, and checkpoints. */
#include "storage/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "storage/sql.h"

#define CHECKPOINT_BYTES (INT64_C(32) << 20)
#define CACHE_BYTES (INT64_C(6) << 20) /* as SQL_ENTER_WAL sets it */
#define EMPTY_PATIENCE_NS HT_SECOND
#define END_PATIENCE_NS (500 * HT_MS)
#define INSIST_PATIENCE_NS (100 * HT_MS)
#define RETRY_NS (10 * HT_MS)

/* By SQLite's WAL file format: the size of the index's first block, and where that counts the
 * frames that checkpoints have moved. */
#define INDEX_BLOCK_BYTES 32768
#define INDEX_MOVED_AT 96

static sqlite3_file *file_of(struct database *database, int which)
{
    sqlite3_file *file = NULL;

    sqlite3_file_control(database->connection, "main", which, &file);
    return file && file->pMethods ? file : NULL;
}

/* Linux reports a failed sync once, and never writes those pages again. SQLite would not either, if
 * a checkpoint moved them that stopped short of the log's end, and so did not sync. It has no call
 * to start over, so clear its count: moving a frame again changes nothing that a reader sees.
 * No lock is taken, so a checkpoint that another program has under way could undo this. */
static void start_over(struct journal *journal)
{
    sqlite3_file *file = file_of(journal->database, SQLITE_FCNTL_FILE_POINTER);
    volatile void *index = NULL;

    journal->has_failed_sync = true;
    if (!file->pMethods->xShmMap(file, 0, INDEX_BLOCK_BYTES, false, &index) && index)
        ((volatile uint32_t *)index)[INDEX_MOVED_AT / sizeof(uint32_t)] = 0;
}

static bool is_failed_sync(const struct database *database, int result)
{
    return result && sqlite3_extended_errcode(database->connection) == SQLITE_IOERR_FSYNC;
}

static void end_helper(struct journal *journal)
{
    database_close(journal->helper);
    journal->helper = NULL;
    if (journal->has_helper_failed_sync)
        start_over(journal);
    journal->has_helper_failed_sync = false;
}

bool journal_has_failed_sync(struct journal *journal)
{
    database_wait(journal->database);
    end_helper(journal);
    return journal->has_failed_sync;
}

static int run_checkpoint(struct journal *journal, int mode, int *pages, int *moved)
{
    int result = sqlite3_wal_checkpoint_v2(journal->database->connection, NULL, mode, pages, moved);

    if (is_failed_sync(journal->database, result))
        start_over(journal);
    return result;
}

/* Through SQLite's own descriptor, which outlasts a rename and keeps the process's locks. */
static bool sync_file(struct database *database, int which)
{
    sqlite3_file *file = file_of(database, which);

    return !file || file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) == SQLITE_OK;
}

bool journal_checkpoint(struct journal *journal)
{
    int pages;
    int moved;

    end_helper(journal);
    journal->has_new_pages = false;
    if (run_checkpoint(journal, SQLITE_CHECKPOINT_PASSIVE, &pages, &moved) || moved != pages)
        return false;
    journal->owes_checkpoint = journal->has_failed_sync = false;
    return true;
}

void journal_insist_on_checkpoint(struct journal *journal)
{
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + INSIST_PATIENCE_NS;

    journal->owes_checkpoint = true;
    while (!journal_checkpoint(journal) && ht_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        ht_clock_sleep(RETRY_NS);
}

static bool is_half_full(const struct journal *journal)
{
    return journal->limit_bytes && journal->log_bytes >= journal->limit_bytes / 2;
}

bool journal_wants_checkpoint(const struct journal *journal)
{
    return journal->helper || journal->owes_checkpoint ||
           (journal->has_new_pages &&
            (journal->log_bytes >= CHECKPOINT_BYTES || is_half_full(journal)));
}

/* Whatever this fails to move or sync is left for journal_checkpoint. SQLite itself syncs the main
 * file only if nothing has been committed meanwhile. */
static int checkpoint_aside(void *context)
{
    struct journal *journal = context;
    int error = database_script(journal->helper, SQL_CHECKPOINT);

    journal->has_helper_failed_sync = is_failed_sync(journal->helper, error) ||
                                      !sync_file(journal->helper, SQLITE_FCNTL_FILE_POINTER);
    return error;
}

/* Before 3.51.3, SQLite can lose pages if a writer restarts the log just as another connection
 * begins to checkpoint it. Only a log that is wholly checkpointed restarts, which this one is not
 * until the helper is done. */
bool journal_start_checkpoint(struct journal *journal)
{
    if (journal->helper || journal->log_bytes < CHECKPOINT_BYTES || !journal->has_new_pages ||
        is_half_full(journal))
        return false;
    journal->helper = database_open_again(journal->database);
    if (!journal->helper)
        return false;
    /* Or closing it would try for the file's lock, and could turn a reader away. */
    sqlite3_db_config(journal->helper->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    job_start(&journal->helper->job, checkpoint_aside, journal);
    return true;
}

/* Closing a file drops the process's locks on it, but SQLite takes none on this one. */
void journal_hasten(const struct journal *journal)
{
    int fd = journal->log_path ? open(journal->log_path, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    close(fd);
}

/* SQLite syncs the log only in a checkpoint that has something to move. After a failed sync,
 * another proves nothing, so only moving all of the log will do. */
int journal_make_durable(struct journal *journal)
{
    int result;

    if (journal_checkpoint(journal))
        return 0;
    result = sqlite3_errcode(journal->database->connection);
    if (!journal->has_failed_sync && sync_file(journal->database, SQLITE_FCNTL_JOURNAL_POINTER))
        return 0;
    journal->has_failed_sync = true;
    return fail(EIO, "%s: cannot sync it to the disk%s", journal->database->path,
                result ? "" : " until readers end their transactions");
}

/* Since the last commit. */
static int64_t spilled_bytes(sqlite3 *connection, bool resets)
{
    int pages = 0;

    sqlite3_db_status(connection, SQLITE_DBSTATUS_CACHE_SPILL, &pages, &(int){0}, resets);
    return (int64_t)pages * DATABASE_PAGE_BYTES;
}

/* A transaction has one frame for a page however often it changes, and each commit adds another. */
bool journal_affords_commit(const struct journal *journal)
{
    int64_t spilled = spilled_bytes(journal->database->connection, false);

    return spilled <= CACHE_BYTES &&
           journal->log_bytes + spilled + CACHE_BYTES <= journal->limit_bytes / 2;
}

/* Only this hook learns the log's length. It also stops SQLite's own checkpoints. */
static int after_commit(void *context, sqlite3 *connection, const char *name, int pages)
{
    struct journal *journal = context;

    (void)name;
    spilled_bytes(connection, true);
    journal->log_bytes = (int64_t)pages * DATABASE_PAGE_BYTES;
    journal->has_new_pages = true;
    return SQLITE_OK;
}

int journal_begin(struct journal *journal, struct database *database)
{
    *journal = (struct journal){.database = database};
    if (database->filesystem.shared_kind)
        return database_script(database, SQL_ENTER_ROLLBACK);
    journal->log_path = sqlite3_filename_wal(sqlite3_db_filename(database->connection, "main"));
    sqlite3_wal_hook(database->connection, after_commit, journal);
    return database_script(database, SQL_ENTER_WAL);
}

void journal_free(struct journal *journal)
{
    end_helper(journal);
    if (journal->database)
        sqlite3_wal_hook(journal->database->connection, NULL, NULL);
}

int journal_empty(struct journal *journal)
{
    struct database *database = journal->database;
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + EMPTY_PATIENCE_NS;
    int result;

    end_helper(journal);
    /* Waiting inside SQLite would keep to one reader's mark, which later readers take over. */
    sqlite3_busy_timeout(database->connection, 0);
    while ((result = run_checkpoint(journal, SQLITE_CHECKPOINT_RESTART, NULL, NULL)) &&
           ht_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        ht_clock_sleep(result == SQLITE_BUSY ? RETRY_NS : EMPTY_PATIENCE_NS);
    sqlite3_busy_timeout(database->connection, DATABASE_BUSY_TIMEOUT_MS);
    if (result == SQLITE_BUSY)
        return fail(EBUSY, "%s: a reader's open transaction keeps its -wal file from being reused",
                    database->path);
    if (result)
        return fail(EIO, "%s: %s", database->path, sqlite3_errstr(result));
    journal->log_bytes = 0;
    return 0;
}

/* The log of a file that was renamed stays behind under the old name, so leave nothing in it. */
static int end_moved(struct journal *journal)
{
    if (!run_checkpoint(journal, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ||
        journal_checkpoint(journal))
        return 0;
    return fail(EBUSY, "%s: its newest events are still in its -wal file: rename that to match",
                journal->database->path);
}

int journal_end(struct journal *journal)
{
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + END_PATIENCE_NS;
    int result;

    end_helper(journal);
    if (database_has_moved(journal->database))
        return end_moved(journal);
    /* SQLite does not wait for readers here, and most of them are gone in a moment. */
    while (
        (result = sqlite3_exec(journal->database->connection, SQL_LEAVE_WAL, NULL, NULL, NULL)) &&
        ht_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        ht_clock_sleep(RETRY_NS);
    if (!result)
        return 0;
    journal_checkpoint(journal);
    return fail(result == SQLITE_BUSY ? EBUSY : EIO,
                "%s: %s, so it stays in WAL mode: copy its -wal file with it",
                journal->database->path,
                result == SQLITE_BUSY ? "a reader has it open" : sqlite3_errstr(result));
}
