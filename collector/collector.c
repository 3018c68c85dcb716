/* Runs a recording: paces the drain, watches the channel, and ends in a recoverable order. */
#include <errno.h>
#include <unistd.h>

#include "collector/state.h"
#include "proto/members.h"
#include "storage/failure.h"

#define TICK_NS (20 * HT_MS)
#define HURRIED_TICK_NS (2 * HT_MS)
#define SLOW_TICK_NS (100 * HT_MS)
#define IDLE_AFTER_NS HT_SECOND
#define CHECK_NS (200 * HT_MS)
/* Stalls that are closer together than this get one warning. */
#define STALL_GAP_NS (60 * HT_SECOND)
#define LEAST_DEFAULT_SPOOL_BYTES (INT64_C(256) << 20)
#define DEFAULT_SPOOL_LIMIT_BYTES (INT64_C(4) << 30)

enum {
    BUSY_PERCENT = 12, /* a ring that gets this full within a tick is worth another round at once */
    AIMED_PERCENT = 18,   /* a slow tick keeps rings below the quarter at which workers ring */
    FILLING_PERCENT = 50, /* a ring this full is worth the loader's share of the CPU */
};

static void free_collector(struct collector *collector)
{
    collector_leave_channel(collector);
    io_close(&collector->io);
    drain_free(&collector->drain);
    writer_close(collector->loading.writer);
    spool_close(&collector->spool);
    free(collector);
}

/* Who bounds the trace wants the disk bounded; but a burst still needs somewhere to wait. */
static int64_t spool_limit_of(const struct collector_options *options)
{
    int64_t trace_bytes = options->retention.max_bytes;

    if (options->spool_limit_bytes)
        return options->spool_limit_bytes;
    if (!trace_bytes || trace_bytes > DEFAULT_SPOOL_LIMIT_BYTES)
        return DEFAULT_SPOOL_LIMIT_BYTES;
    return trace_bytes > LEAST_DEFAULT_SPOOL_BYTES ? trace_bytes : LEAST_DEFAULT_SPOOL_BYTES;
}

static int new_collector(struct collector **result, const struct collector_options *options)
{
    struct collector *collector = allocate_zeroed(sizeof(*collector));
    int error;

    *result = collector;
    collector->options = *options;
    collector->lease = NO_LEASE;
    collector->drain = (struct drain){.io = &collector->io,
                                      .spool = &collector->spool,
                                      .spool_limit_bytes = spool_limit_of(options),
                                      .fd = -1};
    collector->loading = (struct loader_options){.trace_path = options->trace_path,
                                                 .spool = &collector->spool,
                                                 .retention = options->retention,
                                                 .notice = options->notice};
    error = io_open(&collector->io, options->io);
    return error ? error : spool_open(&collector->spool, options->trace_path);
}

static void switch_on(struct collector *collector)
{
    const struct ht_spool_header *header = &collector->drain.header;

    lease_switch_on(&collector->lease,
                    &(struct lease_terms){header->session, header->clock,
                                          collector->options.wait_when_full,
                                          collector->options.budget_bytes, header->origin},
                    collector->options.trace_path);
    if (collector->lease.bell_fd >= 0)
        collector->bell_bit = io_watch(&collector->io, collector->lease.bell_fd);
    collector->active_ns = ht_clock_ns(CLOCK_MONOTONIC);
    stat(collector->options.trace_path, &collector->trace_file);
    collector->is_on = true;
}

int collector_start(struct collector **result, const struct collector_options *options)
{
    struct collector *collector;
    int error = new_collector(&collector, options);

    if (!error)
        error = collector_resume(collector);
    if (!error && collector->loader && collector_can_go_on(collector)) {
        options->notice("taking over from a killed collector; its run goes on");
    } else if (!error && collector->loader) {
        options->notice("first storing what a killed collector left of this trace");
        error = collector_finish(collector, &(struct collector_status){0});
        return error ? error : collector_start(result, options);
    } else if (!error) {
        error = collector_begin(collector);
    }
    if (error) {
        free_collector(collector);
        return error;
    }
    switch_on(collector);
    *result = collector;
    return 0;
}

unsigned collector_watch(struct collector *collector, int fd)
{
    return io_watch(&collector->io, fd);
}

void collector_hurry(struct collector *collector)
{
    collector->is_hurried = true;
}

/* After every round, so that it knows each serial number that the loader will. */
static void guard_terms(struct collector *collector)
{
    if (!collector->is_on || collector->drain.roster->closing || !lease_repair(&collector->lease))
        return;
    /* Whatever overwrote the terms may have hit the note that other versions leave, too. */
    atomic_store(&collector->lease.channel.control->turned_away, 0);
    roster_repair(collector->drain.roster);
    loader_note(collector->loader, BLIND_CHANNEL_DAMAGED);
}

