/* One piece of work at a time on a second thread, for an owner that goes on meanwhile. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* All zeros is a job that is not running. */
struct job {
    pthread_t thread;
    bool has_thread;
    bool is_running;
    sem_t started, prepared, ended;
    struct job_order {
        int (*prepare)(void *context);
        int (*run)(void *context); /* NULL ends the thread */
        void *context;
    } orders[2]; /* taken in turn */
    unsigned given;
    bool is_prepared;
    int error; /* the first since job_wait */
    char *message;
};

/* It must not be running. Where no thread can be had, the work is done before this returns. */
void job_start(struct job *job, int (*run)(void *context), void *context);

/* Has the thread call `prepare` as soon as the running job has ended, and waits only for that. If
 * it returns 0, `run` follows as the new job, so the thread does not wait for the owner to wake.
 * Otherwise no job is left running. */
void job_follow(struct job *job, int (*prepare)(void *context), int (*run)(void *context),
                void *context);

/* Whether job_wait would return at once. */
bool job_has_ended(struct job *job);

/* Makes the job's failure message the caller's. Within the job itself, it does nothing. */
void job_wait(struct job *job);

/* Lets a running job end, disregards its failure, and ends the thread. */
void job_free(struct job *job);
