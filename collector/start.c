/* Begins or resumes a recording, in an order that a kill at any point leaves recoverable. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "collector/state.h"
#include "storage/failure.h"

void collector_leave_channel(struct collector *collector)
{
    roster_free(collector->drain.roster);
    collector->drain.roster = NULL;
    lease_release(&collector->lease);
}

static int open_writer(struct collector *collector)
{
    int error = database_check(collector->options.trace_path);

    return error ? error
                 : writer_open(&collector->loading.writer, collector->options.trace_path,
                               WRITER_LIVE);
}

static int start_loader(struct collector *collector)
{
    struct loader_options options = collector->loading;

    options.written = collector->drain.written;
    options.log_limit_bytes = collector->drain.spool_limit_bytes / 2;
    collector->loading.writer = NULL;
    return loader_start(&collector->loader, &options);
}

static void take_session(struct collector *collector)
{
    struct drain *drain = &collector->drain;

    drain->roster =
        roster_new(&collector->lease.channel, drain->header.session, collector->lease.lock_fd);
    drain->anchors[1] = drain->header.origin;
}

bool collector_can_go_on(const struct collector *collector)
{
    return collector->drain.roster && !collector->resumed_after_end && collector->options.channel &&
           strcmp(collector->lease.channel.name, collector->options.channel) == 0;
}

/* The killed collector's rings count only if they are still those of its session. */
static int find_old_rings(struct collector *collector)
{
    const struct ht_spool_header *header = &collector->drain.header;
    char boot_id[sizeof(header->boot_id)];
    int error;

    ht_clock_boot_id(boot_id);
    if (memcmp(boot_id, header->boot_id, sizeof(boot_id)) != 0)
        return 0;
    error = lease_take(&collector->lease, header->channel, false);
    if (error)
        return error == -ENOENT || error == -EBUSY ? 0 : error;
    if (collector->lease.channel.control->session != header->session) {
        collector_leave_channel(collector);
        return 0;
    }
    take_session(collector);
    collector->drain.roster->resumed = true;
    roster_update(collector->drain.roster, INT64_MAX, false);
    collector->drain.roster->checked_ns = 0;
    return 0;
}

/* A recording made anew for its spool has another id, and is known by its channel and start. */
static int find_recording(struct collector *collector, bool *trace_was_gone)
{
    const struct ht_spool_header *header = &collector->drain.header;
    struct recording *recording = &collector->loading.recording;
    const char *path = collector->options.trace_path;
    int error;

    *recording = (struct recording){.run_name = TEXT("recovered"),
                                    .started_ns = header->origin.wall_ns,
                                    .ended_ns = HT_NO_VALUE,
                                    .channel = text_of(header->channel)};
    *trace_was_gone = access(path, F_OK) < 0;
    error = *trace_was_gone && collector->options.channel ? -ENOENT : open_writer(collector);
    if (!error && *trace_was_gone) {
        writer_add_recording(collector->loading.writer, recording);
        return writer_commit(collector->loading.writer, recording);
    }
    if (!error) {
        recording->id = writer_recording_at(collector->loading.writer, recording);
        recording->id = recording->id ? recording->id : header->recording;
        error = writer_find_recording(collector->loading.writer, recording);
    }
    if (error == -EBADMSG)
        return fail(
            EIO,
            "%s; to save the events in its spool, move it aside, then run: hoptrace recover %s",
            failure_message(), path);
    if (error == -ENOENT)
        return fail(ENOENT,
                    "%s: a collector left this, but its trace is gone or replaced; put the trace "
                    "back, or with none there, store the spool's events by: hoptrace recover %s",
                    collector->spool.path, path);
    return error;
}

int collector_resume(struct collector *collector)
{
    struct loader_options *loading = &collector->loading;
    struct drain *drain = &collector->drain;
    bool trace_was_gone = false;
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
    error = find_recording(collector, &trace_was_gone);
    if (!error)
        error = find_old_rings(collector);
    if (!error)
        error = drain_take_over(&collector->spool, drain->roster, &drain->written,
                                &collector->resumed_after_end);
    /* A recovery keeps the old bound on size, but none on age: it may come days after the kill. */
    if (!collector_can_go_on(collector))
        loading->retention = (struct retention){0, loading->recording.retention.max_bytes};
    /* A session that was never switched on has written no batch. */
    rings_are_gone =
        !drain->roster && !collector->resumed_after_end &&
        (drain->written.segment > 1 || drain->written.offset > drain->header.header_bytes);
    if (!error && drain->roster)
        error = drain_next_segment(drain);
    if (!error)
        error = start_loader(collector);
    if (!error && trace_was_gone)
        loader_note(collector->loader, BLIND_TRACE_GONE);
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
                           .retention = options->retention,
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
    struct ht_control *control = collector->lease.channel.control;
    char *own = realpath(collector->options.trace_path, NULL);
    bool is_awaited;

    control->trace_path[sizeof(control->trace_path) - 1] = '\0';
    is_awaited = control->session && spool_state_of(control->trace_path) != SPOOL_ABSENT &&
                 strcmp(own ? own : collector->options.trace_path, control->trace_path) != 0 &&
                 access(control->trace_path, F_OK) == 0;
    free(own);
    return is_awaited;
}

int collector_begin(struct collector *collector)
{
    const struct collector_options *options = &collector->options;
    struct ht_spool_header *header = &collector->drain.header;
    struct ht_control *control;
    int error = lease_take(&collector->lease, options->channel, true);

    if (error)
        return error;
    control = collector->lease.channel.control;
    if (is_awaited_elsewhere(collector))
        return fail(EBUSY,
                    "channel '%s' holds events that a killed collector had yet to store; "
                    "first run: hoptrace recover %s",
                    options->channel, control->trace_path);
    /* If that collector's spool is gone, its session goes on, into this trace. */
    if (!control->session) {
        roster_sweep(&collector->lease.channel);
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
    ht_clock_boot_id(header->boot_id);
    snprintf(header->channel, sizeof(header->channel), "%s", options->channel);
    take_session(collector);
    if ((error = open_writer(collector)) ||
        (error = writer_finish_abandoned(collector->loading.writer, &(int64_t){0})) ||
        (error = add_recording(collector, header->clock)))
        return error;
    header->recording = collector->loading.recording.id;
    if (header->recording > 1 && (options->retention.age_ns || options->retention.max_bytes))
        options->notice("the trace's earlier runs expire too, by --retain and --max-size");
    if ((error = drain_next_segment(&collector->drain)) || (error = start_loader(collector)))
        return error;
    if (control->session)
        loader_note(collector->loader, BLIND_SPOOL_GONE);
    return 0;
}
