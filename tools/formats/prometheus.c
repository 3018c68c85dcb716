/* Feeds a registry with what a cursor hands over. */
#include "tools/formats/prometheus.h"

#include <errno.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "storage/scan.h"
#include "tools/metrics/novelty.h"
#include "tools/metrics/workload.h"
#include "tools/views/totals.h"

enum {
    SCHEDULERS_MAX = 2000
};

/* Gauges that have a metric of their own too. */
static const struct {
    const char *name;
    enum metric metric;
} reserved_gauges[] = {
    {"num_requests_running", METRIC_REQUESTS_RUNNING},
    {"num_requests_waiting", METRIC_REQUESTS_WAITING},
    {"scheduler_num_waiting_reqs", METRIC_WAITING},
    {"gpu_peak_memory_mb", METRIC_PEAK_MEMORY},
};

/* One snapshot's turn. */
struct feed {
    struct prometheus *prometheus;
    struct view *view;
    struct observer observer;
    struct workload workload;
    struct observation_list before;
    ARRAY(uint32_t) lane_words;
    uint32_t stage; /* a word, or 0 for all */
};

static void register_list(struct feed *feed)
{
    struct observation_list *list = &feed->observer.list;

    for (size_t i = 0; i < list->count; i++) {
        if (observation_concerns(&list->at[i], feed->stage))
            registry_add(&feed->prometheus->registry, &feed->observer, &list->at[i]);
    }
    list->count = 0;
}

static uint32_t lane_word(struct feed *feed, uint32_t kind)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    const struct lane *lane = pairing_lane(feed->view->pairing, kind);

    array_extend(&feed->lane_words, (size_t)kind + 1);
    if (!feed->lane_words.at[kind]) {
        buffer_printf(&name, "%s->%s", lane->open, lane->close);
        feed->lane_words.at[kind] = observer_word(&feed->observer, buffer_text(&name));
    }
    return feed->lane_words.at[kind];
}

static void observe_pairs(struct feed *feed, const struct pair_list *pairs, enum metric metric)
{
    struct observer *observer = &feed->observer;

    for (const struct pair *pair = pairs->at; pair < pairs->at + pairs->count; pair++) {
        struct observation where;

        if (!pair->first || !pair->second || !view_wants_time(feed->view, pair->first->time_ns))
            continue;
        if (metric == METRIC_HOP) {
            where = observer_at_hop(observer, pair);
            where.facet.traits[TRAIT_NAME] = observer_word(
                observer, text_of(pairing_route(observer->pairing, pair->kind)->kind));
        } else {
            where = observer_at_event(observer, pair->first);
            where.row = pair->second->id > where.row ? pair->second->id : where.row;
            where.facet.traits[TRAIT_NAME] = lane_word(feed, pair->kind);
        }
        observer_add(observer, &where, metric,
                     (double)(pair->second->time_ns - pair->first->time_ns));
    }
}

/* A histogram cannot take a value back, so all but the gauges wait for the request to end. */
static void observe_episode(const struct episode *episode, void *context)
{
    struct feed *feed = context;
    struct observation_list *list = &feed->observer.list;
    size_t kept = list->count;

    if (!view_wants_time(feed->view, episode->occurrence->start_ns) ||
        !view_wants_request(feed->view, &episode->request) ||
        workload_observe(&feed->workload, episode))
        return;
    for (size_t i = kept; i < list->count; i++) {
        if (metric_rows[list->at[i].facet.metric].kind == KIND_GAUGE)
            list->at[kept++] = list->at[i];
    }
    list->count = kept;
}

static bool needs_more(const struct request *now, int64_t first_new_event, void *context)
{
    return workload_needs_start(&((struct feed *)context)->workload, now, first_new_event);
}

static void observe_request(struct feed *feed, const struct request *request)
{
    observe_pairs(feed, pairing_intervals(feed->view->pairing, request), METRIC_INTERVAL);
    observe_pairs(feed, pairing_hops(feed->view->pairing, request), METRIC_HOP);
    episodes_visit(feed->view->pairing, request, observe_episode, feed);
}

static void take_request(const struct request *now, const struct request *before, void *context)
{
    struct feed *feed = context;
    struct observation_list spare = feed->before;

    if (feed->view->run && now->run != feed->view->run)
        return;
    if (before) {
        observe_request(feed, before);
        feed->before = feed->observer.list;
        feed->observer.list = spare;
        feed->observer.list.count = 0;
    }
    observe_request(feed, now);
    if (before)
        keep_novelty(&feed->observer.list, &feed->before);
    register_list(feed);
}

