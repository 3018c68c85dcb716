/* Walks back from a stretch's end. Each step accounts for all the time that it passes over, and
 * never looks at a point again, so the parts add up and the walk is linear. */
#include "tools/why/path.h"

enum {
    JOIN_POINTS = 32 /* how far back to look for another input of a join */
};

struct walk {
    const struct graph *graph;
    const struct activity *activity;
    struct part_list *parts;
    struct path *path;
    int64_t limit_ns;
    size_t first;             /* the first point of the occurrence */
    uint32_t origin;          /* the track on which it starts */
    const struct point *here; /* later than `place` if it is a send that was stamped late */
    size_t place;
    int64_t now_ns;
};

static void pass(struct walk *walk, uint32_t part, int64_t duration_ns)
{
    struct path *path = walk->path;
    struct segment *later = path->count ? &path->at[path->count - 1] : NULL;

    walk->now_ns -= duration_ns;
    if (later && later->part == part && later->thread == walk->here->thread)
        *later =
            (struct segment){walk->now_ns, later->duration_ns + duration_ns, part, later->thread};
    else
        *array_push(path) = (struct segment){walk->now_ns, duration_ns, part, walk->here->thread};
}

static const struct track *track_of(const struct walk *walk, const struct point *point)
{
    return &walk->graph->tracks.at[point->track];
}

/* A thread pool's spans have no parent, though the thread that took the request waits for them. */
static bool was_handed_over(const struct walk *walk, const struct point *end)
{
    const struct graph *graph = walk->graph;
    const struct cover *wrapper = graph_cover(graph, walk->here);
    const struct point *start = &graph->points.at[wrapper->start];

    return !graph->request->spans[end->source].parent && end->thread != start->thread &&
           graph->covers.at[end->source].start > wrapper->start &&
           start->thread == graph->points.at[track_of(walk, start)->first_point].thread;
}

/* A span waits for its children and for what its stage receives. One where the request began may
 * also wrap calls to processes that record no hops. */
static bool is_within_span(const struct walk *walk, const struct point *other)
{
    const struct point *here = walk->here;

    if (other->role == POINT_SPAN_START)
        return other->source + 1 == here->cover;
    if (other->role == POINT_SPAN_END &&
        walk->graph->covers.at[other->source].parent == here->cover)
        return true;
    if (track_of(walk, other)->process == track_of(walk, here)->process)
        return point_is_span(other) ? was_handed_over(walk, other)
                                    : other->track == here->track || other->thread == here->thread;
    return here->track == walk->origin && !point_begins_work(other) &&
           !track_of(walk, other)->process_has_hops;
}

/* Where hops are recorded, only they lead from one track to another. Where none are, order does. */
static bool may_wait_for(const struct walk *walk, const struct point *other)
{
    const struct cover *cover = graph_cover(walk->graph, walk->here);
    const struct track *own = track_of(walk, walk->here);
    const struct track *track = track_of(walk, other);

    if (cover && cover->is_span)
        return is_within_span(walk, other);
    if (track == own || point_begins_work(other))
        return track == own;
    if (track->process == own->process)
        return !track->has_hops || !own->has_hops;
    if (cover && cover->is_work)
        return walk->here->track == walk->origin && !track->process_has_hops;
    return !track->process_has_hops || !own->process_has_hops;
}

static bool is_in_peer(const struct walk *walk, const struct point *other)
{
    return track_of(walk, other)->stage ==
           trace_shape(walk->graph->view->trace, walk->here->shape)->peer;
}

/* Saves looking through a long request for a sender that records nothing. */
static bool has_peer(const struct walk *walk)
{
    const struct track *first =
        graph_track_in(walk->graph, trace_shape(walk->graph->view->trace, walk->here->shape)->peer);

    return first && first->first_point < walk->place;
}

static bool ends_anything(const struct walk *walk, const struct point *other)
{
    (void)walk;
    return !point_begins_work(other);
}

static bool is_any(const struct walk *walk, const struct point *other)
{
    (void)walk;
    (void)other;
    return true;
}

/* The latest that fits, from `first` up to where the walk stands. */
static inline const struct point *find_before(const struct walk *walk, size_t first,
                                              bool (*fits)(const struct walk *walk,
                                                           const struct point *other))
{
    for (const struct point *point = walk->graph->points.at + walk->place;
         point > walk->graph->points.at + first; point--) {
        if (fits(walk, point - 1))
            return point - 1;
    }
    return NULL;
}

static int64_t time_back_to(const struct walk *walk, const struct point *point)
{
    int64_t time_ns = point && point->time_ns > walk->limit_ns ? point->time_ns : walk->limit_ns;

    return time_ns < walk->now_ns ? walk->now_ns - time_ns : 0;
}

/* Once a message could have arrived, the time that its receiver was busy is queueing. */
static void pass_hop(struct walk *walk, const struct point *before, int64_t arrival_ns)
{
    int64_t total_ns = time_back_to(walk, before);
    int64_t start_ns = walk->now_ns - total_ns;
    int64_t queued_ns =
        activity_busy_ns(walk->activity, walk->here->thread, BUSY_OCCUPIED,
                         arrival_ns > start_ns ? arrival_ns : start_ns, walk->now_ns);

    if (queued_ns)
        pass(walk, part_of_hop(walk->parts, walk->here, TIME_QUEUEING), queued_ns);
    if (total_ns > queued_ns)
        pass(walk, part_of_hop(walk->parts, walk->here, TIME_TRANSFER), total_ns - queued_ns);
}

/* Whether the receiver first took an input from elsewhere that was sent later. It then collects in
 * a fixed order, and even its quickest hop includes the wait for the other. */
