/* A reading costs what the trace has gained within the window, however long the trace is. */
#include "tools/top/monitor.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/metrics/gauges.h"

enum {
    BEHIND_BYTES = 4 << 20,
    OLD_GAUGE_ROWS = 1 << 16, /* read at first, for gauges that were last set before the window */
};

struct reading {
    struct monitor *monitor;
    struct view view;
    struct dictionary numbers; /* of series, by this snapshot's lanes and routes */
    int64_t last_old_event;
    bool has_hosts;
    struct buffer name;
};

static uint32_t series_of_pair(struct reading *reading, enum panel panel, const struct pair *pair)
{
    const struct view *view = &reading->view;
    struct series_set *set = &reading->monitor->series;
    uint32_t thread = (panel == PANEL_HOPS ? pair->second : pair->first)->thread;
    int64_t *number =
        dictionary_slot(&reading->numbers, (uint64_t)view_group(view, thread) << 32 | pair->kind,
                        panel == PANEL_HOPS ? TEXT("hop") : TEXT(""));
    uint32_t stage;

    if (*number)
        return (uint32_t)*number;
    reading->name.count = 0;
    if (panel == PANEL_HOPS) {
        const struct route *route = pairing_route(view->pairing, pair->kind);

        stage = route->src;
        buffer_printf(&reading->name, "to %s (%s)", trace_text(view->trace, route->dst).at,
                      route->kind);
    } else {
        const struct lane *lane = pairing_lane(view->pairing, pair->kind);

        stage = lane->stage;
        buffer_printf(&reading->name, "%s->%s", lane->open, lane->close);
    }
    *number = series_named(
        set, (struct series_name){
                 panel, trace_text(view->trace, stage), buffer_text(&reading->name),
                 series_group(set, view, view->trace->catalog.threads.at[thread].process)});
    return (uint32_t)*number;
}

static bool wants_route(const struct view *view, uint32_t kind)
{
    const struct route *route = pairing_route(view->pairing, kind);

    return view_wants_stage(view, route->src) || view_wants_stage(view, route->dst);
}

/* A pair is new if either of its events is, since rings are drained in no order of time. */
static void take_pairs(struct reading *reading, enum panel panel, const struct pair_list *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        const struct pair *pair = &pairs->at[i];

        if (pair->first && pair->second &&
            (panel != PANEL_HOPS || wants_route(&reading->view, pair->kind)) &&
            (pair->first->id > reading->last_old_event ||
             pair->second->id > reading->last_old_event))
            series_add(&reading->monitor->series, series_of_pair(reading, panel, pair),
                       pair->second->time_ns,
                       (double)(pair->second->time_ns - pair->first->time_ns));
    }
}

static bool is_named(const struct reading *reading, const struct event *event, struct text name)
{
    const struct trace *trace = reading->view.trace;

    return text_equals(trace_text(trace, trace_shape(trace, event->shape)->name), name);
}

static void add_to_requests(struct reading *reading, struct text name, int64_t time_ns,
                            double value)
{
    struct series_set *set = &reading->monitor->series;

    series_add(set, series_named(set, (struct series_name){.panel = PANEL_REQUESTS, .name = name}),
               time_ns, value);
}

static void take_request(const struct request *now, const struct request *before, void *context)
{
    struct reading *reading = context;
    const struct event *admission = NULL;

    reading->last_old_event = 0;
    for (size_t i = 0; before && i < before->event_count; i++) {
        if (before->events[i].id > reading->last_old_event)
            reading->last_old_event = before->events[i].id;
    }
    take_pairs(reading, PANEL_STAGES, pairing_intervals(reading->view.pairing, now));
    take_pairs(reading, PANEL_HOPS, pairing_hops(reading->view.pairing, now));
    for (size_t i = 0; i < now->event_count; i++) {
        const struct event *event = &now->events[i];
        bool is_new = event->id > reading->last_old_event;

        workers_note(&reading->monitor->workers, event->thread, event->time_ns);
        if (is_named(reading, event, TEXT(ADMISSION_EVENT))) {
            admission = event;
            if (is_new)
                add_to_requests(reading, TEXT(ADMITTED), event->time_ns, NAN);
        } else if (admission && is_named(reading, event, TEXT(RESPONSE_EVENT))) {
            if (is_new || admission->id > reading->last_old_event)
                add_to_requests(reading, TEXT(END_TO_END), event->time_ns,
                                (double)(event->time_ns - admission->time_ns));
            admission = NULL;
        }
    }
}

