/* The view of requests, slowest first. */
#include "tools/views/ranking.h"

enum {
    PRUNE_SLACK = 4096
};

struct ranked_request {
    int64_t minus_duration_ns, start_ns; /* the keys */
    uint32_t run, occurrence, events, spans;
    uint32_t name_bytes;
    bool complete;
    char name[];
};

static void keep(struct ranking *ranking, const struct ranked_request *request, const char *name)
{
    struct ranked_request *kept;

    ranking->requests.keys = 2;
    kept = sorting_add(&ranking->requests, sizeof(*kept) + request->name_bytes);
    *kept = *request;
    memcpy(kept->name, name, request->name_bytes);
    ranking->count++;
}

static void prune(struct ranking *ranking)
{
    CLEANUP(sorting_free) struct sorting all = ranking->requests;

    ranking->requests = (struct sorting){0};
    ranking->is_pruned = true;
    for (ranking->count = 0; ranking->count < ranking->limit;) {
        const struct ranked_request *request = sorting_next(&all);

        keep(ranking, request, request->name);
        ranking->least_ns = -request->minus_duration_ns;
    }
}

bool ranking_take(struct ranking *ranking, struct view *view, const struct request *request)
{
    struct stretches *stretches = &ranking->stretches;

    stretches->view = view;
    stretches_find(stretches, request);
    for (size_t i = 0; i < stretches->count; i++) {
        const struct stretch *stretch = &stretches->at[i];

        if (!ranking->is_pruned || stretch_ns(stretch) >= ranking->least_ns)
            keep(ranking,
                 &(struct ranked_request){.minus_duration_ns = -stretch_ns(stretch),
                                          .start_ns = stretch->from.time_ns,
                                          .run = request->run,
                                          .occurrence = stretch->number,
                                          .events = (uint32_t)stretch->occurrence->events,
                                          .spans = (uint32_t)stretch->occurrence->spans,
                                          .name_bytes = (uint32_t)request->name.bytes,
                                          .complete = stretch->is_complete},
                 request->name.bytes ? request->name.at : "");
        if (stretch->is_complete)
            distribution_add(&ranking->complete_durations, (double)stretch_ns(stretch));
        ranking->incomplete += !stretch->is_complete;
        if (ranking->limit && ranking->count / 2 >= ranking->limit + PRUNE_SLACK)
            prune(ranking);
    }
    return stretches->count;
}

int ranking_render(struct ranking *ranking, struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",      "request_id", "occurrence", "start_ns",
                                        "duration_ms", "complete",   "events",     "spans"};
    const struct ranked_request *request;
    struct sheet sheet;
    int error = 0;

    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    while (!error && (request = sorting_next(&ranking->requests))) {
        error = sheet_add(
            &sheet, (struct cell[]){cell_text(view->trace->runs.at[request->run].name),
                                    cell_text((struct text){request->name, request->name_bytes}),
                                    cell_integer(request->occurrence), cell_time(request->start_ns),
                                    cell_duration((double)-request->minus_duration_ns),
                                    cell_boolean(request->complete), cell_integer(request->events),
                                    cell_integer(request->spans)});
    }
    return sheet_end(&sheet);
}

void ranking_free(struct ranking *ranking)
{
    sorting_free(&ranking->requests);
    stretches_free(&ranking->stretches);
    distribution_free(&ranking->complete_durations);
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
