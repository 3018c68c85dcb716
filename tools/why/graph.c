/* Merges a request's events and spans into one order, and links them. */
#include "tools/why/graph.h"

#include "storage/hop_events.h"

static enum point_role learn_role(const struct trace *trace, uint32_t shape_id)
{
    const struct shape *shape = trace_shape(trace, shape_id);
    struct text name = trace_text(trace, shape->name);
    const struct hop_event *hop = hop_event_named(name);
    struct text suffix = TEXT("_start");

    if (hop)
        return hop->is_send ? POINT_SEND : POINT_RECEIVE;
    if (text_equals(name, TEXT(ADMISSION_EVENT)))
        return POINT_ADMISSION;
    if (text_equals(name, TEXT(RESPONSE_EVENT)))
        return POINT_RESPONSE;
    return name.bytes >= suffix.bytes &&
                   text_equals((struct text){name.at + name.bytes - suffix.bytes, suffix.bytes},
                               suffix)
               ? POINT_OPENER
               : POINT_MARK;
}

static void place_event(struct graph *graph, size_t source)
{
    const struct event *event = &graph->request->events[source];
    uint8_t *role = &graph->roles.at[event->shape];

    if (!*role)
        *role = (uint8_t)(learn_role(graph->view->trace, event->shape) + 1);
    graph->event_points.at[source] = (uint32_t)graph->points.count;
    graph->points.at[graph->points.count++] = (struct point){.time_ns = event->time_ns,
                                                             .role = *role - 1,
                                                             .source = (uint32_t)source,
                                                             .shape = event->shape,
                                                             .thread = event->thread};
}

static void place_span(struct graph *graph, size_t source, enum point_role role)
{
    const struct span *span = &graph->request->spans[source];
    struct cover *cover = &graph->covers.at[source];
    bool is_end = role == POINT_SPAN_END;

    *(is_end ? &cover->end : &cover->start) = (uint32_t)graph->points.count;
    graph->points.at[graph->points.count++] =
        (struct point){.time_ns = is_end ? span_end_ns(span) : span->start_ns,
                       .role = role,
                       .source = (uint32_t)source,
                       .shape = span->shape,
                       .thread = span->thread,
                       .opens = is_end ? 0 : (uint32_t)source + 1};
}

/* Taken backwards, so that of spans that end together the innermost comes first. */
static void order_span_ends(struct graph *graph)
{
    const struct request *request = graph->request;

    graph->order.count = 0;
    array_reserve(&graph->covers, request->span_count);
    graph->covers.count = request->span_count;
    for (size_t i = request->span_count; i-- > 0;) {
        const struct span *span = &request->spans[i];

        graph->covers.at[i] =
            (struct cover){.end = span->duration_ns == HT_NO_VALUE ? UINT32_MAX : 0,
                           .kind = span->shape,
                           .is_span = true,
                           .is_work = true};
        if (span->duration_ns > 0)
            order_add(&graph->order, span_end_ns(span), (int64_t)i);
    }
    order_sort(&graph->order);
}

/* At one instant, spans end, then events happen, then spans start. One of no length has no end. */
void graph_place(struct graph *graph, const struct request *request)
{
    size_t event = 0, start = 0, end = 0;
    size_t total;

    graph->request = request;
    graph->intervals = pairing_intervals(graph->view->pairing, request);
    graph->hops = pairing_hops(graph->view->pairing, request);
    order_span_ends(graph);
    total = request->event_count + request->span_count + graph->order.count;
    graph->points.count = 0;
    array_reserve(&graph->points, total);
    array_reserve(&graph->event_points, request->event_count);
    array_extend(&graph->roles, graph->view->trace->catalog.shapes.count);
    while (graph->points.count < total) {
        int64_t event_ns =
            event < request->event_count ? request->events[event].time_ns : INT64_MAX;
        int64_t start_ns = start < request->span_count ? request->spans[start].start_ns : INT64_MAX;

        if (end < graph->order.count && graph->order.at[end].key <= event_ns &&
            graph->order.at[end].key <= start_ns)
            place_span(graph, (size_t)graph->order.at[end++].row, POINT_SPAN_END);
        else if (event < request->event_count && event_ns <= start_ns)
            place_event(graph, event++);
        else
            place_span(graph, start++, POINT_SPAN_START);
    }
}

const struct track *graph_track_in(const struct graph *graph, uint32_t stage)
{
    uint32_t place = graph->first_tracks.at[stage];

    return place < graph->tracks.count && graph->tracks.at[place].stage == stage
               ? &graph->tracks.at[place]
               : NULL;
}

static bool is_track(const struct graph *graph, size_t place, uint32_t process,
                     const struct shape *shape)
{
    return place < graph->tracks.count && graph->tracks.at[place].process == process &&
           graph->tracks.at[place].stage == shape->stage &&
           graph->tracks.at[place].device == shape->device;
}

static uint32_t find_track(struct graph *graph, const struct point *point)
{
    const struct trace *trace = graph->view->trace;
    const struct shape *shape = trace_shape(trace, point->shape);
    uint32_t process = trace->catalog.threads.at[point->thread].process;
    uint32_t *last = &graph->last_tracks.at[point->thread];
    int64_t *place;

    if (is_track(graph, *last, process, shape))
        return *last;
    place = dictionary_slot(&graph->track_places, (uint64_t)process << 32 | shape->stage,
                            (struct text){(const char *)&shape->device, sizeof(shape->device)});
    if (!is_track(graph, (size_t)*place, process, shape)) {
        *place = (int64_t)graph->tracks.count;
        if (!graph_track_in(graph, shape->stage))
            graph->first_tracks.at[shape->stage] = (uint32_t)*place;
        *array_push(&graph->tracks) =
            (struct track){.process = process,
                           .stage = shape->stage,
                           .device = shape->device,
                           .first_point = (uint32_t)(point - graph->points.at)};
    }
    return *last = (uint32_t)*place;
}