/* A long request's response needs its admission. */
static bool needs_more(const struct request *now, int64_t first_new_event, void *context)
{
    for (size_t i = 0; i < now->event_count; i++) {
        if (now->events[i].id >= first_new_event &&
            is_named(context, &now->events[i], TEXT(RESPONSE_EVENT)))
            return true;
    }
    return false;
}

static void take_span(const struct span *span, void *context)
{
    struct reading *reading = context;
    struct series_set *set = &reading->monitor->series;

    workers_note_span(&reading->monitor->workers, span);
    series_add(set, series_of_span(set, &reading->view, span), span_end_ns(span),
               (double)span->duration_ns);
}

/* Levels do not add up, so each process has its own. */
static int take_level(struct entry *level, void *context)
{
    struct reading *reading = context;
    struct series_set *set = &reading->monitor->series;
    const struct trace *trace = reading->view.trace;
    const struct process *process = &trace->processes.at[level->process];
    const struct recording *recording = trace_recording(trace, process);

    if (recording->ended_ns != HT_NO_VALUE && recording->ended_ns < set->now_ns - set->window_ns)
        return 0;
    reading->name.count = 0;
    buffer_add(&reading->name, level->name);
    if (process->pid != HT_NO_VALUE)
        buffer_printf(&reading->name, ", pid %lld", (long long)process->pid);
    if (reading->has_hosts && recording->host.at)
        buffer_printf(&reading->name, " on %s", recording->host.at);
    series_add(set,
               series_named(set, (struct series_name){.panel = PANEL_GAUGES,
                                                      .stage = level->stage,
                                                      .name = buffer_text(&reading->name)}),
               level->time_ns, level->value);
    return 0;
}

static enum trace_status status_of(const struct trace *trace)
{
    if (trace->spool == SPOOL_LIVE)
        return trace->waiting_bytes >= BEHIND_BYTES ? TRACE_BEHIND : TRACE_LIVE;
    return trace->spool == SPOOL_ABANDONED || totals_lack_an_end(trace, 0, 0) ? TRACE_ABANDONED
                                                                              : TRACE_FINISHED;
}

/* Unless it is live, time stands still at its last row, but a row may be stamped in the future. */
static int64_t present_ns(const struct trace *trace, enum trace_status status)
{
    const struct recording *last = &trace->recordings.at[trace->recordings.count - 1];
    int64_t now_ns = ht_clock_ns(CLOCK_REALTIME);

    if (status == TRACE_LIVE || trace->earliest_ns == HT_NO_VALUE)
        return now_ns;
    return last->channel.at && trace->latest_ns > now_ns
               ? (last->ended_ns == HT_NO_VALUE ? now_ns : last->ended_ns)
               : trace->latest_ns;
}

/* Expiry, whose line starts with a count, is among the totals. */
static void take_notes(struct monitor *monitor, const struct view *view)
{
    const struct trace *trace = view->trace;
    CLEANUP(buffer_free) struct buffer lines = {0};
    size_t offset = 0;
    const char *line;

    monitor->notes.count = monitor->run.count = 0;
    buffer_add(&monitor->run, trace->recordings.at[trace->recordings.count - 1].run_name);
    monitor->totals = totals_of(trace, 0, 0);
    if (trace->spool == SPOOL_ABANDONED)
        buffer_add(&monitor->notes,
                   TEXT("its collector died; `hoptrace recover` loads what it left\n"));
    totals_describe_losses(trace, 0, 0, &lines);
    while ((line = take_line(&lines, &offset))) {
        if (!isdigit((unsigned char)line[0]))
            buffer_printf(&monitor->notes, "%s\n", line);
    }
    if (view->stage == UINT32_MAX)
        buffer_printf(&monitor->notes, "no stage is named '%s' so far\n",
                      monitor->options.filter.stage.at);
    if (monitor->series.is_full)
        buffer_printf(&monitor->notes, "only the first %s names are shown\n",
                      grouped(SERIES_MAX).text);
}