static void take_span(const struct span *span, void *context)
{
    struct feed *feed = context;
    const struct trace *trace = feed->view->trace;
    const struct shape *shape = trace_shape(trace, span->shape);
    struct observation where =
        observer_at(&feed->observer, span->shape, span->thread, span->start_ns);

    if (!view_wants_time(feed->view, span->start_ns) ||
        !view_wants_process(feed->view, trace_process(trace, span->thread)))
        return;
    where.facet.traits[TRAIT_NAME] = observer_symbol(&feed->observer, shape->name);
    where.facet.traits[TRAIT_DETAIL] = observer_symbol(&feed->observer, shape->device);
    observer_add(&feed->observer, &where, METRIC_SPAN, (double)span->duration_ns);
    if (span->items != HT_NO_VALUE)
        observer_add(&feed->observer, &where, METRIC_SPAN_ITEMS, (double)span->items);
    register_list(feed);
}

static void take_gauge(struct feed *feed, const struct entry *entry)
{
    struct observation where = observer_at_entry(&feed->observer, entry);
    const uint32_t *labels = observer_labels(&feed->observer, entry->process);

    for (size_t i = 0; i < COUNT_OF(reserved_gauges); i++) {
        if (text_equals(entry->name, text_of(reserved_gauges[i].name)))
            observer_add(&feed->observer, &where, reserved_gauges[i].metric, entry->value);
    }
    for (size_t trait = TRAIT_RANK; trait <= TRAIT_DP_RANK; trait++)
        where.facet.traits[trait] = labels[trait];
    where.facet.traits[TRAIT_NAME] = observer_word(&feed->observer, entry->name);
    /* Only here does a value that is not finite mean something. */
    where.facet.metric = METRIC_GAUGE;
    where.value = entry->value;
    *array_push(&feed->observer.list) = where;
}

static void take_snapshot(const struct scheduler *scheduler, void *context)
{
    scheduler_observe(scheduler, &((struct feed *)context)->observer);
}

static int take_entry(struct entry *entry, void *context)
{
    struct feed *feed = context;
    struct prometheus *prometheus = feed->prometheus;

    if (!view_wants_entry(feed->view, entry))
        return 0;
    if (entry->kind == ENTRY_GAUGE)
        take_gauge(feed, entry);
    else if (text_equals(entry->name, TEXT(WORKLOAD_EVENT)))
        workload_observe_entry(&feed->workload, entry);
    else if (!schedulers_take(&prometheus->schedulers, &feed->observer, entry))
        prometheus->registry.folded++;
    register_list(feed);
    return 0;
}

static int feed_rows(struct feed *feed, int64_t now_ns)
{
    struct prometheus *prometheus = feed->prometheus;
    const struct position *seen = &prometheus->cursor.seen;
    const struct later_rows scans[] = {{NO_TEXT, false, seen->gauge},
                                       {TEXT(POOL_EVENT), false, seen->event},
                                       {TEXT(WORKLOAD_EVENT), true, seen->event}};
    int error = 0;

    prometheus->schedulers.context = feed;
    for (size_t i = 0; !error && i < COUNT_OF(scans); i++)
        error = scan_later(feed->view->trace, scans[i], take_entry, feed);
    schedulers_flush(&prometheus->schedulers);
    register_list(feed);
    return error ? error
                 : cursor_advance(&prometheus->cursor, feed->view->trace, now_ns,
                                  &(struct cursor_visit){take_request, needs_more, take_span, feed,
                                                         feed->view->options->progress});
}

static void add_own(struct registry *registry, struct observer *observer, enum metric metric,
                    struct text name, int64_t value)
{
    registry_add(
        registry, observer,
        &(struct observation){.facet = {metric, {[TRAIT_NAME] = observer_word(observer, name)}},
                              .value = (double)value});
}

/* Counts only the rise, so that a counter goes on when another trace takes this one's place. */
static void raise_total(struct feed *feed, enum metric metric, struct text name, int64_t total)
{
    int64_t *last = dictionary_slot(&feed->prometheus->totals, metric, name);

    add_own(&feed->prometheus->registry, &feed->observer, metric, name, total - *last);
    *last = total > *last ? total : *last;
}

