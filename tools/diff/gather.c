/* Reads one side's durations, and puts them in the order of time. */
#include <errno.h>

#include "storage/failure.h"
#include "storage/order.h"
#include "storage/scan.h"
#include "tools/diff/comparison.h"
#include "tools/views/breakdown.h"
#include "tools/views/stretch.h"

struct series {
    struct order durations; /* keyed by start */
    bool crosses_hosts;
};

struct gathering {
    struct view *view;
    struct stretches stretches;
    struct breakdown breakdowns[MEASURE_KINDS];
    ARRAY(struct series) series[MEASURE_KINDS]; /* by bucket */
};

/* A duration of HT_NO_VALUE counts as unmatched. */
static struct series *add(struct gathering *gathering, enum measure_kind kind, uint32_t number,
                          uint32_t group, int64_t start_ns, int64_t duration_ns)
{
    struct breakdown *breakdown = &gathering->breakdowns[kind];
    struct bucket *bucket = breakdown_find(breakdown, number, group, 0);
    struct series *series;

    array_extend(&gathering->series[kind], breakdown->buckets.count);
    series = &gathering->series[kind].at[bucket - breakdown->buckets.at];
    if (duration_ns == HT_NO_VALUE)
        bucket->unmatched++;
    else
        order_add(&series->durations, start_ns, duration_ns);
    return series;
}

static int64_t duration_of(const struct pair *pair)
{
    return pair->first && pair->second ? pair->second->time_ns - pair->first->time_ns : HT_NO_VALUE;
}

static struct text host_of(const struct trace *trace, const struct event *event)
{
    return trace_recording(trace, trace_process(trace, event->thread))->host;
}

static void take_hop(struct gathering *gathering, const struct pair *pair)
{
    const struct view *view = gathering->view;
    const struct route *route = pairing_route(view->pairing, pair->kind);
    int64_t start_ns = (pair->first ? pair->first : pair->second)->time_ns;
    struct series *series;

    if (!(view_wants_stage(view, route->src) || view_wants_stage(view, route->dst)) ||
        !view_wants_time(view, start_ns))
        return;
    series =
        add(gathering, MEASURE_HOP, pair->kind,
            pair->second ? view_group(view, pair->second->thread) : 0, start_ns, duration_of(pair));
    if (view->trace->clocks.count && pair->first && pair->second && !series->crosses_hosts)
        series->crosses_hosts =
            !text_equals(host_of(view->trace, pair->first), host_of(view->trace, pair->second));
}

static int take_request(const struct request *request, void *context)
{
    struct gathering *gathering = context;
    struct view *view = gathering->view;
    const struct pair_list *pairs;

    for (size_t i = 0, count = stretches_find(&gathering->stretches, request); i < count; i++) {
        const struct stretch *stretch = &gathering->stretches.at[i];

        add(gathering, MEASURE_REQUEST, 0, 0, stretch->from.time_ns,
            stretch->is_complete ? stretch_ns(stretch) : HT_NO_VALUE);
    }
    pairs = pairing_intervals(view->pairing, request);
    for (size_t i = 0; i < pairs->count; i++) {
        const struct event *opener = pairs->at[i].first;

        if (opener && view_wants(view, opener->shape, opener->time_ns))
            add(gathering, MEASURE_INTERVAL, pairs->at[i].kind, view_group(view, opener->thread),
                opener->time_ns, duration_of(&pairs->at[i]));
    }
    pairs = pairing_hops(view->pairing, request);
    for (size_t i = 0; i < pairs->count; i++)
        take_hop(gathering, &pairs->at[i]);
    return 0;
}

static int take_span(const struct span *span, int64_t self_ns, void *context)
{
    struct gathering *gathering = context;
    const struct view *view = gathering->view;

    (void)self_ns;
    if (view_wants(view, span->shape, span->start_ns) &&
        view_wants_process(view, trace_process(view->trace, span->thread)))
        add(gathering, MEASURE_SPAN, span->shape, view_group(view, span->thread), span->start_ns,
            span->duration_ns);
    return 0;
}

/* Ids mean nothing in the other trace, so a measure is known by its names. */
static struct measure name_measure(struct buffer *names, const struct view *view,
                                   enum measure_kind kind, const struct bucket *bucket)
{
    const struct trace *trace = view->trace;
    struct measure measure = {.kind = kind, .view = view, .group = bucket->group};
    CLEANUP(buffer_free) struct buffer name = {0};
    uint32_t stage = 0;