static int read_rows(struct reading *reading, struct trace *trace, int64_t now_ns)
{
    struct monitor *monitor = reading->monitor;
    struct cursor *cursor = &monitor->cursor;
    int64_t seen_gauge = cursor->seen.gauge;
    struct position levels;
    int error;

    cursor_skip(cursor, trace, series_set_slide(&monitor->series, now_ns));
    levels = cursor->seen;
    levels.gauge =
        levels.gauge - OLD_GAUGE_ROWS > seen_gauge ? levels.gauge - OLD_GAUGE_ROWS : seen_gauge;
    error = workers_begin(&monitor->workers, trace);
    if (!error && monitor->workers.open.list.count)
        error = cursor_note_loose_rows(cursor, trace, monitor->workers.heard_ns.at);
    if (!error)
        error = gauges_scan(&reading->view, levels, take_level, reading);
    if (!error)
        error = cursor_advance(cursor, trace, 0,
                               &(struct cursor_visit){take_request, needs_more, take_span, reading,
                                                      monitor->options.progress});
    return error;
}

static void stay_quiet(const char *message)
{
    (void)message;
}

static int read_snapshot(struct monitor *monitor, struct trace *trace)
{
    struct reading reading = {.monitor = monitor, .has_hosts = trace_has_several_hosts(trace)};
    enum trace_status status = status_of(trace);
    int64_t now_ns = present_ns(trace, status);
    int error;

    if (status == TRACE_BEHIND && now_ns < monitor->series.now_ns)
        now_ns = monitor->series.now_ns;
    /* The present steps back when a writer ends, to rows that the window has passed. */
    if (cursor_meet(&monitor->cursor, trace) || now_ns < monitor->series.now_ns) {
        monitor_free(monitor);
        cursor_meet(&monitor->cursor, trace);
    }
    monitor->cursor.is_eager = true;
    monitor->series.window_ns = monitor->window_ns;
    monitor->status = status;
    monitor->options.filter.since_ns = INT64_MIN;
    monitor->options.filter.until_ns = INT64_MAX;
    monitor->options.warn = stay_quiet; /* a label that no process has yet may still come */
    view_init(&reading.view, trace, &monitor->options, NULL);
    error = read_rows(&reading, trace, now_ns);
    if (!error) {
        series_set_sum_up(&monitor->series, trace->earliest_ns);
        workers_end(&monitor->workers, &reading.view, &monitor->series);
        take_notes(monitor, &reading.view);
    }
    view_free(&reading.view);
    dictionary_free(&reading.numbers);
    buffer_free(&reading.name);
    return error;
}

/* Each reading has a connection of its own, which a collector's checkpoints need not wait for. */
int monitor_update(struct monitor *monitor)
{
    struct trace *trace = NULL;
    int error = trace_open(&trace, monitor->path);

    if (!error)
        error = read_snapshot(monitor, trace);
    /* Rows that expired unread, as in a pause, would leave a hole in the figures. */
    if (!error && monitor->cursor.overtaken) {
        monitor_free(monitor);
        error = read_snapshot(monitor, trace);
    }
    trace_close(trace);
    if (error) {
        monitor_free(monitor);
        buffer_printf(&monitor->notes, "%s\n",
                      access(monitor->path, F_OK) < 0 && errno == ENOENT
                          ? "it does not exist yet; `hoptrace record` or `collect` creates it"
                          : failure_message());
    }
    return error;
}

void monitor_free(struct monitor *monitor)
{
    buffer_free(&monitor->run);
    buffer_free(&monitor->notes);
    series_set_free(&monitor->series);
    workers_free(&monitor->workers);
    cursor_free(&monitor->cursor);
    *monitor = (struct monitor){
        .path = monitor->path, .options = monitor->options, .window_ns = monitor->window_ns};
}
