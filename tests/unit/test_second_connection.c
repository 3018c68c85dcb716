/* A reader's twin and a checkpoint on another thread or behind a reader, on real files. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "storage/failure.h"
#include "storage/journal.h"

#define ADD_MEGABYTES                                                            \
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?1) " \
    "INSERT INTO ballast SELECT zeroblob(1 << 20) FROM n"

/* Where SQLite's readers hold their lock, by its file format. */
#define READERS_LOCK_AT ((1 << 30) + 2)

static char folder[64];

static int enter_folder(void **state)
{
    (void)state;
    strcpy(folder, "/tmp/hoptrace-test-XXXXXX");
    return !mkdtemp(folder) || chdir(folder);
}

static int remove_folder(void **state)
{
    (void)state;
    database_remove("trace.db");
    database_remove("moved.db");
    return rmdir(folder);
}

static struct database *opened(const char *path, enum database_mode mode, const char *script)
{
    struct database *database = NULL;

    assert_int_equal(database_open(&database, path, mode), 0);
    assert_int_equal(database_script(database, script), 0);
    return database;
}

static struct database *reader_of_new_trace(const char *script)
{
    database_close(opened("trace.db", DATABASE_WRITE, script));
    return opened("trace.db", DATABASE_READ, "BEGIN; SELECT * FROM _run");
}

/* A lock on an open file description conflicts even with this process's own. */
static bool keeps_writers_out(int fd)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = READERS_LOCK_AT, .l_len = 1};

    assert_int_equal(fcntl(fd, F_OFD_GETLK, &lock), 0);
    return lock.l_type != F_UNLCK;
}

TEST(a_twin_sees_the_same_and_leaves_the_readers_lock)
{
    struct database *reader = reader_of_new_trace("INSERT INTO _run (id) VALUES (7)");
    struct database *twin = database_open_twin(reader);
    int fd = open("trace.db", O_RDWR | O_CLOEXEC);

    assert_non_null(twin);
    assert_int_equal(database_run(twin, "SELECT id FROM _run", NO_PARAMETERS), 7);
    database_close(twin);
    assert_true(keeps_writers_out(fd));

    database_script(reader, "COMMIT");
    assert_false(keeps_writers_out(fd));
    assert_null(database_open_twin(reader));
    database_close(reader);
    close(fd);
}

TEST(a_trace_in_wal_mode_has_no_twin)
{
    struct database *reader = reader_of_new_trace("PRAGMA journal_mode = WAL");

    assert_null(database_open_twin(reader));
    assert_int_equal(reader->error, 0);
    database_close(reader);
}

TEST(a_trace_that_was_replaced_has_no_twin)
{
    struct database *reader = reader_of_new_trace("");

    assert_int_equal(rename("trace.db", "moved.db"), 0);
    assert_null(database_open_twin(reader));
    database_close(opened("trace.db", DATABASE_WRITE, ""));
    assert_null(database_open_twin(reader));
    assert_int_equal(reader->error, 0);
    database_close(reader);
}

static int64_t megabytes_of(const char *path)
{
    struct stat status;

    assert_int_equal(stat(path, &status), 0);
    return status.st_size >> 20;
}

static void add_megabytes(struct database *database, int count)
{
    database_run(database, ADD_MEGABYTES, PARAMETERS(INTEGER(count)));
    assert_int_equal(database->error, 0);
}

TEST(the_log_is_checkpointed_during_a_transaction_and_then_used_again)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;

    journal_begin(&journal, database);
    add_megabytes(database, 1);
    assert_false(journal_start_checkpoint(&journal));
    add_megabytes(database, 32);
    assert_int_equal(megabytes_of("trace.db"), 0);

    assert_true(journal_start_checkpoint(&journal));
    assert_false(journal_start_checkpoint(&journal));
    database_script(database, "BEGIN IMMEDIATE");
    add_megabytes(database, 8);
    while (!journal_awaits_checkpoint(&journal))
        sched_yield();
    assert_int_equal(megabytes_of("trace.db"), 33);
    database_script(database, "COMMIT");

    assert_true(journal_wants_checkpoint(&journal));
    journal_checkpoint(&journal);
    assert_int_equal(megabytes_of("trace.db"), 41);
    assert_false(journal_wants_checkpoint(&journal) || journal_awaits_checkpoint(&journal));
    /* The next transaction restarts the log, and no other connection may checkpoint meanwhile. */
    assert_false(journal_start_checkpoint(&journal));
    add_megabytes(database, 2);
    assert_int_equal(journal.log_bytes >> 20, 2);

    assert_int_equal(journal_end(&journal), 0);
    assert_int_equal(database_run(database, "SELECT count(*) FROM ballast", NO_PARAMETERS), 43);
    journal_free(&journal);
    database_close(database);
    assert_int_equal(database_check("trace.db"), 0);
}

