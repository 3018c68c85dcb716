/* The order in which a job's thread works, and whose failure is heard of. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/job.h"

/* Not atomic, so that ThreadSanitizer checks the job's ordering too. */
struct tally {
    int prepared, done;
    int fails_at;
    bool was_out_of_turn;
};

static int prepare(void *context)
{
    struct tally *tally = context;

    tally->was_out_of_turn |= tally->prepared++ != tally->done;
    return tally->done == tally->fails_at ? fail(EIO, "preparing after %d", tally->done) : 0;
}

static int run(void *context)
{
    struct tally *tally = context;

    return ++tally->done == tally->fails_at ? fail(EIO, "run %d", tally->done) : 0;
}

static int await_semaphore(void *semaphore)
{
    return sem_wait(semaphore);
}

TEST(each_is_prepared_after_the_last_has_run_and_before_the_owner_goes_on)
{
    struct tally tally = {.fails_at = -1};
    struct job job = {0};

    for (int i = 1; i <= 2000; i++) {
        job_follow(&job, prepare, run, &tally);
        assert_int_equal(tally.prepared, i);
        if (i % 7 == 0) {
            job_wait(&job);
            assert_int_equal(tally.done, i);
        }
    }
    job_free(&job);
    assert_int_equal(tally.done, 2000);
    assert_false(tally.was_out_of_turn);
}

TEST(a_failed_preparation_runs_nothing_and_the_first_failure_is_the_owners)
{
    struct tally tally = {.fails_at = 2};
    struct job job = {0};

    for (int i = 0; i < 3; i++)
        job_follow(&job, prepare, run, &tally);
    assert_false(job.is_running);
    assert_int_equal(tally.done, 2);
    assert_string_equal(failure_message(), "run 2");

    fail(EIO, "the owner's");
    job_start(&job, run, &tally);
    job_wait(&job);
    assert_int_equal(tally.done, 3);
    assert_string_equal(failure_message(), "the owner's");
    job_free(&job);
}

TEST(its_end_can_be_asked_for_without_waiting)
{
    struct job job = {0};
    sem_t go;

    sem_init(&go, false, 0);
    assert_true(job_has_ended(&job));
    job_start(&job, await_semaphore, &go);
    assert_false(job_has_ended(&job));
    sem_post(&go);
    while (!job_has_ended(&job))
        sched_yield();
    job_free(&job);
}

RUN_TESTS(cmocka_unit_test(each_is_prepared_after_the_last_has_run_and_before_the_owner_goes_on),
          cmocka_unit_test(a_failed_preparation_runs_nothing_and_the_first_failure_is_the_owners),
          cmocka_unit_test(its_end_can_be_asked_for_without_waiting))
