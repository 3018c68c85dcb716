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

bool ranking_take(struct ranking *ranking, struct view *view, const struct request *request)
{
    struct stretches *stretches = &ranking->stretches;

    stretches->view = view;
    stretches_find(stretches, request);
    for (size_t i = 0; i < stretches->count; i++) {
        const struct stretch *stretch = &stretches->at[i];

        *array_push(&ranking->requests) =
            (struct ranked_request){.start_ns = stretch->from.time_ns,
                                    .duration_ns = stretch_ns(stretch),
                                    .name_offset = ranking->names.count,
                                    .name_bytes = (uint32_t)request->name.bytes,
                                    .run = request->run,
                                    .occurrence = stretch->number,
                                    .events = (uint32_t)stretch->occurrence->events,
                                    .spans = (uint32_t)stretch->occurrence->spans,
                                    .complete = stretch->is_complete};
        buffer_add(&ranking->names, request->name);
        if (stretch->is_complete)
            samples_add(&ranking->complete_durations, (double)stretch_ns(stretch));
        ranking->incomplete += !stretch->is_complete;
        if (ranking->limit && ranking->requests.count / 2 >= ranking->limit + PRUNE_SLACK)
            prune(ranking);
    }
    return stretches->count;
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
    stretches_free(&ranking->stretches);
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
    int error = stretches_init(&visit.ranking.stretches, view);
    struct request_query query = stretches_query(&visit.ranking.stretches);

    if (!error)
        error = view_visit(view, &query, take_request, &visit);
    stretches_warn(&visit.ranking.stretches);
    if (!error)
        error = ranking_render(&visit.ranking, view,
                               &(struct sheet_style){.limit = view->options->limit});
    ranking_free(&visit.ranking);
    return error;
}