static void look_over_channel(struct collector *collector)
{
    if (roster_repair(collector->drain.roster))
        loader_note(collector->loader, BLIND_CHANNEL_DAMAGED);
    if (atomic_load(&collector->lease.channel.control->turned_away))
        loader_note(collector->loader, BLIND_OTHER_VERSION);
    if (collector->lost_channel || !lease_channel_is_deleted(&collector->lease))
        return;
    collector->lost_channel = true;
    loader_note(collector->loader, BLIND_CHANNEL_GONE);
    collector->options.notice("warning: the channel's file was deleted from " HT_SHM_DIRECTORY
                              ", so new workers are not recorded; restart the collector");
}

static bool is_gone(const char *path, const struct stat *was)
{
    struct stat status;

    return stat(path, &status) < 0 ? errno == ENOENT : was && status.st_ino != was->st_ino;
}

static void look_over_files(struct collector *collector)
{
    /* A shared file system need not keep a file's number. */
    const struct stat *was =
        collector->spool.filesystem.shared_kind ? NULL : &collector->trace_file;

    collector->lost_files |= collector->is_on && (is_gone(collector->options.trace_path, was) ||
                                                  is_gone(collector->spool.path, NULL));
}

static bool is_idle(const struct collector *collector, int64_t now_ns)
{
    return now_ns - collector->active_ns >= IDLE_AFTER_NS;
}

static int drain_once(struct collector *collector, int64_t now_ns)
{
    struct drain *drain = &collector->drain;
    struct spool_position before = drain->written;
    int error;

    roster_update(drain->roster, now_ns, is_idle(collector, now_ns));
    error = drain_round(drain);
    guard_terms(collector);
    if (drain->written.offset != before.offset || drain->written.segment != before.segment)
        collector->active_ns = now_ns;
    loader_announce(
        collector->loader, drain->written,
        (struct drain_state){.rings_are_filling = !error && !drain->is_at_limit &&
                                                  drain->fullest_percent >= FILLING_PERCENT,
                             .spool_has_room = !error && atomic_load(&drain->spool->bytes) <
                                                             drain->limit_bytes / 2});
    return error;
}

/* Workers that wait for a loader at work lose nothing, so that is no cause for a warning. */
static void warn_of_stall(struct collector *collector, int error, int64_t now_ns)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    bool is_news = !collector->stalled_ns || now_ns - collector->stalled_ns > STALL_GAP_NS;

    if (!error && collector->options.wait_when_full && !loader_is_stuck(collector->loader))
        return;
    collector->stalled_ns = now_ns;
    if (!is_news)
        return;
    buffer_printf(
        &message, "warning: %s; events wait in their rings, and are dropped once those are full",
        error ? failure_message() : "the spool is at --spool-limit, or has half of the free disk");
    collector->options.notice(buffer_string(&message));
}

/* At low rates, waking is most of what the collector costs, so it ticks as slowly as the rings
 * allow. */
static int64_t tick_ns(int64_t since_ns, unsigned fullest_percent)
{
    int64_t wanted_ns = fullest_percent > AIMED_PERCENT / 2
                            ? since_ns * AIMED_PERCENT / fullest_percent
                            : 2 * since_ns;

    if (fullest_percent >= BUSY_PERCENT &&
        (wanted_ns < 3 * TICK_NS / 2 || fullest_percent >= FILLING_PERCENT))
        return 0;
    return wanted_ns < TICK_NS ? TICK_NS : wanted_ns < SLOW_TICK_NS ? wanted_ns : SLOW_TICK_NS;
}

static int64_t pause_ns(const struct collector *collector, bool is_stalled, int64_t now_ns)
{
    int64_t usual_ns;

    if (is_stalled)
        return collector->drain.is_at_limit && !loader_is_stuck(collector->loader) ? HURRIED_TICK_NS
                                                                                   : TICK_NS;
    usual_ns = tick_ns(now_ns - collector->drained_ns, collector->drain.fullest_percent);
    if (!usual_ns || is_idle(collector, now_ns))
        return usual_ns;
    if (collector->is_hurried)
        return HURRIED_TICK_NS;
    /* With no memory to spare, what a slow tick leaves in the rings is missing from the next burst,
     * and what it leaves to ended workers is missing from the next worker. */
    return usual_ns > TICK_NS && !roster_has_room(collector->drain.roster) ? TICK_NS : usual_ns;
}

