/* Reads one side's durations, and puts them in the order of time. */
#include <errno.h>

#include "storage/failure.h"
#include "storage/scan.h"
#include "storage/sorting.h"
#include "tools/diff/comparison.h"
#include "tools/views/breakdown.h"
#include "tools/views/stretch.h"

struct series {
    struct distribution durations;
    double clock_error_ns;
};

struct timed {
    int64_t start_ns; /* the key */
    int64_t duration_ns;
    enum measure_kind kind;
    uint32_t bucket;
};

struct gathering {
    struct view *view;
    struct stretches stretches;
    ARRAY(const struct host_clock *) clocks; /* by thread; none if they are all trusted */
    struct breakdown breakdowns[MEASURE_KINDS];
    ARRAY(struct series) series[MEASURE_KINDS]; /* by bucket */
    struct sorting by_start;
};

/* A duration of HT_NO_VALUE counts as unmatched. */
static struct series *add(struct gathering *gathering, enum measure_kind kind, uint32_t number,
                          uint32_t group, int64_t start_ns, int64_t duration_ns)
{
    struct breakdown *breakdown = &gathering->breakdowns[kind];
    struct bucket *bucket = breakdown_find(breakdown, number, group, 0);
    uint32_t place = (uint32_t)(bucket - breakdown->buckets.at);

    array_extend(&gathering->series[kind], breakdown->buckets.count);
    if (duration_ns == HT_NO_VALUE)
        bucket->unmatched++;
    else
        *(struct timed *)sorting_add(&gathering->by_start, sizeof(struct timed)) =
            (struct timed){start_ns, duration_ns, kind, place};
    return &gathering->series[kind].at[place];
}

static void fill_series(struct gathering *gathering)
{
    for (const struct timed *timed; (timed = sorting_next(&gathering->by_start));)
        distribution_add(&gathering->series[timed->kind].at[timed->bucket].durations,
                         (double)timed->duration_ns);
    sorting_free(&gathering->by_start);
}

static void find_clocks(struct gathering *gathering, const struct trace *trace)
{
    CLEANUP(dictionary_free) struct dictionary numbers = {0};

    for (size_t i = 0; i < trace->clocks.count; i++)
        dictionary_add(&numbers, trace->clocks.at[i].run, trace->clocks.at[i].host);
    array_extend(&gathering->clocks, trace->catalog.threads.count);
    for (uint32_t thread = 1; thread < gathering->clocks.count; thread++) {
        const struct recording *recording = trace_recording(trace, trace_process(trace, thread));
        uint32_t number =
            recording->host.at ? dictionary_find(&numbers, recording->run, recording->host) : 0;

        gathering->clocks.at[thread] = number ? &trace->clocks.at[number - 1] : NULL;
    }
}

static struct text leader_of(const struct host_clock *clock)
{
    return clock->status == HOST_IS_ALIGNED ? clock->reference : clock->host;
}

/* As tight as the hops allow: the looser bound would hide most regressions. */
static double error_of(const struct host_clock *clock)
{
    if (clock->status != HOST_IS_ALIGNED)
        return 0;
    return (double)(clock->tight_error_ns == HT_NO_VALUE ? clock->error_ns : clock->tight_error_ns);
}

/* Two clocks can be compared if they are aligned to the same one, and then their errors add up. */
static void note_clocks(const struct gathering *gathering, struct series *series,
                        uint32_t from_thread, uint32_t to_thread)
{
    const struct host_clock *from = gathering->clocks.at[from_thread];
    const struct host_clock *to = gathering->clocks.at[to_thread];

    if (from && to && from != to && from->status != HOST_IS_TRUSTED)
        series->clock_error_ns = text_equals(leader_of(from), leader_of(to))
                                     ? fmax(series->clock_error_ns, error_of(from) + error_of(to))
                                     : INFINITY;
}

static void add_pair(struct gathering *gathering, enum measure_kind kind, const struct pair *pair,
                     uint32_t group)
{
    const struct event *first = pair->first;
    const struct event *second = pair->second;
    struct series *series =
        add(gathering, kind, pair->kind, group, (first ? first : second)->time_ns,
            first && second ? second->time_ns - first->time_ns : HT_NO_VALUE);

    if (first && second && gathering->clocks.count)
        note_clocks(gathering, series, first->thread, second->thread);
}