/* It lets nothing into the main file but what came before its transaction. */
static struct database *reader_in_the_way(struct database *database, struct journal *journal,
                                          int megabytes_before)
{
    struct database *reader;

    journal_begin(journal, database);
    add_megabytes(database, megabytes_before);
    reader = opened("trace.db", DATABASE_WRITE, "BEGIN; SELECT count(*) FROM ballast");
    add_megabytes(database, 1);
    return reader;
}

TEST(a_checkpoint_that_a_reader_held_back_is_made_up_for)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 0);

    journal_insist_on_checkpoint(&journal);
    assert_int_equal(megabytes_of("trace.db"), 0);
    add_megabytes(database, 1);
    assert_true(journal_wants_checkpoint(&journal));
    assert_false(journal_checkpoint(&journal));

    database_close(reader);
    assert_true(journal_wants_checkpoint(&journal));
    assert_true(journal_checkpoint(&journal));
    assert_int_equal(megabytes_of("trace.db"), 2);
    add_megabytes(database, 1);
    assert_false(journal_wants_checkpoint(&journal));
    journal_free(&journal);
    database_close(database);
}

static off_t synced_log_bytes, synced_trace_bytes;
static bool next_sync_fails;
static bool next_sync_loses_trace; /* as a disk may: the main file's pages count as written */

static bool is_file(int fd, const char *path, struct stat *file)
{
    struct stat open_file;

    return !fstat(fd, &open_file) && !stat(path, file) && open_file.st_ino == file->st_ino;
}

/* Takes the place of the C library's, for SQLite too. */
int fdatasync(int fildes)
{
    struct stat file;

    if (next_sync_loses_trace && is_file(fildes, "trace.db", &file)) {
        next_sync_loses_trace = false;
        next_sync_fails =
            !ftruncate(fildes, DATABASE_PAGE_BYTES) && !ftruncate(fildes, file.st_size);
    }
    if (next_sync_fails) {
        next_sync_fails = false;
        errno = EIO;
        return -1;
    }
    if (is_file(fildes, "trace.db-wal", &file))
        synced_log_bytes = file.st_size;
    if (is_file(fildes, "trace.db", &file))
        synced_trace_bytes = file.st_size;
    return (int)syscall(SYS_fdatasync, fildes);
}

TEST(what_a_reader_keeps_in_the_log_is_synced_there)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 0);

    synced_log_bytes = 0;
    assert_false(journal_checkpoint(&journal));
    assert_int_equal(synced_log_bytes, 0);
    assert_int_equal(journal_make_durable(&journal), 0);
    assert_int_equal(synced_log_bytes >> 20, 1);
    database_close(reader);
    journal_free(&journal);
    database_close(database);
}

TEST(a_sync_that_fails_once_is_reported_with_or_without_a_reader)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 0);

    next_sync_fails = true;
    assert_int_equal(journal_make_durable(&journal), -EIO);
    database_close(reader);
    next_sync_fails = true;
    assert_int_equal(journal_make_durable(&journal), -EIO);
    assert_int_equal(journal_make_durable(&journal), 0);
    assert_int_equal(megabytes_of("trace.db"), 1);
    journal_free(&journal);
    database_close(database);
}

TEST(a_failed_sync_of_any_checkpoint_stands_until_all_of_the_log_has_moved)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 1);

    next_sync_fails = true;
    assert_false(journal_checkpoint(&journal));
    assert_false(next_sync_fails);
    assert_int_equal(journal_make_durable(&journal), -EIO);
    assert_int_equal(journal_make_durable(&journal), -EIO);
    assert_non_null(strstr(failure_message(), "until readers end their transactions"));
    database_close(reader);
    assert_int_equal(journal_make_durable(&journal), 0);
    assert_false(journal.has_failed_sync);
    journal_free(&journal);
    database_close(database);
}