static void feed_books(struct feed *feed)
{
    const struct trace *trace = feed->view->trace;
    struct registry *registry = &feed->prometheus->registry;
    struct totals totals = totals_of(trace, feed->view->run, 0);
    const char *cause;

    raise_total(feed, METRIC_STORED, TEXT(""),
                totals.events + totals.spans + totals.gauges + totals.expired);
    raise_total(feed, METRIC_EXPIRED, TEXT(""), totals.expired);
    raise_total(feed, METRIC_SKIPPED_LINES, TEXT(""), totals.skipped_lines);
    raise_total(feed, METRIC_OVERTAKEN, TEXT(""), feed->prometheus->cursor.overtaken);
    add_own(registry, &feed->observer, METRIC_COLLECTOR_LIVE, NO_TEXT, trace->spool == SPOOL_LIVE);
    add_own(registry, &feed->observer, METRIC_SPOOL_BYTES, NO_TEXT, trace->waiting_bytes);
    /* Every cause has its series from the start, or an alert would miss the first rise. */
    for (size_t i = 0; (cause = totals_cause(i)); i++) {
        bool is_uncounted =
            strcmp(cause, "unfinished") == 0 && totals_lack_an_end(trace, feed->view->run, 0);
        int64_t count = 0;

        for (const struct loss *loss = trace->losses.at;
             loss < trace->losses.at + trace->losses.count; loss++) {
            if (!text_equals(loss->cause, text_of(cause)) ||
                !view_wants_process(feed->view, &trace->processes.at[loss->process]))
                continue;
            is_uncounted |= loss->count == HT_NO_VALUE;
            count += loss->count == HT_NO_VALUE ? 0 : loss->count;
        }
        raise_total(feed, METRIC_LOST, text_of(cause), count);
        add_own(registry, &feed->observer, METRIC_UNCOUNTED, text_of(cause), is_uncounted);
    }
}

int prometheus_init(struct prometheus *prometheus, const char *names)
{
    *prometheus =
        (struct prometheus){.registry.name_sets = name_sets_of(names),
                            .schedulers = {.limit = SCHEDULERS_MAX, .on_snapshot = take_snapshot}};
    if (!prometheus->registry.name_sets)
        return fail(EDOM, "--names takes vllm-omni, sglang or both with a comma, not '%s'", names);
    return 0;
}

static void start_over(struct prometheus *prometheus)
{
    schedulers_free(&prometheus->schedulers);
    registry_forget_times(&prometheus->registry, INT64_MIN);
    dictionary_clear(&prometheus->totals);
    prometheus->cursor.overtaken = 0;
}

int prometheus_update(struct prometheus *prometheus, struct view *view, int64_t now_ns)
{
    CLEANUP(buffer_free) struct buffer wrong = {0};
    struct feed feed = {.prometheus = prometheus,
                        .view = view,
                        .observer = {.trace = view->trace, .pairing = view->pairing},
                        .workload.observer = &feed.observer};
    int error;

    feed.stage = observer_word(&feed.observer, view->options->filter.stage);
    if (cursor_meet(&prometheus->cursor, view->trace))
        start_over(prometheus);
    /* Or one value stamped in the future would hold off all others until then. */
    registry_forget_times(&prometheus->registry, ht_clock_ns(CLOCK_REALTIME));
    registry_keep(&prometheus->registry);
    error = feed_rows(&feed, now_ns);
    if (error)
        registry_undo(&prometheus->registry);
    else
        feed_books(&feed);
    if (!prometheus->has_warned && observer_describe_wrong(&feed.observer, &wrong))
        view_warn(view, "%s", buffer_string(&wrong));
    prometheus->has_warned |= wrong.count > 0;
    registry_forget_facets(&prometheus->registry);
    workload_free(&feed.workload);
    observer_free(&feed.observer);
    array_free(&feed.before);
    array_free(&feed.lane_words);
    return error;
}

void prometheus_write(struct prometheus *prometheus, bool is_readable, struct buffer *out)
{
    struct registry *registry = &prometheus->registry;
    struct observer observer = {0};

    add_own(registry, &observer, METRIC_READABLE, NO_TEXT, is_readable);
    add_own(registry, &observer, METRIC_PARTIAL, NO_TEXT, 0);
    add_own(registry, &observer, METRIC_FOLDED, NO_TEXT, registry->folded);
    registry->folded = 0;
    registry_forget_facets(registry);
    registry_write(registry, out);
}

void prometheus_free(struct prometheus *prometheus)
{
    registry_free(&prometheus->registry);
    cursor_free(&prometheus->cursor);
    schedulers_free(&prometheus->schedulers);
    dictionary_free(&prometheus->totals);
}

int export_prometheus(struct view *view)
{
    CLEANUP(prometheus_free) struct prometheus prometheus = {0};
    int error = prometheus_init(&prometheus, view->options->names);

    if (!error && view->options->filter.request.at)
        error = fail(EDOM, "metrics are over all requests; for one, use `hoptrace workload`");
    if (!error)
        error = prometheus_update(&prometheus, view, 0);
    if (!error)
        prometheus_write(&prometheus, true, &view->output->pending);
    return error;
}
