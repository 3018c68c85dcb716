/* Starts, resumes and ends a recording, in an order that a kill at any point leaves recoverable. */
#include "collector/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/drain.h"
#include "storage/failure.h"

#define TICK_NS (20 * HT_MS)

enum {
    BUSY_PERCENT = 12,    /* a ring this full is worth another round at once */
    FILLING_PERCENT = 50, /* and one this full, the loader's share of the CPU */
};

struct collector {
    struct collector_options options;
    struct ht_channel channel;
    int lock_fd;
    int bell_fd;
    unsigned bell_bit;
    struct spool spool;
    struct io io;
    struct drain drain;
    struct loader_options loading;
    struct loader *loader;
    bool is_on;
    bool cannot_write;
    bool lost_channel;
    bool resumed_after_end;
};

static void read_boot_id(char id[static 40])
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    memset(id, 0, 40);
    if (fd >= 0) {
        (void)!read(fd, id, 36);
        close(fd);
    }
}

static int explain_channel_failure(const char *name, int error)
{
    if (error == -EACCES)
        return fail(EACCES,
                    "channel '%s' belongs to another user; run the collector as the "
                    "workers' user, or choose another name",
                    name);
    if (error == -EPROTO)
        return fail(EPROTO,
                    "channel '%s' is in use by another version of hoptrace; upgrade both "
                    "sides, or choose another name",
                    name);
    return fail(-error, "channel '%s': cannot map it in " HT_SHM_DIRECTORY ": %s", name,
                strerror(-error));
}

static int take_channel(struct collector *collector, const char *name, bool create)
{
    struct ht_channel *channel = &collector->channel;
    int error = ht_channel_map(channel, name, create);

    if (error)
        return explain_channel_failure(name, error);
    collector->lock_fd = ht_channel_open(channel);
    error = collector->lock_fd < 0
                ? collector->lock_fd
                : ht_channel_lock(collector->lock_fd, HT_LOCK_COLLECTOR, F_WRLCK);
    if (error) {
        error = error == -EAGAIN
                    ? fail(EBUSY, "channel '%s' already has a collector, which writes %.1024s",
                           name, channel->control->trace_path)
                    : explain_channel_failure(name, error);
        ht_channel_abandon(channel);
    }
    return error;
}

static void leave_channel(struct collector *collector)
{
    struct ht_channel *channel = &collector->channel;
    bool is_idle = channel->control && !channel->control->session;

    roster_free(collector->drain.roster);
    collector->drain.roster = NULL;
    ht_channel_abandon(channel);
    if (is_idle && ht_channel_name_is_private(channel->name))
        ht_channel_remove(channel);
    else if (is_idle)
        ht_channel_remove_if_unused(channel);
    if (collector->lock_fd >= 0)
        close(collector->lock_fd);
    collector->lock_fd = -1;
}

