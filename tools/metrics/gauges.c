/* Names gauges by their device, and turns pool marks into gauges. */
#include "tools/metrics/gauges.h"

#include <math.h>

#include "storage/json.h"
#include "tools/metrics/pools.h"

struct gauge_scan {
    const struct view *view;
    entry_visitor *visit;
    void *context;
    struct observer observer;
    struct schedulers schedulers;
    struct buffer name;
    int result;
};

static int take_gauge(struct entry *entry, void *context)
{
    struct gauge_scan *scan = context;
    struct text request = scan->view->options->filter.request;
    struct text device =
        json_as_text(json_member(entry->metadata, TEXT("device")), &scan->observer.scratch);

    if (!view_wants_entry(scan->view, entry) ||
        (request.at && !text_equals(request, entry->request)))
        return 0;
    if (device.at) {
        scan->name.count = 0;
        buffer_printf(&scan->name, "%s %.*s", entry->name.at, (int)device.bytes, device.at);
        entry->name = buffer_text(&scan->name);
    }
    return scan->visit(entry, scan->context);
}

static void take_snapshot(const struct scheduler *scheduler, void *context)
{
    static const struct label ranks[] = {{"replica", TRAIT_REPLICA},
                                         {"rank", TRAIT_RANK},
                                         {"tp", TRAIT_TP_RANK},
                                         {"pp", TRAIT_PP_RANK},
                                         {"dp", TRAIT_DP_RANK}};
    struct gauge_scan *scan = context;
    const struct dictionary *symbols = &scan->view->trace->catalog.symbols;
    uint32_t stage = dictionary_find(symbols, 0, text_of(scheduler->traits[TRAIT_STAGE]));

    for (size_t i = 0; !scan->result && stage && i < scheduler->pools.count; i++) {
        const struct pool *pool = &scheduler->pools.at[i];
        struct entry entry = {.kind = ENTRY_GAUGE,
                              .process = scheduler->process,
                              .time_ns = scheduler->time_ns,
                              .stage = dictionary_text(symbols, stage),
                              .value = pool_figures_of(scheduler, pool).usage};

        if (!pool->is_fresh || isnan(entry.value))
            continue;
        scan->name.count = 0;
        buffer_printf(&scan->name, "%s pool usage", pool->name);
        for (size_t j = 0; j < COUNT_OF(ranks); j++) {
            if (scheduler->traits[ranks[j].trait])
                buffer_printf(&scan->name, " %s=%s", ranks[j].name,
                              scheduler->traits[ranks[j].trait]);
        }
        entry.name = buffer_text(&scan->name);
        scan->result = scan->visit(&entry, scan->context);
    }
}

static int take_pool(struct entry *mark, void *context)
{
    struct gauge_scan *scan = context;

    if (view_wants_entry(scan->view, mark))
        schedulers_take(&scan->schedulers, &scan->observer, mark);
    return scan->result;
}

int gauges_scan(const struct view *view, struct position after, entry_visitor *visit, void *context)
{
    struct gauge_scan scan = {.view = view,
                              .visit = visit,
                              .context = context,
                              .observer.trace = view->trace,
                              .schedulers = {.on_snapshot = take_snapshot, .context = &scan}};
    int error =
        scan_later(view->trace, (struct later_rows){.after = after.gauge}, take_gauge, &scan);

    if (!error && !view->options->filter.request.at)
        error = scan_later(view->trace, (struct later_rows){TEXT(POOL_EVENT), false, after.event},
                           take_pool, &scan);
    if (!error)
        schedulers_flush(&scan.schedulers);
    schedulers_free(&scan.schedulers);
    observer_free(&scan.observer);
    buffer_free(&scan.name);
    return error ? error : scan.result;
}
