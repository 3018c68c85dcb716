/* Keeps the union of each thread's busy spells, and blurs the shortest pauses if there are many. */
#include "tools/why/activity.h"

enum {
    SPELLS_MAX = 3 << 20,
    RECEIPTS_MAX = 1 << 20,
    OVERTAKEN_ONE_IN = 10,
    FIRST_GRAIN_NS = 10000,
};

#define CONCURRENT_TIMES 1.25

/* What overlaps is not counted twice. `next` must not start before `spell`. */
static void join(struct spell *spell, const struct spell *next)
{
    if (next->end_ns <= spell->end_ns)
        return;
    if (next->start_ns >= spell->end_ns)
        spell->busy_ns += next->busy_ns;
    else
        spell->busy_ns += (int64_t)((__int128)next->busy_ns * (next->end_ns - spell->end_ns) /
                                    (next->end_ns - next->start_ns));
    spell->end_ns = next->end_ns;
}

static size_t compact(struct thread_activity *thread, enum busyness busyness, int64_t grain_ns)
{
    __typeof__(thread->spells[0]) *spells = &thread->spells[busyness];
    __typeof__(thread->spells[0]) kept = {0};
    struct order order = {0};

    for (size_t i = 0; i < spells->count; i++)
        order_add(&order, spells->at[i].start_ns, (int64_t)i);
    order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        const struct spell *spell = &spells->at[order.at[i].row];

        if (kept.count && spell->start_ns - kept.at[kept.count - 1].end_ns <= grain_ns)
            join(&kept.at[kept.count - 1], spell);
        else
            *array_push(&kept) = *spell;
    }
    order_free(&order);
    array_free(spells);
    *spells = kept;
    return kept.count;
}

static void compact_all(struct activity *activity)
{
    activity->spells = 0;
    for (size_t i = 0; i < activity->threads.count; i++) {
        for (enum busyness busyness = 0; busyness < BUSYNESSES; busyness++)
            activity->spells += compact(&activity->threads.at[i], busyness, activity->grain_ns);
    }
}

static void make_room(struct activity *activity)
{
    if (activity->spells < SPELLS_MAX + 4 * activity->threads.count)
        return;
    compact_all(activity);
    while (activity->spells > SPELLS_MAX / 2 + 2 * activity->threads.count &&
           activity->grain_ns < TIME_LIMIT_NS / 2) {
        activity->grain_ns = activity->grain_ns ? 2 * activity->grain_ns : FIRST_GRAIN_NS;
        compact_all(activity);
    }
}

static void add_spell(struct activity *activity, uint32_t thread, enum busyness busyness,
                      int64_t start_ns, int64_t end_ns)
{
    __typeof__(activity->threads.at->spells[0]) *spells =
        &activity->threads.at[thread].spells[busyness];
    struct spell spell = {start_ns, end_ns, end_ns - start_ns};
    struct spell *last = spells->count ? &spells->at[spells->count - 1] : NULL;

    if (end_ns <= start_ns)
        return;
    if (last && start_ns >= last->start_ns && start_ns <= last->end_ns) {
        join(last, &spell);
    } else {
        *array_push(spells) = spell;
        activity->spells++;
    }
}

/* A thread that goes on to receive something, or to answer for what it sent on, was waiting. */
static bool ends_a_wait(const struct point *before, const struct point *point)
{
    return point->role == POINT_RECEIVE || point->role == POINT_ADMISSION ||
           (point->role == POINT_RESPONSE &&
            (before->role == POINT_ADMISSION || before->role == POINT_SEND));
}

static void take_span(struct activity *activity, const struct span *span)
{
    struct thread_activity *thread = &activity->threads.at[span->thread];
    int64_t start_ns =
        span->start_ns > thread->claimed_until_ns ? span->start_ns : thread->claimed_until_ns;

    add_spell(activity, span->thread, BUSY_WORKING, span->start_ns, span_end_ns(span));
    thread->claimed_until_ns = start_ns;
    if (!span->is_batch && span_end_ns(span) > start_ns) {
        thread->claimed_ns += (double)(span_end_ns(span) - start_ns);
        thread->claimed_until_ns = span_end_ns(span);
    }
}