static bool was_passed_over(const struct walk *walk, const struct point *send)
{
    const struct point *points = walk->graph->points.at;
    size_t first = walk->place > JOIN_POINTS ? walk->place - JOIN_POINTS : 0;

    for (size_t place = first > walk->here->send ? first : walk->here->send; place < walk->place;
         place++) {
        if (points[place].send && points[place].thread == walk->here->thread &&
            points[place].route != walk->here->route &&
            points[points[place].send - 1].time_ns > send->time_ns)
            return true;
    }
    return false;
}

/* An input that had arrived while its stage was still at an earlier one was not what held it up. */
static const struct point *step_over_hop(struct walk *walk)
{
    const struct point *here = walk->here;
    const struct point *send = &walk->graph->points.at[here->send - 1];
    const struct point *own =
        find_before(walk, here->send > walk->first ? here->send : walk->first, may_wait_for);
    int64_t floor_ns =
        here->time_ns > send->time_ns ? activity_floor_ns(walk->activity, here->route - 1) : 0;
    int64_t idle_ns = own && own->track == here->track ? here->time_ns - own->time_ns : INT64_MAX;
    int64_t due_ns = own ? own->time_ns - send->time_ns : 0;
    bool is_behind_itself = (idle_ns < due_ns && own->role != POINT_RECEIVE && due_ns > floor_ns) ||
                            (idle_ns < due_ns / 4 && was_passed_over(walk, send));

    pass_hop(walk, is_behind_itself ? own : send, send->time_ns + floor_ns);
    return is_behind_itself ? own : send;
}

/* Before work begins, the time that its thread spent on other work is queueing, as is all the
 * time that it takes to gather a batch. */
static int64_t find_queueing(const struct walk *walk, int64_t total_ns)
{
    const struct point *here = walk->here;
    const struct cover *cover = graph_cover(walk->graph, here);

    if (!point_begins_work(here) || (cover && cover->is_work))
        return 0;
    if (here->role == POINT_SPAN_START && walk->graph->request->spans[here->source].is_batch)
        return total_ns;
    if (activity_is_concurrent(walk->activity, here->thread))
        return 0;
    return activity_busy_ns(walk->activity, here->thread, BUSY_WORKING, walk->now_ns - total_ns,
                            walk->now_ns);
}

static void pass_locally(struct walk *walk, const struct point *before)
{
    const struct cover *cover = graph_cover(walk->graph, walk->here);
    int64_t total_ns = time_back_to(walk, before);
    int64_t queued_ns;
    uint32_t part;

    if (!total_ns)
        return;
    part = cover ? part_of_cover(walk->parts, cover) : part_of_gap(walk->parts, before, walk->here);
    queued_ns =
        walk->parts->list.at[part].kind == TIME_QUEUEING ? 0 : find_queueing(walk, total_ns);
    if (queued_ns)
        pass(walk, part_of_wait(walk->parts, walk->here), queued_ns);
    if (total_ns > queued_ns)
        pass(walk, part, total_ns - queued_ns);
}

static bool awaits_reply(const struct walk *walk, const struct point *before)
{
    const struct cover *cover = graph_cover(walk->graph, walk->here);

    return !track_of(walk, walk->here)->has_receives &&
           (before->role == POINT_SEND || before->role == POINT_ADMISSION) &&
           (walk->here->role == POINT_RESPONSE ||
            (walk->here->track == walk->origin && before->role == POINT_SEND &&
             !(cover && cover->is_work)));
}

static const struct point *step(struct walk *walk)
{
    const struct point *here = walk->here;
    const struct point *before;

    if (here->send)
        return step_over_hop(walk);
    before = here->role == POINT_RECEIVE && has_peer(walk)
                 ? find_before(walk, walk->first, is_in_peer)
                 : NULL;
    if (before) {
        pass_hop(walk, before, INT64_MIN);
        return before;
    }
    before = find_before(walk, walk->first, may_wait_for);
    /* Results often come back, and work often starts, without a recorded hop. */
    if (!before || awaits_reply(walk, before))
        before = find_before(walk, walk->first, ends_anything);
    before = before ? before : find_before(walk, walk->first, is_any);
    pass_locally(walk, before);
    return before;
}

static size_t find_end(const struct graph *graph, const struct bound *end)
{
    size_t last = graph_count_until(graph, end->time_ns) - 1;

    if (end->event)
        return graph->event_points.at[end->event - graph->request->events];
    if (end->span && end->span->duration_ns > 0)
        return graph->covers.at[end->span - graph->request->spans].end;
    for (size_t i = graph_count_until(graph, end->time_ns - 1); i < last; i++) {
        if (graph->points.at[i].role == POINT_RESPONSE)
            return i;
    }
    return last;
}

void path_find(struct path *path, const struct graph *graph, const struct stretch *stretch,
               const struct activity *activity, struct part_list *parts)
{
    size_t first = graph_count_until(graph, stretch->occurrence->start_ns - 1);
    struct walk walk = {.graph = graph,
                        .activity = activity,
                        .parts = parts,
                        .path = path,
                        .limit_ns = stretch->from.time_ns,
                        .first = first,
                        .origin = graph->points.at[first].track,
                        .place = find_end(graph, &stretch->to),
                        .now_ns = stretch->to.time_ns};

    path->count = 0;
    for (walk.here = &graph->points.at[walk.place]; walk.now_ns > walk.limit_ns;) {
        walk.here = step(&walk);
        if (walk.here && (size_t)(walk.here - graph->points.at) < walk.place)
            walk.place = (size_t)(walk.here - graph->points.at);
    }
    for (size_t i = 0; 2 * i + 1 < path->count; i++) {
        struct segment swap = path->at[i];

        path->at[i] = path->at[path->count - 1 - i];
        path->at[path->count - 1 - i] = swap;
    }
}