/* Whose stamp one end of the stretch is; 0 if nobody's. */
static uint32_t thread_of(const struct request *request, const struct stretch *stretch,
                          const struct bound *bound)
{
    if (bound->event || bound->span)
        return bound->event ? bound->event->thread : bound->span->thread;
    for (size_t i = 0; i < stretch->occurrence->events; i++) {
        const struct event *event = &request->events[stretch->first_event + i];

        if (event->time_ns == bound->time_ns)
            return event->thread;
    }
    for (size_t i = 0; i < stretch->occurrence->spans; i++) {
        const struct span *span = &request->spans[stretch->first_span + i];

        if (span->start_ns == bound->time_ns ||
            (span->duration_ns != HT_NO_VALUE &&
             span->start_ns + span->duration_ns == bound->time_ns))
            return span->thread;
    }
    return 0;
}

static void take_stretch(struct gathering *gathering, const struct request *request,
                         const struct stretch *stretch)
{
    struct series *series = add(gathering, MEASURE_REQUEST, 0, 0, stretch->from.time_ns,
                                stretch->is_complete ? stretch_ns(stretch) : HT_NO_VALUE);

    if (stretch->is_complete && gathering->clocks.count)
        note_clocks(gathering, series, thread_of(request, stretch, &stretch->from),
                    thread_of(request, stretch, &stretch->to));
}

static void take_hop(struct gathering *gathering, const struct pair *pair)
{
    const struct view *view = gathering->view;
    const struct route *route = pairing_route(view->pairing, pair->kind);
    int64_t start_ns = (pair->first ? pair->first : pair->second)->time_ns;

    if ((view_wants_stage(view, route->src) || view_wants_stage(view, route->dst)) &&
        view_wants_time(view, start_ns))
        add_pair(gathering, MEASURE_HOP, pair,
                 pair->second ? view_group(view, pair->second->thread) : 0);
}

static int take_request(const struct request *request, void *context)
{
    struct gathering *gathering = context;
    struct view *view = gathering->view;
    const struct pair_list *pairs;

    for (size_t i = 0, count = stretches_find(&gathering->stretches, request); i < count; i++)
        take_stretch(gathering, request, &gathering->stretches.at[i]);
    pairs = pairing_intervals(view->pairing, request);
    for (size_t i = 0; i < pairs->count; i++) {
        const struct event *opener = pairs->at[i].first;

        if (opener && view_wants(view, opener->shape, opener->time_ns))
            add_pair(gathering, MEASURE_INTERVAL, &pairs->at[i], view_group(view, opener->thread));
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

static void reduce(struct figures *figures, struct series *series, const struct view *view)
{
    figures->samples = series->durations;
    figures->total_ns = distribution_total(&figures->samples);
    for (enum level level = 0; level < LEVELS; level++)
        figures->at[level] =
            noise_estimate(&figures->samples, levels[level].fraction, view->options->percentile);
    figures->clock_error_ns = series->clock_error_ns;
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
    struct gathering gathering = {.view = view, .by_start.keys = 1};
    const struct view_options *options = view->options;
    int error = stretches_init(&gathering.stretches, view);
    struct request_query query = stretches_query(&gathering.stretches);
    size_t count = 0;

    if (view->trace->clocks.count && !comparison->trusts_clocks)
        find_clocks(&gathering, view->trace);
    if (!error)
        error = view_visit(view, &query, take_request, &gathering);
    if (!error)
        error = scan_spans(
            view->trace,
            &(struct scan){.request = options->filter.request, .progress = options->progress},
            take_span, &gathering);
    stretches_warn(&gathering.stretches);
    stretches_free(&gathering.stretches);
    array_free(&gathering.clocks);
    fill_series(&gathering);
    for (enum measure_kind kind = 0; kind < MEASURE_KINDS; kind++)
        count += keep_figures(comparison, side, &gathering, kind);
    if (!error && !count)
        return fail(ENODATA, "no finished request, interval, hop or span to compare; `hoptrace "
                             "info` says what it has, and a filter may have left all out");
    return error;
}