static void take_points(struct activity *activity, const struct graph *graph)
{
    const struct request *request = graph->request;

    for (size_t i = 0; i < graph->points.count; i++) {
        const struct point *point = &graph->points.at[i];
        struct thread_activity *thread = &activity->threads.at[point->thread];

        if (point_is_span(point) && trace_shape(graph->view->trace, point->shape)->device)
            continue;
        if (thread->request == request->id &&
            !ends_a_wait(&graph->points.at[thread->last_point], point))
            add_spell(activity, point->thread, BUSY_OCCUPIED,
                      graph->points.at[thread->last_point].time_ns, point->time_ns);
        if (thread->request != request->id)
            thread->claimed_until_ns = point->time_ns;
        if (point->role == POINT_SPAN_START)
            take_span(activity, &request->spans[point->source]);
        thread->request = request->id;
        thread->last_point = (uint32_t)i;
    }
}

static bool was_waiting(const struct activity *activity, const struct receipt *before,
                        const struct receipt *receipt)
{
    return before->received_ns - receipt->sent_ns > activity_floor_ns(activity, receipt->route);
}

/* Senders stamp and send in two steps, so a small lead proves nothing. */
static bool was_overtaken(const struct receipt *before, const struct receipt *receipt)
{
    return before->sent_ns - receipt->sent_ns > (receipt->received_ns - receipt->sent_ns) / 10;
}

/* A queue hands inputs over in order, at its own pace. A slow link keeps the pace of their sending,
 * and one that varies lets them overtake. */
static bool looks_like_a_queue(const struct activity *activity, const struct receipt *receipts,
                               const struct order *order)
{
    size_t waiting = 0, overtaken = 0;
    double gaps_ns = 0, changes_ns = 0;

    for (size_t i = 1; i < order->count; i++) {
        const struct receipt *before = &receipts[order->at[i - 1].row];
        const struct receipt *receipt = &receipts[order->at[i].row];
        double gap_ns = (double)(receipt->received_ns - before->received_ns);

        if (!was_waiting(activity, before, receipt))
            continue;
        waiting++;
        overtaken += was_overtaken(before, receipt);
        gaps_ns += gap_ns;
        changes_ns += fabs(gap_ns - (double)(receipt->sent_ns - before->sent_ns));
    }
    return overtaken * OVERTAKEN_ONE_IN <= waiting && 2 * changes_ns > gaps_ns;
}

/* A thread whose next input was already due when it took the last was not idle between the two,
 * whatever it recorded. */
static void find_backlog(struct activity *activity, uint32_t thread, struct order *order)
{
    const struct receipt *receipts = activity->threads.at[thread].receipts.at;

    order->count = 0;
    for (size_t i = 0; i < activity->threads.at[thread].receipts.count; i++)
        order_add(order, receipts[i].received_ns, (int64_t)i);
    order_sort(order);
    if (!looks_like_a_queue(activity, receipts, order))
        order->count = 0;
    for (size_t i = 1; i < order->count; i++) {
        const struct receipt *before = &receipts[order->at[i - 1].row];
        const struct receipt *receipt = &receipts[order->at[i].row];

        if (was_waiting(activity, before, receipt) && !was_overtaken(before, receipt))
            add_spell(activity, thread, BUSY_OCCUPIED, before->received_ns, receipt->received_ns);
    }
    array_free(&activity->threads.at[thread].receipts);
}

static void find_backlogs(struct activity *activity)
{
    CLEANUP(order_free) struct order order = {0};

    for (uint32_t thread = 0; thread < activity->threads.count; thread++)
        find_backlog(activity, thread, &order);
    activity->receipts = 0;
}

static void take_hop(struct activity *activity, const struct pair *hop)
{
    int64_t floor = hop->second->time_ns - hop->first->time_ns + 1;

    array_extend(&activity->floors, (size_t)hop->kind + 1);
    if (floor > 0 && (!activity->floors.at[hop->kind] || floor < activity->floors.at[hop->kind]))
        activity->floors.at[hop->kind] = floor;
    *array_push(&activity->threads.at[hop->second->thread].receipts) =
        (struct receipt){hop->first->time_ns, hop->second->time_ns, hop->kind};
    activity->receipts++;
}