    if (kind == MEASURE_INTERVAL) {
        const struct lane *lane = pairing_lane(view->pairing, bucket->kind);

        stage = lane->stage;
        buffer_printf(&name, "%s->%s", lane->open, lane->close);
    } else if (kind == MEASURE_HOP) {
        const struct route *route = pairing_route(view->pairing, bucket->kind);

        stage = route->src;
        buffer_printf(&name, "%s to %s", route->kind, trace_text(trace, route->dst).at);
    } else if (kind == MEASURE_SPAN) {
        const struct shape *shape = trace_shape(trace, bucket->kind);

        stage = shape->stage;
        buffer_add(&name, trace_text(trace, shape->name));
        measure.device = buffer_keep(names, trace_text(trace, shape->device));
    } else if (view->options->from || view->options->to) {
        buffer_printf(&name, "%s->%s", view->options->from ? view->options->from : "start",
                      view->options->to ? view->options->to : "end");
    } else {
        buffer_add(&name, TEXT("end to end"));
    }
    buffer_add_byte(names, '\0');
    measure.stage = buffer_keep(names, trace_text(trace, stage));
    buffer_add_byte(names, '\0');
    measure.name = buffer_keep(names, buffer_text(&name));
    buffer_add_byte(names, '\0');
    buffer_add(names, dictionary_text(&view->group_values, bucket->group));
    return measure;
}

static struct measure *find_measure(struct comparison *comparison, const struct view *view,
                                    enum measure_kind kind, const struct bucket *bucket)
{
    struct buffer *names = &comparison->names;
    size_t start = names->count;
    struct measure measure = name_measure(names, view, kind, bucket);
    uint32_t number = dictionary_add(&comparison->numbers, kind,
                                     (struct text){names->at + start, names->count - start});

    for (size_t i = 0; i < (size_t)SIDES * LEVELS; i++)
        measure.sides[i / LEVELS].at[i % LEVELS] =
            (struct estimate){.value = NAN, .rank_error = NAN};
    if (number > comparison->measures.count)
        *array_push(&comparison->measures) = measure;
    return &comparison->measures.at[number - 1];
}

/* The largest, and as tight as the hops allow: the looser bound would hide most regressions. */
static double clock_error_ns(const struct view *view)
{
    double most_ns = 0;

    for (size_t i = 0; i < view->trace->clocks.count; i++) {
        const struct host_clock *clock = &view->trace->clocks.at[i];

        if (!view->run || clock->run == view->run)
            most_ns = fmax(most_ns,
                           (double)(clock->tight_error_ns == HT_NO_VALUE ? clock->error_ns
                                                                         : clock->tight_error_ns));
    }
    return most_ns;
}

static void reduce(struct figures *figures, struct series *series, const struct view *view)
{
    order_sort(&series->durations);
    for (size_t i = 0; i < series->durations.count; i++) {
        samples_add(&figures->samples, (double)series->durations.at[i].row);
        figures->total_ns += (double)series->durations.at[i].row;
    }
    order_free(&series->durations);
    for (enum level level = 0; level < LEVELS; level++)
        figures->at[level] =
            noise_estimate(&figures->samples, levels[level].fraction, view->options->percentile);
    if (series->crosses_hosts)
        figures->clock_error_ns = clock_error_ns(view);
}

/* Returns how many durations there were. */
static size_t keep_figures(struct comparison *comparison, enum side side,
                           struct gathering *gathering, enum measure_kind kind)
{
    struct breakdown *breakdown = &gathering->breakdowns[kind];
    size_t count = 0;

    for (size_t i = 0; i < breakdown->buckets.count; i++) {
        const struct bucket *bucket = &breakdown->buckets.at[i];
        struct figures *figures =
            &find_measure(comparison, gathering->view, kind, bucket)->sides[side];

        figures->unmatched = bucket->unmatched;
        reduce(figures, &gathering->series[kind].at[i], gathering->view);
        count += figures->samples.count;
        if (kind == MEASURE_REQUEST && bucket->unmatched)
            view_warn(gathering->view, "%s of %s requests %s not complete, and left out",
                      grouped((int64_t)bucket->unmatched).text,
                      grouped((int64_t)(bucket->unmatched + figures->samples.count)).text,
                      plural((int64_t)bucket->unmatched, "is", "are"));
    }
    array_free(&gathering->series[kind]);
    breakdown_free(breakdown);
    return count;
}

int comparison_gather(struct comparison *comparison, enum side side, struct view *view)
{
    struct gathering gathering = {.view = view};
    const struct view_options *options = view->options;
    int error = stretches_init(&gathering.stretches, view);
    struct request_query query = stretches_query(&gathering.stretches);
    size_t count = 0;

    if (!error)
        error = view_visit(view, &query, take_request, &gathering);
    if (!error)
        error = scan_spans(
            view->trace,
            &(struct scan){.request = options->filter.request, .progress = options->progress},
            take_span, &gathering);
    stretches_warn(&gathering.stretches);
    stretches_free(&gathering.stretches);
    for (enum measure_kind kind = 0; kind < MEASURE_KINDS; kind++)
        count += keep_figures(comparison, side, &gathering, kind);
    if (!error && !count)
        return fail(ENODATA, "no finished request, interval, hop or span to compare; `hoptrace "
                             "info` says what it has, and a filter may have left all out");
    return error;
}
