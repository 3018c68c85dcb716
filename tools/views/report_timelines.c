/* Streams the timelines, which are as large as the trace. */
#include "tools/views/report_timelines.h"

#include "storage/json.h"

static const char *const columns[] = {"request_id", "stage", "event_name", "timestamp_ns",
                                      "run_id",     "pid",   "metadata",   "t_rel_ms"};

struct listing {
    struct view *view;
    size_t count;
    struct buffer scratch;
};

static bool is_wanted(const struct view *view, const struct request *request)
{
    bool wanted = false;

    for (size_t i = 0; !wanted && i < request->event_count; i++)
        wanted = view_wants(view, request->events[i].shape, request->events[i].time_ns);
    for (size_t i = 0; !wanted && i < request->span_count; i++)
        wanted = view_wants(view, request->spans[i].shape, request->spans[i].start_ns);
    return wanted;
}

static void list_event(struct listing *listing, struct sheet *sheet, const struct request *request,
                       const struct event *event)
{
    const struct view *view = listing->view;
    const struct shape *shape = trace_shape(view->trace, event->shape);
    const struct process *process = trace_process(view->trace, event->thread);

    sheet_add(sheet, (struct cell[]){
                         cell_text(request->name), view_symbol_cell(view, shape->stage),
                         view_symbol_cell(view, shape->name), cell_time(event->time_ns),
                         cell_text(trace_recording(view->trace, process)->run_name),
                         cell_integer(process->pid),
                         cell_json(catalog_metadata(
                             &view->trace->catalog, event->shape, event->chunk_id,
                             buffer_slice(request->metadata, event->metadata), &listing->scratch)),
                         cell_duration((double)(event->time_ns - request->events->time_ns))});
}

static int list_request(const struct request *request, void *context)
{
    struct listing *listing = context;
    struct view *view = listing->view;
    struct buffer *out = &view->output->pending;
    struct sheet sheet;

    if (!is_wanted(view, request))
        return 0;
    listing->count++;
    if (view->options->without_timelines)
        return 0;
    buffer_add(out, listing->count > 1 ? TEXT(",\n  ") : TEXT("\n  "));
    json_add_string(out, request->name);
    buffer_add(out, TEXT(": "));
    sheet_begin(&sheet, view->output, &(struct sheet_style){.is_nested = true}, columns,
                COUNT_OF(columns));
    for (size_t i = 0; i < request->event_count; i++) {
        if (view_wants(view, request->events[i].shape, request->events[i].time_ns))
            list_event(listing, &sheet, request, &request->events[i]);
    }
    return sheet_end(&sheet);
}

int report_timelines(struct view *view, size_t *request_count)
{
    struct listing listing = {.view = view};
    struct request_query query = view_query(view);
    bool is_listing = !view->options->without_timelines;
    int error;

    query.merge_runs = !view->run && view->trace->runs.count > 2;
    query.with_metadata = is_listing;
    query.with_spans = true;
    if (!is_listing && !query.merge_runs)
        return 0;
    if (is_listing) {
        document_key(view->output, "timelines", false);
        buffer_add_byte(&view->output->pending, '{');
    }
    error = view_visit(view, &query, list_request, &listing);
    if (is_listing)
        buffer_add_byte(&view->output->pending, '}');
    *request_count = listing.count;
    buffer_free(&listing.scratch);
    return error;
}