static void link_tracks(struct graph *graph)
{
    const struct trace *trace = graph->view->trace;

    graph->tracks.count = 0;
    array_extend(&graph->last_tracks, trace->catalog.threads.count);
    array_extend(&graph->first_tracks, trace->catalog.symbols.entries.count + 1);
    array_extend(&graph->has_hops, trace->processes.count);
    for (size_t i = 0; i < graph->points.count; i++) {
        struct point *point = &graph->points.at[i];
        struct track *track;

        point->track = find_track(graph, point);
        track = &graph->tracks.at[point->track];
        track->has_receives |= point->role == POINT_RECEIVE;
        track->has_hops |= point->role == POINT_RECEIVE || point->role == POINT_SEND;
        graph->has_hops.at[track->process] |= track->has_hops;
    }
    for (size_t i = 0; i < graph->tracks.count; i++)
        graph->tracks.at[i].process_has_hops = graph->has_hops.at[graph->tracks.at[i].process];
    for (size_t i = 0; i < graph->tracks.count; i++)
        graph->has_hops.at[graph->tracks.at[i].process] = false;
}

static uint32_t point_of(const struct graph *graph, const struct event *event)
{
    return graph->event_points.at[event - graph->request->events];
}

static void link_hops(struct graph *graph)
{
    for (size_t i = 0; i < graph->hops->count; i++) {
        const struct pair *hop = &graph->hops->at[i];
        struct point *receive;

        if (!hop->first || !hop->second)
            continue;
        receive = &graph->points.at[point_of(graph, hop->second)];
        receive->send = point_of(graph, hop->first) + 1;
        receive->route = hop->kind + 1;
    }
}

/* Intervals come in the order of their closers, so a point lists its longest first. */
static void link_intervals(struct graph *graph)
{
    for (size_t i = 0; i < graph->intervals->count; i++) {
        const struct pair *pair = &graph->intervals->at[i];
        struct point *opener;
        struct cover cover;

        if (!pair->first || !pair->second)
            continue;
        cover =
            (struct cover){.start = point_of(graph, pair->first),
                           .end = point_of(graph, pair->second),
                           .kind = pair->kind,
                           .is_work = pairing_lane(graph->view->pairing, pair->kind)->is_start_end};
        opener = &graph->points.at[cover.start];
        cover.sibling = opener->opens;
        *array_push(&graph->covers) = cover;
        opener->opens = (uint32_t)graph->covers.count;
    }
}

static int compare_keys(const void *first, const void *second)
{
    return COMPARE(((const struct order_item *)first)->key,
                   ((const struct order_item *)second)->key);
}

static void link_parents(struct graph *graph)
{
    const struct request *request = graph->request;

    graph->order.count = 0;
    for (size_t i = 0; i < request->span_count; i++)
        order_add(&graph->order, request->spans[i].id, (int64_t)i);
    order_sort(&graph->order);
    for (size_t i = 0; i < request->span_count; i++) {
        const struct order_item *parent =
            bsearch(&(struct order_item){request->spans[i].parent, 0}, graph->order.at,
                    graph->order.count, sizeof(*parent), compare_keys);

        graph->covers.at[i].parent = parent ? (uint32_t)parent->row + 1 : 0;
    }
}

static uint32_t top_of(struct graph *graph, uint32_t *stack, size_t place)
{
    while (*stack && graph->covers.at[*stack - 1].end < place)
        *stack = graph->covers.at[*stack - 1].below;
    return *stack;
}

static uint32_t find_cover(struct graph *graph, size_t place)
{
    const struct point *point = &graph->points.at[place];
    struct track *track = &graph->tracks.at[point->track];
    uint32_t parent = point->role == POINT_SPAN_START ? graph->covers.at[point->source].parent : 0;
    uint32_t work;

    if (point->role == POINT_SPAN_END)
        return point->source + 1;
    if (parent && graph->covers.at[parent - 1].start < place &&
        graph->covers.at[parent - 1].end > place)
        return parent;
    work = top_of(graph, &track->stacks[true], place);
    return work ? work : top_of(graph, &track->stacks[false], place);
}

static void link_covers(struct graph *graph)
{
    for (size_t i = 0; i < graph->points.count; i++) {
        struct point *point = &graph->points.at[i];

        point->cover = find_cover(graph, i);
        for (uint32_t link = point->opens; link; link = graph->covers.at[link - 1].sibling) {
            struct cover *cover = &graph->covers.at[link - 1];
            uint32_t *stack = &graph->tracks.at[point->track].stacks[cover->is_work];

            cover->below = *stack;
            *stack = link;
        }
    }
}

void graph_build(struct graph *graph, const struct request *request)
{
    graph_place(graph, request);
    link_tracks(graph);
    link_hops(graph);
    link_intervals(graph);
    link_parents(graph);
    link_covers(graph);
}

size_t graph_count_until(const struct graph *graph, int64_t time_ns)
{
    size_t low = 0;

    for (size_t high = graph->points.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (graph->points.at[middle].time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void graph_free(struct graph *graph)
{
    array_free(&graph->points);
    array_free(&graph->covers);
    array_free(&graph->tracks);
    array_free(&graph->roles);
    array_free(&graph->has_hops);
    array_free(&graph->last_tracks);
    array_free(&graph->first_tracks);
    dictionary_free(&graph->track_places);
    array_free(&graph->event_points);
    order_free(&graph->order);
}