/* Without a bell the drain still ticks, so failing to make one is no reason to stop. */
static void hang_bell(struct collector *collector)
{
    struct ht_segment_name path = ht_channel_bell(&collector->channel);

    unlink(path.text);
    if (mkfifo(path.text, 0600) == 0)
        collector->bell_fd = open(path.text, O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
    if (collector->bell_fd >= 0)
        collector->bell_bit = io_watch(&collector->io, collector->bell_fd);
}

static void free_collector(struct collector *collector)
{
    leave_channel(collector);
    io_close(&collector->io);
    if (collector->bell_fd >= 0)
        close(collector->bell_fd);
    drain_free(&collector->drain);
    writer_close(collector->loading.writer);
    spool_close(&collector->spool);
    free(collector);
}

static int new_collector(struct collector **result, const struct collector_options *options)
{
    struct collector *collector = allocate_zeroed(sizeof(*collector));
    int error;

    *result = collector;
    collector->options = *options;
    collector->lock_fd = collector->bell_fd = -1;
    collector->drain = (struct drain){.io = &collector->io, .spool = &collector->spool, .fd = -1};
    collector->loading = (struct loader_options){
        .trace_path = options->trace_path, .spool = &collector->spool, .notice = options->notice};
    error = io_open(&collector->io, options->io);
    return error ? error : spool_open(&collector->spool, options->trace_path);
}

static int open_writer(struct collector *collector)
{
    return writer_open(&collector->loading.writer, collector->options.trace_path, WRITER_LIVE);
}

static int start_loader(struct collector *collector)
{
    struct loader_options options = collector->loading;

    options.written = collector->drain.written;
    collector->loading.writer = NULL;
    return loader_start(&collector->loader, &options);
}

static void take_session(struct collector *collector)
{
    struct drain *drain = &collector->drain;

    drain->roster = roster_new(&collector->channel, drain->header.session, collector->lock_fd);
    drain->anchors[1] = drain->header.origin;
}

/* The killed collector's rings count only if they are still those of its session. */
static int find_old_rings(struct collector *collector)
{
    const struct ht_spool_header *header = &collector->drain.header;
    char boot_id[sizeof(header->boot_id)];
    int error;

    read_boot_id(boot_id);
    if (memcmp(boot_id, header->boot_id, sizeof(boot_id)) != 0)
        return 0;
    error = take_channel(collector, header->channel, false);
    if (error)
        return error == -ENOENT || error == -EBUSY ? 0 : error;
    if (collector->channel.control->session != header->session) {
        leave_channel(collector);
        return 0;
    }
    take_session(collector);
    collector->drain.roster->resumed = true;
    roster_update(collector->drain.roster, 0);
    return 0;
}

/* Leaves the collector without a loader if the spool holds nothing that the trace lacks. */
static int resume(struct collector *collector)
{
    struct loader_options *loading = &collector->loading;
    struct drain *drain = &collector->drain;
    bool rings_are_gone;
    int64_t first;
    int error;

    spool_segments(&collector->spool, &first, &drain->written.segment);
    if (!first)
        return 0;
    error = spool_open_segment(&collector->spool, drain->written.segment, &drain->header);
    if (error < 0)
        return error;
    close(error);
    loading->recording.id = drain->header.recording;
    loading->resumed = true;
    error = access(loading->trace_path, F_OK) < 0 ? -ENOENT : open_writer(collector);
    if (!error)
        error = writer_find_recording(loading->writer, &loading->recording);
    if (error == -ENOENT)
        return fail(ENOENT,
                    "%s: a killed collector left this, but its trace is gone or replaced; "
                    "put the trace back, or delete the folder",
                    collector->spool.path);
    if (!error)
        error = find_old_rings(collector);
    if (!error)
        error = drain_take_over(&collector->spool, drain->roster, &drain->written,
                                &collector->resumed_after_end);
    /* A session that was never switched on has written no batch. */
    rings_are_gone =
        !drain->roster && !collector->resumed_after_end &&
        (drain->written.segment > 1 || drain->written.offset > drain->header.header_bytes);
    if (!error && drain->roster)
        error = drain_next_segment(drain);
    if (!error)
        error = start_loader(collector);
    if (!error && rings_are_gone)
        loader_note(collector->loader, BLIND_RINGS_GONE);
    return error;
}

static int add_recording(struct collector *collector, enum ht_clock clock)
{
    const struct collector_options *options = &collector->options;
    struct recording *recording = &collector->loading.recording;
    struct writer *writer = collector->loading.writer;
    CLEANUP(buffer_free) struct buffer run = {0};
    CLEANUP(buffer_free) struct buffer scratch = {0};
    char host[HOST_NAME_MAX + 1] = "";
    size_t run_bytes;

    buffer_add(&run, text_sanitize(text_of(options->run), &scratch));
    run_bytes = run.count;
    for (int n = 2; !options->may_join_run && writer_has_run(writer, buffer_text(&run)); n++) {
        run.count = run_bytes;
        buffer_printf(&run, "-%d", n);
    }
    gethostname(host, sizeof(host) - 1);
    *recording =
        (struct recording){.run_name = buffer_text(&run),
                           .host = text_sanitize(text_of(host), &scratch),
                           .started_ns = ht_clock_ns(CLOCK_REALTIME),
                           .ended_ns = HT_NO_VALUE,
                           .channel = text_of(options->channel),
                           .io = text_of(collector->io.backend->name),
                           .on_full = options->wait_when_full ? TEXT("wait") : TEXT("drop"),
                           .clock = clock == HT_CLOCK_TSC ? TEXT("tsc") : TEXT("monotonic")};
    writer_add_recording(writer, recording);
    recording->run_name = recording->host = NO_TEXT;
    return writer_commit(writer, recording);
}

static uint32_t new_session(void)
{
    uint32_t session = 0;

    if (getrandom(&session, sizeof(session), GRND_NONBLOCK) != sizeof(session))
        session = (uint32_t)ht_clock_ns(CLOCK_REALTIME);
    return session | 1;
}

static bool is_awaited_elsewhere(struct collector *collector)
{
    struct ht_control *control = collector->channel.control;
    char *own = realpath(collector->options.trace_path, NULL);
    bool is_awaited;

    control->trace_path[sizeof(control->trace_path) - 1] = '\0';
    is_awaited = control->session && spool_state_of(control->trace_path) != SPOOL_ABSENT &&
                 strcmp(own ? own : collector->options.trace_path, control->trace_path) != 0 &&
                 access(control->trace_path, F_OK) == 0;
    free(own);
    return is_awaited;
}

static int begin(struct collector *collector)
{
    const struct collector_options *options = &collector->options;
    struct ht_spool_header *header = &collector->drain.header;
    struct ht_control *control;
    int error = take_channel(collector, options->channel, true);

    if (error)
        return error;
    control = collector->channel.control;
    if (is_awaited_elsewhere(collector))
        return fail(EBUSY,
                    "channel '%s' holds events that a killed collector had yet to store; "
                    "first run: hoptrace recover %s",
                    options->channel, control->trace_path);
    /* If that collector's spool is gone, its session goes on, into this trace. */
    if (!control->session) {
        roster_sweep(&collector->channel);
        control->clock = options->avoid_tsc ? HT_CLOCK_MONOTONIC : ht_clock_best();
        atomic_store(&control->next_span, 0);
    }
    *header = (struct ht_spool_header){
        .magic = HT_SPOOL_MAGIC,
        .header_bytes = sizeof(*header),
        .session = control->session ? control->session : new_session(),
        .clock = control->clock,
        .origin = control->session ? control->origin : ht_clock_anchor(control->clock)};
    header->wall_offset_ns = header->origin.wall_ns - header->origin.monotonic_ns;
    read_boot_id(header->boot_id);
    snprintf(header->channel, sizeof(header->channel), "%s", options->channel);
    take_session(collector);
    if ((error = open_writer(collector)) || (error = add_recording(collector, header->clock)))
        return error;
    header->recording = collector->loading.recording.id;
    if ((error = drain_next_segment(&collector->drain)) || (error = start_loader(collector)))
        return error;
    if (control->session)
        loader_note(collector->loader, BLIND_SPOOL_GONE);
    return 0;
}

static void switch_on(struct collector *collector)
{
    struct ht_control *control = collector->channel.control;
    char *path = realpath(collector->options.trace_path, NULL);

    hang_bell(collector);
    snprintf(control->trace_path, sizeof(control->trace_path), "%s", path ? path : "");
    free(path);
    atomic_store(&control->turned_away, 0);
    control->wait_when_full = collector->options.wait_when_full;
    control->budget_bytes = collector->options.budget_bytes;
    control->origin = collector->drain.header.origin;
    control->session = collector->drain.header.session;
    /* Pairs with the acquire of a worker that joins, which then reads the settings above. */
    atomic_store_explicit(&control->gate, control->session, memory_order_release);
}

static bool can_go_on(const struct collector *collector)
{
    return collector->drain.roster && !collector->resumed_after_end &&
           strcmp(collector->channel.name, collector->options.channel) == 0;
}

int collector_start(struct collector **result, const struct collector_options *options)
{
    struct collector *collector;
    int error = new_collector(&collector, options);

    if (!error)
        error = resume(collector);
    if (!error && collector->loader && can_go_on(collector)) {
        options->notice("taking over from a killed collector; its run goes on");
    } else if (!error && collector->loader) {
        options->notice("first storing what a killed collector left of this trace");
        error = collector_finish(collector, &(struct collector_status){0});
        return error ? error : collector_start(result, options);
    } else if (!error) {
        error = begin(collector);
    }
    if (error) {
        free_collector(collector);
        return error;
    }
    switch_on(collector);
    collector->is_on = true;
    *result = collector;
    return 0;
}

unsigned collector_watch(struct collector *collector, int fd)
{
    return io_watch(&collector->io, fd);
}

/* Workers that start after the control file is deleted make a new one, which is switched off. */
static void watch_channel(struct collector *collector)
{
    struct stat status;

    if (atomic_load(&collector->channel.control->turned_away))
        loader_note(collector->loader, BLIND_OTHER_VERSION);
    if (collector->lost_channel || fstat(collector->lock_fd, &status) < 0 || status.st_nlink)
        return;
    collector->lost_channel = true;
    loader_note(collector->loader, BLIND_CHANNEL_GONE);
    collector->options.notice("warning: the channel's file was deleted from " HT_SHM_DIRECTORY
                              ", so new workers are not recorded; restart the collector");
}

static int drain_once(struct collector *collector)
{
    struct drain *drain = &collector->drain;
    int error;

    watch_channel(collector);
    roster_update(drain->roster, ht_clock_ns(CLOCK_MONOTONIC));
    error = drain_round(drain);
    loader_announce(collector->loader, drain->written,
                    !error && drain->fullest_percent >= FILLING_PERCENT);
    return error;
}

unsigned collector_step(struct collector *collector)
{
    struct ht_control *control = collector->channel.control;
    int error = drain_once(collector);
    bool is_busy = !error && collector->drain.fullest_percent >= BUSY_PERCENT;
    unsigned ready;
    char rings[64];

    if (error && !collector->cannot_write) {
        fail(-error, "warning: %s; events wait in their rings, and are dropped once those are full",
             failure_message());
        collector->options.notice(failure_message());
    }
    collector->cannot_write = error;
    /* Without a heartbeat, workers stop waiting for a collector that cannot make room. */
    if (!error)
        atomic_fetch_add_explicit(&control->heartbeat, 1, memory_order_relaxed);
    atomic_store(&control->asleep, !is_busy && !error);
    ready = collector->io.backend->wait(&collector->io, is_busy ? 0 : TICK_NS);
    atomic_store(&control->asleep, 0);
    if (ready & collector->bell_bit)
        (void)!read(collector->bell_fd, rings, sizeof(rings));
    return ready & ~collector->bell_bit;
}

struct collector_status collector_status(const struct collector *collector)
{
    const struct roster *roster = collector->drain.roster;
    struct collector_status status = {.recording = collector->loading.recording.id};

    if (roster) {
        status.joined = roster->joined;
        status.attached = atomic_load(&collector->channel.control->attachments);
        status.turned_away = atomic_load(&collector->channel.control->turned_away);
    }
    return status;
}

/* The session ends only once the spool holds everything, so that recovery knows to look. */
static int switch_off(struct collector *collector)
{
    struct ht_control *control = collector->channel.control;
    int error;

    atomic_store(&control->gate, 0);
    collector->drain.roster->closing = true;
    error = drain_once(collector);
    if (error)
        return error;
    roster_sweep(&collector->channel);
    unlink(ht_channel_bell(&collector->channel).text);
    control->session = 0;
    return 0;
}

int collector_finish(struct collector *collector, struct collector_status *status)
{
    CLEANUP(buffer_free) struct buffer cause = {0};
    int64_t ended_ns = collector->is_on ? ht_clock_ns(CLOCK_REALTIME) : HT_NO_VALUE;
    int drain_error = collector->drain.roster ? switch_off(collector) : 0;
    int error;

    if (drain_error)
        buffer_add(&cause, text_of(failure_message()));
    *status = collector_status(collector);
    leave_channel(collector);
    error =
        loader_finish(collector->loader, drain_error ? 0 : ended_ns, collector->options.progress);
    /* Again, since a worker that was dying just now may still have held the channel. */
    if (collector->is_on)
        ht_channel_remove_if_unused(&collector->channel);
    if (error || drain_error)
        error = fail(EIO, "%s; the events are kept: mend that, then run: hoptrace recover %s",
                     drain_error ? buffer_string(&cause) : failure_message(),
                     collector->options.trace_path);
    free_collector(collector);
    return error;
}

int collector_recover(const struct collector_options *options, struct collector_status *status)
{
    struct collector *collector;
    int error = new_collector(&collector, options);

    *status = (struct collector_status){0};
    if (!error)
        error = resume(collector);
    if (!error && collector->loader)
        return collector_finish(collector, status);
    free_collector(collector);
    return error;
}
