/* The view of one request's events and spans, across processes. */
#include <errno.h>

#include "storage/failure.h"
#include "storage/hop_events.h"
#include "storage/shapes.h"
#include "tools/render/waterfall.h"
#include "tools/views/view.h"

static const char *const columns[] = {
    "run_id",       "request_id", "occurrence",  "type",  "stage",   "event_name",
    "timestamp_ns", "t_rel_ms",   "duration_ms", "items", "device",  "span_id",
    "parent_id",    "host",       "pid",         "tid",   "metadata"};

/* What an event begins, for its bar. */
struct reach {
    int64_t length_ns;
    enum bar_style style;
    bool is_final;
};

struct timeline {
    struct view *view;
    struct sheet sheet;
    size_t drawn;
    struct buffer scratch;

    const struct request *request;
    ARRAY(struct reach) reaches; /* by event */
    struct dictionary depths;    /* by span id */
    ARRAY(struct bar) bars;
    size_t number;
    int64_t start_ns;
};

/* Of the intervals that one event opens, X_start shows X_end, and any other its longest. */
static void find_reaches(struct timeline *timeline, const struct pair_list *pairs,
                         enum bar_style style)
{
    for (size_t i = 0; i < pairs->count; i++) {
        const struct pair *pair = &pairs->at[i];
        struct reach found = {.style = style, .is_final = true};
        struct reach *reach;

        if (!pair->first || !pair->second)
            continue;
        reach = &timeline->reaches.at[pair->first - timeline->request->events];
        found.length_ns = pair->second->time_ns - pair->first->time_ns;
        if (style == BAR_INTERVAL)
            found.is_final = pairing_lane(timeline->view->pairing, pair->kind)->is_start_end;
        if (found.is_final || (!reach->is_final && found.length_ns >= reach->length_ns))
            *reach = found;
    }
}

static struct bar *add_bar(struct timeline *timeline, uint32_t shape_id, uint32_t thread,
                           int64_t time_ns)
{
    const struct trace *trace = timeline->view->trace;
    const struct shape *shape = trace_shape(trace, shape_id);
    struct bar *bar = array_push(&timeline->bars);

    *bar = (struct bar){.start_ns = time_ns - timeline->start_ns,
                        .pid = trace_process(trace, thread)->pid,
                        .stage = trace_text(trace, shape->stage),
                        .name = trace_text(trace, shape->name),
                        .device = trace_text(trace, shape->device),
                        .peer = trace_text(trace, shape->peer),
                        .chunk_id = HT_NO_VALUE};
    return bar;
}

static void draw_event(struct timeline *timeline, const struct event *event)
{
    struct bar *bar = add_bar(timeline, event->shape, event->thread, event->time_ns);
    const struct reach *reach = &timeline->reaches.at[event - timeline->request->events];
    const struct hop_event *hop = hop_event_named(bar->name);

    bar->length_ns = reach->length_ns;
    bar->style = reach->style;
    bar->is_send = hop && hop->is_send;
    bar->chunk_id = event->chunk_id >= CHUNK_HASH_LIMIT ? event->chunk_id : HT_NO_VALUE;
}

static void draw_span(struct timeline *timeline, const struct span *span)
{
    struct bar *bar = add_bar(timeline, span->shape, span->thread, span->start_ns);
    int64_t depth = *dictionary_slot(&timeline->depths, (uint64_t)span->parent, TEXT(""));

    *dictionary_slot(&timeline->depths, (uint64_t)span->id, TEXT("")) = depth + 1;
    bar->depth = (unsigned)depth;
    bar->length_ns = span_end_ns(span) - span->start_ns;
    bar->style = span->duration_ns == HT_NO_VALUE ? BAR_UNFINISHED : BAR_SPAN;
}

/* An event is listed as a span with no id. */
static void list(struct timeline *timeline, const struct span *span, int64_t chunk_id)
{
    const struct view *view = timeline->view;
    const struct trace *trace = view->trace;
    const struct shape *shape = trace_shape(trace, span->shape);
    const struct process *process = trace_process(trace, span->thread);
    const struct recording *recording = trace_recording(trace, process);
    int64_t tid = trace->catalog.threads.at[span->thread].tid;

    sheet_add(
        &timeline->sheet,
        (struct cell[]){
            cell_text(recording->run_name), cell_text(timeline->request->name),
            cell_count(timeline->number), cell_text(span->id ? TEXT("span") : TEXT("event")),
            view_symbol_cell(view, shape->stage), view_symbol_cell(view, shape->name),
            cell_time(span->start_ns), cell_duration((double)(span->start_ns - timeline->start_ns)),
            cell_duration(span->duration_ns == HT_NO_VALUE ? NAN : (double)span->duration_ns),
            cell_integer(span->items), view_symbol_cell(view, shape->device),
            cell_integer(span->id ? span->id : HT_NO_VALUE),
            cell_integer(span->parent ? span->parent : HT_NO_VALUE), cell_text(recording->host),
            cell_integer(process->pid), cell_integer(tid ? tid : HT_NO_VALUE),
            cell_json(catalog_metadata(&trace->catalog, span->shape, chunk_id,
                                       buffer_slice(timeline->request->metadata, span->metadata),
                                       &timeline->scratch))});
}

