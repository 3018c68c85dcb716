/* Writes requests, other marks, gauges and spans in turn; Perfetto sorts them as it loads. */
#include "tools/formats/perfetto/export.h"

#include <errno.h>
#include <math.h>

#include "storage/failure.h"
#include "storage/json.h"
#include "tools/formats/perfetto/lanes.h"
#include "tools/formats/perfetto/tracks.h"
#include "tools/metrics/gauges.h"
#include "tools/views/stretch.h"
#include "tools/views/totals.h"

enum {
    PROGRESS_SPANS = 1 << 14
};

struct exporter {
    struct view *view;
    struct packets packets;
    struct tracks tracks;
    struct lanes lanes;
    ARRAY(bool) is_written; /* by a request's event */
    struct buffer name;
    struct buffer scratch;
    uint64_t last_flow;
    uint64_t spans_done, spans_total;
    int64_t too_old, not_finite;
};

/* Perfetto has no negative times. */
static bool can_show(struct exporter *exporter, int64_t time_ns)
{
    exporter->too_old += time_ns < 0;
    return time_ns >= 0;
}

static void begin_entry(struct exporter *exporter, struct text category, const struct entry *entry)
{
    struct packets *packets = &exporter->packets;

    packets_begin_event(packets, category, entry->name);
    packets_add_symbol(packets, TEXT("stage"), entry->stage);
    if (entry->request.bytes)
        packets_add_text(packets, TEXT("request_id"), entry->request);
    if (entry->metadata.bytes > 2)
        packets_add_json(packets, TEXT("metadata"), entry->metadata);
}

static void put_instant(struct exporter *exporter, const struct entry *entry)
{
    packets_put_event(&exporter->packets, TRACK_EVENT_INSTANT,
                      tracks_thread(&exporter->tracks, entry->process, entry->tid, entry->stage),
                      entry->time_ns);
}

/* Without its metadata. */
static struct entry entry_of(const struct trace *trace, const struct request *request,
                             const struct event *event)
{
    const struct shape *shape = trace_shape(trace, event->shape);
    const struct thread *thread = &trace->catalog.threads.at[event->thread];

    return (struct entry){.process = thread->process,
                          .tid = thread->tid,
                          .time_ns = event->time_ns,
                          .request = request->name,
                          .stage = trace_text(trace, shape->stage),
                          .name = trace_text(trace, shape->name)};
}

static struct entry begin_mark(struct exporter *exporter, const struct request *request,
                               const struct event *event)
{
    const struct trace *trace = exporter->view->trace;
    struct entry entry = entry_of(trace, request, event);

    entry.metadata =
        catalog_metadata(&trace->catalog, event->shape, event->chunk_id,
                         buffer_slice(request->metadata, event->metadata), &exporter->scratch);
    begin_entry(exporter, TEXT("mark"), &entry);
    exporter->is_written.at[event - request->events] = true;
    return entry;
}

/* An arrow cannot run back in time, so that of an early hop leaves from a stand-in for its send. */
static void write_hop(struct exporter *exporter, const struct request *request,
                      const struct pair *hop)
{
    struct packets *packets = &exporter->packets;
    int64_t latency_ns = hop->second->time_ns - hop->first->time_ns;
    struct entry entry = begin_mark(exporter, request, hop->first);

    if (latency_ns < 0) {
        put_instant(exporter, &entry);
        entry.name = TEXT("sent by now");
        entry.time_ns = hop->second->time_ns;
        begin_entry(exporter, TEXT("early_hop"), &entry);
    }
    packets_add_flow(packets, ++exporter->last_flow, false);
    put_instant(exporter, &entry);
    entry = begin_mark(exporter, request, hop->second);
    packets_add_integer(packets, TEXT("hop_ns"), latency_ns);
    packets_add_flow(packets, exporter->last_flow, true);
    put_instant(exporter, &entry);
}

/* A hop that passes the filters, as in the view of hops, brings both its ends. */
static void write_marks(struct exporter *exporter, const struct request *request)
{
    struct view *view = exporter->view;
    const struct pair_list *hops = pairing_hops(view->pairing, request);

    exporter->is_written.count = 0;
    array_extend(&exporter->is_written, request->event_count);
    for (size_t i = 0; i < hops->count; i++) {
        const struct pair *hop = &hops->at[i];
        const struct route *route = pairing_route(view->pairing, hop->kind);

        if (hop->first && hop->second && hop->first->time_ns >= 0 && hop->second->time_ns >= 0 &&
            view_wants_time(view, hop->first->time_ns) &&
            (view_wants_stage(view, route->src) || view_wants_stage(view, route->dst)))
            write_hop(exporter, request, hop);
    }
    for (size_t i = 0; i < request->event_count; i++) {
        const struct event *event = &request->events[i];

        if (!exporter->is_written.at[i] && view_wants(view, event->shape, event->time_ns) &&
            can_show(exporter, event->time_ns)) {
            struct entry entry = begin_mark(exporter, request, event);

            put_instant(exporter, &entry);
        }
    }
}

