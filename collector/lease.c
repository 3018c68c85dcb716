/* Locks a channel for one collector, and writes the settings in its control segment. */
#include "collector/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/roster.h"
#include "storage/failure.h"

static long long owner_of(const char *name)
{
    struct ht_segment_name path;
    struct stat status;

    snprintf(path.text, sizeof(path.text), HT_SHM_DIRECTORY "/hoptrace.%s", name);
    return lstat(path.text, &status) == 0 ? (long long)status.st_uid : -1;
}

static int explain(const char *name, int error)
{
    if (error == -EACCES)
        return fail(EACCES,
                    "channel '%s' belongs to another user (uid %lld); run hoptrace as that user",
                    name, owner_of(name));
    if (error == -EPROTO)
        return fail(EPROTO,
                    "channel '%s' is in use by another version of hoptrace; upgrade both "
                    "sides, or choose another name",
                    name);
    if (error == -ENOSPC)
        return fail(ENOMEM, HT_SHM_DIRECTORY
                    " is full: enlarge it, or see what `hoptrace doctor` finds there");
    return fail(-error, "channel '%s': cannot map it in " HT_SHM_DIRECTORY ": %s", name,
                strerror(-error));
}

int lease_take(struct lease *lease, const char *name, bool create)
{
    struct ht_channel *channel = &lease->channel;
    int error = ht_channel_map(channel, name, create);

    if (error)
        return explain(name, error);
    lease->lock_fd = ht_channel_open(channel);
    error = lease->lock_fd < 0 ? lease->lock_fd
                               : ht_channel_lock(lease->lock_fd, HT_LOCK_COLLECTOR, F_WRLCK);
    if (!error)
        return 0;
    error = error == -EAGAIN
                ? fail(EBUSY, "channel '%s' already has a collector, which writes %.1024s", name,
                       channel->control->trace_path)
                : explain(name, error);
    ht_channel_abandon(channel);
    lease_release(lease);
    return error;
}

void lease_release(struct lease *lease)
{
    struct ht_channel *channel = &lease->channel;
    bool is_idle = channel->control && !channel->control->session;

    ht_channel_abandon(channel);
    if (is_idle && ht_channel_name_is_private(channel->name))
        ht_channel_remove(channel);
    else if (is_idle)
        ht_channel_remove_if_unused(channel);
    if (lease->lock_fd >= 0)
        close(lease->lock_fd);
    if (lease->bell_fd >= 0)
        close(lease->bell_fd);
    lease->lock_fd = lease->bell_fd = -1;
}

static void write_terms(struct lease *lease)
{
    struct ht_control *control = lease->channel.control;

    atomic_store(&control->magic, HT_CHANNEL_MAGIC);
    control->clock = lease->terms.clock;
    control->wait_when_full = lease->terms.wait_when_full;
    control->budget_bytes = lease->terms.budget_bytes;
    control->origin = lease->terms.origin;
    control->session = lease->terms.session;
    /* Pairs with the acquire of a worker that joins, which then reads the settings above. */
    atomic_store_explicit(&control->gate, lease->terms.session, memory_order_release);
}

void lease_switch_on(struct lease *lease, const struct lease_terms *terms, const char *trace_path)
{
    struct ht_control *control = lease->channel.control;
    struct ht_segment_name bell = ht_channel_bell(&lease->channel);
    char *path = realpath(trace_path, NULL);

    /* Without a bell the drain still ticks, so failing to make one is no reason to stop. */
    unlink(bell.text);
    if (mkfifo(bell.text, 0600) == 0)
        lease->bell_fd = open(bell.text, O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
    /* io_uring keeps the bell open for a moment after a kill; a process's own lock goes at once. */
    if (lease->bell_fd >= 0)
        fcntl(lease->bell_fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1});
    snprintf(control->trace_path, sizeof(control->trace_path), "%s", path ? path : "");
    free(path);
    atomic_store(&control->turned_away, 0);
    atomic_store(&control->stalled, 0);
    lease->terms = *terms;
    lease->next_span = atomic_load(&control->next_span);
    lease->next_serial = atomic_load(&control->next_serial);
    write_terms(lease);
}

void lease_end_session(struct lease *lease)
{
    roster_sweep(&lease->channel);
    unlink(ht_channel_bell(&lease->channel).text);
    lease->channel.control->session = 0;
}

bool lease_channel_is_deleted(const struct lease *lease)
{
    struct stat status;

    return fstat(lease->lock_fd, &status) == 0 && status.st_nlink == 0;
}

/* A counter that was set back would give out ids that are taken. */
static bool repair_counter(_Atomic uint64_t *counter, uint64_t *seen)
{
    const uint64_t leap = UINT64_C(1) << 32;
    uint64_t now = atomic_load(counter);
    bool is_sound = now - *seen < leap << 8;

    *seen = is_sound ? now : *seen + leap;
    if (!is_sound)
        atomic_store(counter, *seen);
    return !is_sound;
}

bool lease_repair(struct lease *lease)
{
    struct ht_control *control = lease->channel.control;
    const struct lease_terms *terms = &lease->terms;
    bool was_overwritten = repair_counter(&control->next_span, &lease->next_span);

    was_overwritten |= repair_counter(&control->next_serial, &lease->next_serial);
    was_overwritten |= atomic_load(&control->magic) != HT_CHANNEL_MAGIC ||
                       atomic_load(&control->gate) != terms->session ||
                       control->session != terms->session || control->clock != terms->clock ||
                       control->wait_when_full != terms->wait_when_full ||
                       control->budget_bytes != terms->budget_bytes;
    if (was_overwritten)
        write_terms(lease);
    return was_overwritten;
}
