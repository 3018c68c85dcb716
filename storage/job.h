/* One piece of work at a time on a second thread, for an owner that goes on meanwhile. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* All zeros is a job that is not running. */
struct job {
    pthread_t thread;
    bool is_running;
    int (*run)(void *context);
    void *context;
    int error;
    char *message;
};

/* It must not be running. Where no thread can be had, the work is done before this returns. */
void job_start(struct job *job, int (*run)(void *context), void *context);

/* Makes the job's failure message the caller's. Within the job itself, it does nothing. */
void job_wait(struct job *job);
