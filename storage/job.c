/* Keeps its thread between jobs. A new one would wait for the owner's core, often for a
 * millisecond, where a sleeping one wakes on its own. The semaphores order the memory that the two
 * share. */
#include "storage/job.h"

#include <alloca.h>
#include <signal.h>

#include "storage/failure.h"
#include "storage/text.h"

enum {
    PAGE_BYTES = 4096
};

static _Thread_local const struct job *own_job;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        ;
}

static bool succeeds(struct job *job, int (*function)(void *context), void *context)
{
    int error = function(context);

    if (error && !job->error) {
        job->error = error;
        job->message = text_copy(text_of(failure_message()));
    }
    return !error;
}

static void *work(void *argument)
{
    struct job *job = argument;
    /* A thread's stack lies alike in every run. If a page ends within the frame of SQLite's
     * interpreter, stores there are split, which has cost a tenth of the job. So start a page. */
    char *rest_of_page = alloca((uintptr_t)__builtin_frame_address(0) % PAGE_BYTES + 1);

    __asm__("" : : "r"(rest_of_page) : "memory");
    own_job = job;
    for (unsigned taken = 0;; taken++) {
        struct job_order order;

        await(&job->started);
        order = job->orders[taken % COUNT_OF(job->orders)];
        if (!order.run)
            return NULL;
        if (order.prepare) {
            job->is_prepared = succeeds(job, order.prepare, order.context);
            sem_post(&job->prepared);
        }
        if (!order.prepare || job->is_prepared)
            succeeds(job, order.run, order.context);
        sem_post(&job->ended);
    }
}

static bool start_thread(struct job *job)
{
    sigset_t all;
    sigset_t saved;
    int error;

    sem_init(&job->started, false, 0);
    sem_init(&job->prepared, false, 0);
    sem_init(&job->ended, false, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    error = pthread_create(&job->thread, NULL, work, job);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return !error;
}

static void give(struct job *job, struct job_order order)
{
    job->orders[job->given++ % COUNT_OF(job->orders)] = order;
    sem_post(&job->started);
}

void job_start(struct job *job, int (*run)(void *context), void *context)
{
    job->is_running = job->has_thread = job->has_thread || start_thread(job);
    if (job->is_running)
        give(job, (struct job_order){NULL, run, context});
    else
        run(context);
}

void job_follow(struct job *job, int (*prepare)(void *context), int (*run)(void *context),
                void *context)
{
    if (!job->is_running) {
        if (!prepare(context))
            job_start(job, run, context);
        return;
    }
    give(job, (struct job_order){prepare, run, context});
    /* In this order the thread wakes its owner only once, which is dear in a virtual machine. */
    await(&job->prepared);
    await(&job->ended); /* of the job before */
    if (!job->is_prepared)
        job_wait(job);
}

bool job_has_ended(struct job *job)
{
    int ends = 0;

    return !job->is_running || (sem_getvalue(&job->ended, &ends) == 0 && ends > 0);
}

void job_wait(struct job *job)
{
    if (own_job == job || !job->is_running)
        return;
    await(&job->ended);
    job->is_running = false;
    if (!job->error)
        return;
    fail(-job->error, "%s", job->message);
    free(job->message);
    job->message = NULL;
    job->error = 0;
}

void job_free(struct job *job)
{
    if (!job->has_thread)
        return;
    give(job, (struct job_order){0});
    pthread_join(job->thread, NULL);
    sem_destroy(&job->started);
    sem_destroy(&job->prepared);
    sem_destroy(&job->ended);
    free(job->message);
    *job = (struct job){0};
}