TEST(a_checkpoint_on_another_thread_syncs_what_it_has_moved)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 33);

    synced_trace_bytes = 0;
    assert_true(journal_start_checkpoint(&journal));
    database_wait(journal.helper);
    assert_int_equal(synced_trace_bytes >> 20, 33);
    database_close(reader);
    journal_free(&journal);
    database_close(database);
}

/* Reading a blob's last byte follows the chain of all its pages. */
static void assert_whole_when_closed(struct database *database, struct journal *journal)
{
    assert_false(next_sync_loses_trace);
    journal_free(journal);
    database_close(database);
    assert_int_equal(access("trace.db-wal", F_OK), -1);
    database_close(opened("trace.db", DATABASE_READ, "SELECT substr(a, -1) FROM ballast"));
}

TEST(what_a_failed_sync_lost_of_an_earlier_checkpoint_is_written_again)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 3);

    assert_false(journal_checkpoint(&journal));
    database_close(reader);
    next_sync_loses_trace = true;
    assert_int_equal(journal_make_durable(&journal), -EIO);
    assert_null(strstr(failure_message(), "readers"));
    assert_whole_when_closed(database, &journal);
}

TEST(what_a_failed_sync_lost_on_another_thread_is_written_again)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 33);

    next_sync_loses_trace = true;
    assert_true(journal_start_checkpoint(&journal));
    database_wait(journal.helper);
    database_close(reader);
    assert_int_equal(journal_make_durable(&journal), 0);
    assert_whole_when_closed(database, &journal);
}

TEST(a_failed_sync_on_another_thread_is_known_before_the_next_checkpoint)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;
    struct database *reader = reader_in_the_way(database, &journal, 33);

    next_sync_fails = true;
    assert_true(journal_start_checkpoint(&journal));
    assert_true(journal_has_failed_sync(&journal));
    database_close(reader);
    journal_free(&journal);
    database_close(database);
}

TEST(the_log_affords_only_a_small_commit_that_leaves_it_half_empty)
{
    struct database *database = opened("trace.db", DATABASE_WRITE, "CREATE TABLE ballast (a)");
    struct journal journal;

    journal_begin(&journal, database);
    journal.limit_bytes = 64 << 20;
    database_script(database, "BEGIN");
    add_megabytes(database, 8);
    assert_true(journal_affords_commit(&journal));
    add_megabytes(database, 8);
    assert_false(journal_affords_commit(&journal));
    database_script(database, "COMMIT");
    assert_true(journal_affords_commit(&journal));
    add_megabytes(database, 11);
    assert_false(journal_affords_commit(&journal));
    journal_free(&journal);
    database_close(database);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

RUN_TESTS(IN_FOLDER(a_twin_sees_the_same_and_leaves_the_readers_lock),
          IN_FOLDER(a_trace_in_wal_mode_has_no_twin),
          IN_FOLDER(a_trace_that_was_replaced_has_no_twin),
          IN_FOLDER(the_log_is_checkpointed_during_a_transaction_and_then_used_again),
          IN_FOLDER(a_checkpoint_that_a_reader_held_back_is_made_up_for),
          IN_FOLDER(what_a_reader_keeps_in_the_log_is_synced_there),
          IN_FOLDER(a_sync_that_fails_once_is_reported_with_or_without_a_reader),
          IN_FOLDER(a_failed_sync_of_any_checkpoint_stands_until_all_of_the_log_has_moved),
          IN_FOLDER(a_checkpoint_on_another_thread_syncs_what_it_has_moved),
          IN_FOLDER(what_a_failed_sync_lost_of_an_earlier_checkpoint_is_written_again),
          IN_FOLDER(what_a_failed_sync_lost_on_another_thread_is_written_again),
          IN_FOLDER(a_failed_sync_on_another_thread_is_known_before_the_next_checkpoint),
          IN_FOLDER(the_log_affords_only_a_small_commit_that_leaves_it_half_empty))