unsigned collector_step(struct collector *collector)
{
    struct ht_control *control = collector->lease.channel.control;
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int64_t sleep_ns;
    bool is_stalled;
    unsigned ready;
    char rings[64];
    int error;

    error = drain_once(collector, now_ns);
    if (now_ns - collector->checked_ns >= CHECK_NS) {
        collector->checked_ns = now_ns;
        look_over_channel(collector);
        look_over_files(collector);
    }
    is_stalled = error || collector->drain.is_at_limit;
    atomic_store_explicit(&control->stalled, is_stalled, memory_order_relaxed);
    if (is_stalled)
        warn_of_stall(collector, error, now_ns);
    /* Without a heartbeat, workers stop waiting for a collector that cannot make room. */
    if (!error && !(is_stalled && loader_is_stuck(collector->loader)))
        atomic_fetch_add_explicit(&control->heartbeat, 1, memory_order_relaxed);
    sleep_ns = pause_ns(collector, is_stalled, now_ns);
    collector->drained_ns = now_ns;
    atomic_store(&control->asleep, sleep_ns && !is_stalled);
    ready = collector->io.backend->wait(&collector->io, sleep_ns);
    atomic_store(&control->asleep, 0);
    if (ready & collector->bell_bit)
        (void)!read(collector->lease.bell_fd, rings, sizeof(rings));
    return ready & ~collector->bell_bit;
}

struct collector_status collector_status(const struct collector *collector)
{
    const struct roster *roster = collector->drain.roster;
    const struct ht_control *control = collector->lease.channel.control;
    struct collector_status status = {.recording = collector->loading.recording.id,
                                      .loss_causes = collector->drain.loss_causes,
                                      .lost_files = collector->lost_files};

    if (roster) {
        /* Those that ended under a killed collector have left only their serial numbers. */
        status.joined = roster->joined || (roster->resumed && atomic_load(&control->next_serial));
        status.attached = atomic_load(&control->attachments);
        status.turned_away = atomic_load(&control->turned_away);
    }
    return status;
}

/* The session ends only once the spool holds everything, so that recovery knows to look. */
static int switch_off(struct collector *collector)
{
    int error;

    guard_terms(collector);
    look_over_channel(collector);
    atomic_store(&collector->lease.channel.control->gate, 0);
    collector->drain.roster->closing = true;
    error = drain_once(collector, ht_clock_ns(CLOCK_MONOTONIC));
    if (error)
        return error;
    spool_share(&collector->spool);
    lease_end_session(&collector->lease);
    return 0;
}

int collector_finish(struct collector *collector, struct collector_status *status)
{
    CLEANUP(buffer_free) struct buffer cause = {0};
    const char *path = collector->options.trace_path;
    int64_t ended_ns = collector->is_on ? ht_clock_ns(CLOCK_REALTIME) : HT_NO_VALUE;
    int drain_error = collector->drain.roster ? switch_off(collector) : 0;
    int error;

    if (drain_error)
        buffer_add(&cause, text_of(failure_message()));
    look_over_files(collector);
    *status = collector_status(collector);
    collector_leave_channel(collector);
    error =
        loader_finish(collector->loader, drain_error ? 0 : ended_ns, collector->options.progress);
    /* Again, since a worker that was dying just now may still have held the channel. */
    if (collector->is_on)
        ht_channel_remove_if_unused(&collector->lease.channel);
    else
        ht_members_remove_if_unused(collector->drain.header.channel);
    if (collector->lost_files)
        error = fail(ENOENT,
                     "%s: it or its spool was deleted or renamed, which ended the recording%s; to "
                     "start a new trace, stop the collector first",
                     path, error ? "" : "; a renamed file holds all events until then");
    else if (error == -EBADMSG)
        error = fail(EIO,
                     "%s; the newer events are kept: move the trace aside, then run: hoptrace "
                     "recover %s",
                     failure_message(), path);
    else if (error || drain_error)
        error = fail(EIO, "%s; the events are kept: mend that, then run: hoptrace recover %s",
                     drain_error ? buffer_string(&cause) : failure_message(), path);
    free_collector(collector);
    return error;
}

int collector_recover(const struct collector_options *options, struct collector_status *status)
{
    struct collector *collector;
    int error = new_collector(&collector, options);

    *status = (struct collector_status){0};
    if (!error)
        error = collector_resume(collector);
    if (!error && collector->loader)
        return collector_finish(collector, status);
    if (!error)
        error = writer_tidy(options->trace_path, &status->recording);
    free_collector(collector);
    return error;
}
