/* The lock that keeps a second writer from a trace, also across hosts whose locks do not meet. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

enum spool_state {
    SPOOL_ABSENT,
    SPOOL_LIVE,          /* a writer holds it */
    SPOOL_LIVE_UNLOCKED, /* likewise, but no lock shows here, so neither do SQLite's */
    SPOOL_ABANDONED,     /* a killed collector left it */
};

struct spool_lock {
    int fd;
    int stop_fd; /* ends the thread that beats, if there is one */
    pthread_t thread;
    void (*on_beat)(void *context);
    void *context;
};

#define NO_SPOOL_LOCK ((struct spool_lock){.fd = -1, .stop_fd = -1})

/* One of the first three states. */
enum spool_state spool_lock_state(int directory_fd, bool is_shared);

/* -EBUSY if it is held. Give `on_beat` on a shared file system: a thread then calls it every
 * second, and taking the lock from a writer that died on another host takes up to ten. */
int spool_lock_take(struct spool_lock *lock, int directory_fd, void (*on_beat)(void *context),
                    void *context);

/* With a folder's descriptor, and not -1, also removes the lock's file from it. */
void spool_lock_release(struct spool_lock *lock, int directory_fd);