void activity_take(struct activity *activity, const struct graph *graph)
{
    array_extend(&activity->threads, graph->view->trace->catalog.threads.count);
    take_points(activity, graph);
    for (size_t i = 0; i < graph->intervals->count; i++) {
        const struct pair *pair = &graph->intervals->at[i];

        if (pair->first && pair->second &&
            pairing_lane(graph->view->pairing, pair->kind)->is_start_end)
            add_spell(activity, pair->first->thread, BUSY_WORKING, pair->first->time_ns,
                      pair->second->time_ns);
    }
    for (size_t i = 0; i < graph->hops->count; i++) {
        if (graph->hops->at[i].first && graph->hops->at[i].second)
            take_hop(activity, &graph->hops->at[i]);
    }
    if (activity->receipts > RECEIPTS_MAX)
        find_backlogs(activity);
    make_room(activity);
}

void activity_finish(struct activity *activity)
{
    find_backlogs(activity);
    compact_all(activity);
    for (size_t i = 0; i < activity->threads.count; i++) {
        for (enum busyness busyness = 0; busyness < BUSYNESSES; busyness++) {
            struct spell *spells = activity->threads.at[i].spells[busyness].at;

            for (size_t j = 1; j < activity->threads.at[i].spells[busyness].count; j++)
                spells[j].busy_ns += spells[j - 1].busy_ns;
        }
    }
}

/* How many of the spells start before that time. */
static size_t count_before(const struct spell *spells, size_t count, int64_t time_ns)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;

        if (spells[middle].start_ns < time_ns)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static int64_t busy_until(const struct spell *spells, size_t before, int64_t time_ns)
{
    const struct spell *spell = before ? &spells[before - 1] : NULL;
    int64_t earlier_ns = before > 1 ? spell[-1].busy_ns : 0;

    if (!spell || time_ns >= spell->end_ns)
        return spell ? spell->busy_ns : 0;
    return earlier_ns + (int64_t)((__int128)(spell->busy_ns - earlier_ns) *
                                  (time_ns - spell->start_ns) / (spell->end_ns - spell->start_ns));
}

int64_t activity_busy_ns(const struct activity *activity, uint32_t thread, enum busyness busyness,
                         int64_t start_ns, int64_t end_ns)
{
    const struct spell *spells;
    size_t first, last, step = 1;
    int64_t busy_ns;

    if (thread >= activity->threads.count || end_ns <= start_ns)
        return 0;
    spells = activity->threads.at[thread].spells[busyness].at;
    last = count_before(spells, activity->threads.at[thread].spells[busyness].count, end_ns);
    if (!last)
        return 0;
    /* The other end is seldom far away. */
    while (step < last && spells[last - step].start_ns >= start_ns)
        step *= 2;
    first = step < last ? last - step : 0;
    first += count_before(spells + first, last - first, start_ns);
    busy_ns = busy_until(spells, last, end_ns) - busy_until(spells, first, start_ns);
    return busy_ns < end_ns - start_ns ? busy_ns : end_ns - start_ns;
}

bool activity_is_concurrent(const struct activity *activity, uint32_t thread)
{
    const struct thread_activity *own = &activity->threads.at[thread];
    size_t count = own->spells[BUSY_WORKING].count;

    return count && own->claimed_ns >
                        CONCURRENT_TIMES * (double)own->spells[BUSY_WORKING].at[count - 1].busy_ns;
}

void activity_free(struct activity *activity)
{
    for (size_t i = 0; i < activity->threads.count; i++) {
        for (enum busyness busyness = 0; busyness < BUSYNESSES; busyness++)
            array_free(&activity->threads.at[i].spells[busyness]);
        array_free(&activity->threads.at[i].receipts);
    }
    array_free(&activity->threads);
    array_free(&activity->floors);
}
