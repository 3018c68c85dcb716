/* Starts a thread for each job: one takes milliseconds, and starting and joining order its memory.
 */
#include "storage/job.h"

#include <alloca.h>
#include <signal.h>

#include "storage/failure.h"
#include "storage/text.h"

enum {
    PAGE_BYTES = 4096
};

static _Thread_local const struct job *own_job;

static void *work(void *argument)
{
    struct job *job = argument;
    /* A thread's stack lies alike in every run. If a page ends within the frame of SQLite's
     * interpreter, stores there are split, which has cost a tenth of the job. So start a page. */
    char *rest_of_page = alloca((uintptr_t)__builtin_frame_address(0) % PAGE_BYTES + 1);

    __asm__("" : : "r"(rest_of_page) : "memory");
    own_job = job;
    job->error = job->run(job->context);
    job->message = job->error ? text_copy(text_of(failure_message())) : NULL;
    return NULL;
}

void job_start(struct job *job, int (*run)(void *context), void *context)
{
    sigset_t all;
    sigset_t saved;

    job->run = run;
    job->context = context;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    job->is_running = pthread_create(&job->thread, NULL, work, job) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (!job->is_running)
        run(context);
}

void job_wait(struct job *job)
{
    if (own_job == job || !job->is_running)
        return;
    pthread_join(job->thread, NULL);
    job->is_running = false;
    if (job->error)
        fail(-job->error, "%s", job->message);
    free(job->message);
}
