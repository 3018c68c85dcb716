/* Locks a file. A shared file system may refuse locks, or keep them to each host, so there the
 * holder also writes the time into it every second. */
#include "storage/spool_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/channel.h"
#include "storage/filesystem.h"

#define LOCK_NAME "lock"
#define BEAT_MS 1000
#define STALE_NS (10 * HT_SECOND)
#define WATCH_STEP_NS (200 * HT_MS)

struct beat {
    char boot_id[40];
    uint64_t device; /* two mounts of one export need not share their locks */
    int64_t wall_ns; /* 0 once released */
};

static struct beat own_beat(int fd)
{
    struct beat beat = {.wall_ns = ht_clock_ns(CLOCK_REALTIME)};
    struct stat status;

    ht_clock_boot_id(beat.boot_id);
    beat.device = fstat(fd, &status) == 0 ? status.st_dev : 0;
    return beat;
}

/* Opens the file anew, which is what makes NFS look for changes. */
static bool read_beat(int directory_fd, struct beat *beat)
{
    int fd = openat(directory_fd, LOCK_NAME, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && read(fd, beat, sizeof(*beat)) == sizeof(*beat);

    if (fd >= 0)
        close(fd);
    if (!is_read)
        *beat = (struct beat){0};
    return is_read;
}

static void write_beat(int fd, struct beat beat)
{
    if (pwrite(fd, &beat, sizeof(beat), 0) == sizeof(beat))
        fdatasync(fd);
}

/* Whether that holder's lock would show through this descriptor. */
static bool shares_locks(int fd, const struct beat *beat)
{
    struct beat own = own_beat(fd);

    return filesystem_has_locks(fd) && own.device == beat->device &&
           memcmp(own.boot_id, beat->boot_id, sizeof(own.boot_id)) == 0;
}

static bool is_fresh(const struct beat *beat)
{
    return beat->wall_ns > ht_clock_ns(CLOCK_REALTIME) - STALE_NS;
}

enum spool_state spool_lock_state(int directory_fd, bool is_shared)
{
    int fd = openat(directory_fd, LOCK_NAME, O_RDONLY | O_CLOEXEC);
    enum spool_state state = SPOOL_ABSENT;
    struct beat beat;

    if (fd < 0)
        return state;
    if (filesystem_has_locks(fd) && ht_channel_is_locked(fd, 0))
        state = SPOOL_LIVE;
    else if (is_shared && read_beat(directory_fd, &beat) && !shares_locks(fd, &beat) &&
             is_fresh(&beat))
        state = SPOOL_LIVE_UNLOCKED;
    close(fd);
    return state;
}

/* The hosts' clocks may differ, so only a change proves life; the wait is at most STALE_NS. */
static bool has_unlocked_holder(int directory_fd, int fd)
{
    int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);
    struct beat first;
    struct beat beat;
    /* An empty file may be one that another host has made just now. */
    bool is_empty = !read_beat(directory_fd, &first);

    if (!is_empty && (!first.wall_ns || shares_locks(fd, &first)))
        return false;
    for (int64_t waited_ns = 0;
         waited_ns < STALE_NS && (waited_ns < 2 * BEAT_MS * HT_MS || is_fresh(&first));
         waited_ns = ht_clock_ns(CLOCK_MONOTONIC) - start_ns) {
        ht_clock_sleep(WATCH_STEP_NS);
        if (read_beat(directory_fd, &beat) && memcmp(&beat, &first, sizeof(beat)) != 0)
            return true;
    }
    return false;
}

static void *keep_beating(void *argument)
{
    struct spool_lock *lock = argument;
    struct pollfd stop = {.fd = lock->stop_fd, .events = POLLIN};

    while (poll(&stop, 1, BEAT_MS) <= 0) {
        write_beat(lock->fd, own_beat(lock->fd));
        lock->on_beat(lock->context);
    }
    return NULL;
}

static int start_beating(struct spool_lock *lock)
{
    sigset_t all;
    sigset_t saved;
    int error;

    write_beat(lock->fd, own_beat(lock->fd));
    lock->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (lock->stop_fd < 0)
        return -errno;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    error = pthread_create(&lock->thread, NULL, keep_beating, lock);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error) {
        close(lock->stop_fd);
        lock->stop_fd = -1;
    }
    return -error;
}

int spool_lock_take(struct spool_lock *lock, int directory_fd, void (*on_beat)(void *context),
                    void *context)
{
    int fd = openat(directory_fd, LOCK_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool is_new = fd >= 0;
    struct stat status;
    int error = 0;

    if (!is_new && errno == EEXIST)
        fd = openat(directory_fd, LOCK_NAME, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    *lock = (struct spool_lock){.fd = fd, .stop_fd = -1, .on_beat = on_beat, .context = context};
    if (ht_channel_lock(fd, 0, F_WRLCK) == -EAGAIN ||
        (on_beat && !is_new && has_unlocked_holder(directory_fd, fd)) ||
        (fstat(fd, &status) == 0 && status.st_nlink == 0))
        error = -EBUSY;
    else if (on_beat)
        error = start_beating(lock);
    if (error)
        spool_lock_release(lock, -1);
    return error;
}

void spool_lock_release(struct spool_lock *lock, int directory_fd)
{
    if (lock->stop_fd >= 0) {
        eventfd_write(lock->stop_fd, 1);
        pthread_join(lock->thread, NULL);
        close(lock->stop_fd);
        write_beat(lock->fd, (struct beat){0});
    }
    if (directory_fd >= 0)
        unlinkat(directory_fd, LOCK_NAME, 0);
    if (lock->fd >= 0)
        close(lock->fd);
    *lock = NO_SPOOL_LOCK;
}