static void show_event(struct timeline *timeline, const struct event *event)
{
    if (!view_wants(timeline->view, event->shape, event->time_ns))
        return;
    if (timeline->view->output->format == FORMAT_TABLE)
        draw_event(timeline, event);
    else
        list(timeline,
             &(struct span){.start_ns = event->time_ns,
                            .duration_ns = HT_NO_VALUE,
                            .items = HT_NO_VALUE,
                            .shape = event->shape,
                            .thread = event->thread,
                            .metadata = event->metadata},
             event->chunk_id);
}

static void show_span(struct timeline *timeline, const struct span *span)
{
    if (!view_wants(timeline->view, span->shape, span->start_ns))
        return;
    if (timeline->view->output->format == FORMAT_TABLE)
        draw_span(timeline, span);
    else
        list(timeline, span, HT_NO_VALUE);
}

static void draw_occurrence(struct timeline *timeline, const struct occurrence *occurrence,
                            size_t occurrences)
{
    const struct request *request = timeline->request;
    const struct run *run = &timeline->view->trace->runs.at[request->run];
    struct output *output = timeline->view->output;
    struct buffer *title = &timeline->scratch;

    title->count = 0;
    buffer_add(title, request->name);
    if (occurrences > 1)
        buffer_printf(title, ", occurrence %zu of %zu", timeline->number, occurrences);
    if (run->name.at)
        buffer_printf(title, ", run %s", run->name.at);
    buffer_add(title, TEXT(", from "));
    cell_add_for_table(title, cell_time(occurrence->start_ns), 0);
    if (run->has_lifecycle && !(occurrence->admitted && occurrence->answered))
        buffer_printf(title, ", incomplete: no %s",
                      occurrence->admitted ? RESPONSE_EVENT : ADMISSION_EVENT);
    buffer_add(&output->pending, timeline->drawn++ ? TEXT("\n") : TEXT(""));
    waterfall_draw(output, buffer_text(title), occurrence->end_ns - occurrence->start_ns,
                   timeline->bars.at, timeline->bars.count);
    timeline->bars.count = 0;
}

static int show_request(const struct request *request, void *context)
{
    struct timeline *timeline = context;
    struct view *view = timeline->view;
    const struct occurrence_list *occurrences = pairing_occurrences(view->pairing, request);
    size_t event = 0;
    size_t span = 0;

    if (!timeline->request && view->output->format != FORMAT_TABLE)
        sheet_begin(&timeline->sheet, view->output, NULL, columns, COUNT_OF(columns));
    timeline->request = request;
    timeline->reaches.count = 0;
    array_extend(&timeline->reaches, request->event_count);
    find_reaches(timeline, pairing_intervals(view->pairing, request), BAR_INTERVAL);
    find_reaches(timeline, pairing_hops(view->pairing, request), BAR_HOP);
    for (size_t i = 0; i < occurrences->count; i++) {
        size_t event_end = event + occurrences->at[i].events;
        size_t span_end = span + occurrences->at[i].spans;

        timeline->number = i + 1;
        timeline->start_ns = occurrences->at[i].start_ns;
        while (event < event_end || span < span_end) {
            if (span == span_end || (event < event_end && request->events[event].time_ns <=
                                                              request->spans[span].start_ns))
                show_event(timeline, &request->events[event++]);
            else
                show_span(timeline, &request->spans[span++]);
        }
        if (timeline->bars.count)
            draw_occurrence(timeline, &occurrences->at[i], occurrences->count);
    }
    return view->output->error;
}

int view_timeline(struct view *view)
{
    struct timeline timeline = {.view = view};
    struct request_query query = view_query(view);
    int error;

    query.with_spans = query.with_metadata = true;
    error = view_visit(view, &query, show_request, &timeline);
    if (timeline.sheet.output)
        sheet_end(&timeline.sheet);
    else if (timeline.request && !timeline.drawn)
        buffer_add(&view->output->pending, TEXT("(no rows)\n"));
    if (!error && !timeline.request)
        error =
            fail(ENOENT, "there is no request '%s'; `hoptrace requests` lists them", query.name.at);
    buffer_free(&timeline.scratch);
    array_free(&timeline.reaches);
    dictionary_free(&timeline.depths);
    array_free(&timeline.bars);
    return error;
}
