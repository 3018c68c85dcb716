/* The view of requests, slowest first. */
#include "tools/views/ranking.h"

enum {
    PRUNE_SLACK = 4096
};

static int compare_requests(const void *first, const void *second)
{
    const struct ranked_request *a = first;
    const struct ranked_request *b = second;
    int order = COMPARE(b->duration_ns, a->duration_ns);

    if (!order)
        order = COMPARE(a->start_ns, b->start_ns);
    return order ? order : COMPARE(a->name_offset, b->name_offset);
}

static struct text name_of(const struct buffer *names, const struct ranked_request *request)
{
    return (struct text){names->at + request->name_offset, request->name_bytes};
}

static void prune(struct ranking *ranking)
{
    CLEANUP(buffer_free) struct buffer old = ranking->names;

    array_sort(&ranking->requests, compare_requests);
    ranking->requests.count = ranking->limit;
    ranking->names = (struct buffer){0};
    for (size_t i = 0; i < ranking->limit; i++) {
        struct text name = name_of(&old, &ranking->requests.at[i]);

        ranking->requests.at[i].name_offset = ranking->names.count;
        buffer_add(&ranking->names, name);
    }
}

static bool passes_stage(const struct view *view, const struct request *request)
{
    bool passes = !view->stage;

    for (size_t i = 0; !passes && i < request->event_count; i++)
        passes = trace_shape(view->trace, request->events[i].shape)->stage == view->stage;
    for (size_t i = 0; !passes && i < request->span_count; i++)
        passes = trace_shape(view->trace, request->spans[i].shape)->stage == view->stage;
    return passes;
}

bool ranking_take(struct ranking *ranking, struct view *view, const struct request *request)
{
    const struct occurrence_list *list;
    bool has_lifecycle = view->trace->runs.at[request->run].has_lifecycle;
    bool taken = false;

    if (!passes_stage(view, request))
        return false;
    list = pairing_occurrences(view->pairing, request);
    for (size_t i = 0; i < list->count; i++) {
        const struct occurrence *occurrence = &list->at[i];
        struct ranked_request ranked = {
            .start_ns = occurrence->start_ns,
            .duration_ns = occurrence->end_ns - occurrence->start_ns,
            .name_offset = ranking->names.count,
            .name_bytes = (uint32_t)request->name.bytes,
            .run = request->run,
            .occurrence = (uint32_t)i + 1,
            .events = (uint32_t)occurrence->events,
            .spans = (uint32_t)occurrence->spans,
            .complete = !occurrence->lacks_rows &&
                        (!has_lifecycle || (occurrence->admitted && occurrence->answered))};

        if (!view_wants_time(view, ranked.start_ns))
            continue;
        taken = true;
        if (ranked.complete)
            samples_add(&ranking->complete_durations, (double)ranked.duration_ns);
        ranking->incomplete += !ranked.complete;
        buffer_add(&ranking->names, request->name);
        *array_push(&ranking->requests) = ranked;
        if (ranking->limit && ranking->requests.count / 2 >= ranking->limit + PRUNE_SLACK)
            prune(ranking);
    }
    return taken;
}

int ranking_render(struct ranking *ranking, struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",      "request_id", "occurrence", "start_ns",
                                        "duration_ms", "complete",   "events",     "spans"};
    struct sheet sheet;
    int error = 0;

    array_sort(&ranking->requests, compare_requests);
    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 0; !error && i < ranking->requests.count; i++) {
        const struct ranked_request *request = &ranking->requests.at[i];

        error = sheet_add(
            &sheet, (struct cell[]){cell_text(view->trace->runs.at[request->run].name),
                                    cell_text(name_of(&ranking->names, request)),
                                    cell_integer(request->occurrence), cell_time(request->start_ns),
                                    cell_duration((double)request->duration_ns),
                                    cell_boolean(request->complete), cell_integer(request->events),
                                    cell_integer(request->spans)});
    }
    return sheet_end(&sheet);
}

void ranking_free(struct ranking *ranking)
{
    array_free(&ranking->requests);
    buffer_free(&ranking->names);
    samples_free(&ranking->complete_durations);
}

struct visit {
    struct ranking ranking;
    struct view *view;
};

static int take_request(const struct request *request, void *context)
{
    struct visit *visit = context;

    ranking_take(&visit->ranking, visit->view, request);
    return 0;
}

int view_requests(struct view *view)
{
    struct visit visit = {.ranking.limit = view->options->limit, .view = view};
    struct request_query query = view_query(view);
    int error;

    query.with_spans = true;
    error = view_visit(view, &query, take_request, &visit);
    if (!error)
        error = ranking_render(&visit.ranking, view,
                               &(struct sheet_style){.limit = view->options->limit});
    ranking_free(&visit.ranking);
    return error;
}