static void write_interval(struct exporter *exporter, const struct request *request,
                           const struct pair *interval)
{
    const struct lane *lane = pairing_lane(exporter->view->pairing, interval->kind);
    struct entry entry = entry_of(exporter->view->trace, request, interval->first);
    uint64_t process = tracks_process(&exporter->tracks, entry.process, entry.stage);
    struct buffer *name = &exporter->name;

    name->count = 0;
    buffer_add(name, text_of(lane->open));
    buffer_add(name, TEXT("->"));
    buffer_add(name, text_of(lane->close));
    entry.name = buffer_text(name);
    begin_entry(exporter, TEXT("interval"), &entry);
    lanes_put(&exporter->lanes, lanes_group(&exporter->lanes, process, entry.name, false),
              entry.time_ns, interval->second->time_ns);
}

static void write_occurrence(struct exporter *exporter, const struct request *request,
                             const struct occurrence *occurrence)
{
    struct packets *packets = &exporter->packets;
    const struct trace *trace = exporter->view->trace;
    const struct run *run = &trace->runs.at[request->run];
    bool is_complete = occurrence_is_complete(occurrence, run, false, false);

    packets_begin_passing_event(packets, is_complete ? TEXT("request") : TEXT("incomplete_request"),
                                request->name);
    packets_add_text(packets, TEXT("request_id"), request->name);
    if (run->name.at)
        packets_add_symbol(packets, TEXT("run_id"), run->name);
    lanes_put(&exporter->lanes, lanes_group(&exporter->lanes, 0, TEXT("Requests"), false),
              occurrence->start_ns, occurrence_until_ns(occurrence));
}

static int write_request(const struct request *request, void *context)
{
    struct exporter *exporter = context;
    struct view *view = exporter->view;
    const struct pair_list *intervals = pairing_intervals(view->pairing, request);
    const struct occurrence_list *occurrences = pairing_occurrences(view->pairing, request);
    bool is_wanted = view_wants_request(view, request);

    write_marks(exporter, request);
    for (size_t i = 0; i < intervals->count; i++) {
        const struct event *opener = intervals->at[i].first;

        if (opener && intervals->at[i].second && opener->time_ns >= 0 &&
            view_wants(view, opener->shape, opener->time_ns))
            write_interval(exporter, request, &intervals->at[i]);
    }
    for (size_t i = 0; is_wanted && i < occurrences->count; i++) {
        if (occurrences->at[i].start_ns >= 0 && view_wants_time(view, occurrences->at[i].start_ns))
            write_occurrence(exporter, request, &occurrences->at[i]);
    }
    return output_pass(view->output);
}

static int write_loose_mark(struct entry *mark, void *context)
{
    struct exporter *exporter = context;

    if (!view_wants_entry(exporter->view, mark) || !can_show(exporter, mark->time_ns))
        return 0;
    begin_entry(exporter, TEXT("mark"), mark);
    put_instant(exporter, mark);
    return output_pass(exporter->view->output);
}

static int write_level(struct entry *level, void *context)
{
    struct exporter *exporter = context;

    exporter->not_finite += !isfinite(level->value);
    if (!isfinite(level->value) || !can_show(exporter, level->time_ns))
        return 0;
    packets_put_value(&exporter->packets,
                      tracks_counter(&exporter->tracks, level->process, level->stage, level->name),
                      level->time_ns, level->value);
    return output_pass(exporter->view->output);
}

static uint32_t group_of_span(struct exporter *exporter, const struct entry *span)
{
    struct buffer *name = &exporter->name;
    struct text stream;

    if (!span->device.at)
        return lanes_group(&exporter->lanes,
                           tracks_thread(&exporter->tracks, span->process, span->tid, span->stage),
                           TEXT("overlapping spans"), true);
    name->count = 0;
    buffer_add(name, TEXT("GPU "));
    buffer_add(name, span->device);
    stream = json_as_text(json_member(span->metadata, TEXT("stream")), &exporter->scratch);
    if (stream.at) {
        buffer_add(name, TEXT(" stream "));
        buffer_add(name, stream);
    }
    return lanes_group(&exporter->lanes,
                       tracks_process(&exporter->tracks, span->process, span->stage),
                       buffer_text(name), false);
}

static void add_members(struct exporter *exporter, struct text members)
{
    struct buffer *list = &exporter->scratch;
    struct text member;

    list->count = 0;
    while (next_member(&members, &member)) {
        buffer_add_byte(list, list->count ? ',' : '[');
        json_add_string(list, member);
    }
    buffer_add_byte(list, ']');
    packets_add_json(&exporter->packets, TEXT("request_ids"), buffer_text(list));
}

static int write_span(struct entry *span, void *context)
{
    struct exporter *exporter = context;
    struct packets *packets = &exporter->packets;

    if (++exporter->spans_done % PROGRESS_SPANS == 0)
        progress_update(exporter->view->options->progress, "writing spans", exporter->spans_done,
                        exporter->spans_total);
    if (!view_wants_entry(exporter->view, span) || !can_show(exporter, span->time_ns))
        return 0;
    lanes_close_spans(&exporter->lanes, span->time_ns);
    begin_entry(exporter, span->device.at ? TEXT("gpu") : TEXT("span"), span);
    packets_add_integer(packets, TEXT("span_id"), span->span);
    if (span->parent)
        packets_add_integer(packets, TEXT("parent_id"), span->parent);
    if (span->items != HT_NO_VALUE)
        packets_add_integer(packets, TEXT("items"), span->items);
    if (span->members.bytes)
        add_members(exporter, span->members);
    lanes_put_span(&exporter->lanes, group_of_span(exporter, span), span);
    return output_pass(exporter->view->output);
}

/* The file travels without the warnings that came with it. */
static void write_losses(struct exporter *exporter, int64_t time_ns)
{
    CLEANUP(buffer_free) struct buffer lines = {0};
    size_t offset = 0;
    const char *line;

    totals_describe_losses(exporter->view->trace, exporter->view->run, 0, &lines);
    while ((line = take_line(&lines, &offset))) {
        packets_begin_passing_event(&exporter->packets, TEXT("loss"), text_of(line));
        lanes_put(&exporter->lanes, lanes_group(&exporter->lanes, 0, TEXT("Losses"), false),
                  time_ns, time_ns);
    }
}

static int write_all(struct exporter *exporter)
{
    struct view *view = exporter->view;
    struct request_query query = view_query(view);
    int64_t start_ns, end_ns;
    int error;

    view_extent(view, &start_ns, &end_ns);
    start_ns = start_ns > 0 ? start_ns : 0;
    packets_start(&exporter->packets, start_ns);
    write_losses(exporter, start_ns);
    query.with_spans = query.with_metadata = true;
    error = view_visit(view, &query, write_request, exporter);
    if (!error && !query.name.at)
        error = scan_loose_events(view->trace, write_loose_mark, exporter);
    if (!error)
        error = gauges_scan(view, (struct position){0}, write_level, exporter);
    if (!error) {
        progress_update(view->options->progress, "sorting spans", 0, 0);
        error = scan_spans_by_start(view->trace, query.name, write_span, exporter);
    }
    lanes_close_spans(&exporter->lanes, INT64_MAX);
    tracks_name_processes(&exporter->tracks);
    return error;
}

int export_perfetto(struct view *view)
{
    struct exporter exporter = {.view = view,
                                .packets.out = &view->output->pending,
                                .tracks = {.packets = &exporter.packets, .trace = view->trace},
                                .lanes.packets = &exporter.packets,
                                .spans_total = (uint64_t)totals_of(view->trace, 0, 0).spans};
    int error;

    if (view->output->is_terminal)
        return fail(EDOM, "Perfetto's format is binary; name a file, as in --out trace.pftrace");
    error = write_all(&exporter);
    if (exporter.too_old)
        view_warn(view, "left out %s %s from before 1970, which Perfetto cannot show",
                  grouped(exporter.too_old).text, plural(exporter.too_old, "record", "records"));
    if (exporter.not_finite)
        view_warn(view, "left out %s gauge %s NaN or infinite", grouped(exporter.not_finite).text,
                  plural(exporter.not_finite, "value that is", "values that are"));
    if (!error && !exporter.tracks.processes.count)
        view_warn(view, "there was nothing to export, so Perfetto will show an empty trace");
    packets_free(&exporter.packets);
    tracks_free(&exporter.tracks);
    lanes_free(&exporter.lanes);
    array_free(&exporter.is_written);
    buffer_free(&exporter.name);
    buffer_free(&exporter.scratch);
    return error;
}
