/* The view of spans, by stage, name and device. */
#include "storage/scan.h"
#include "tools/views/breakdown.h"

struct gathering {
    struct breakdown *spans;
    const struct view *view;
};

bool spans_add(struct breakdown *spans, const struct view *view, const struct span *span,
               int64_t self_ns)
{
    struct bucket *bucket;

    if (!view_wants(view, span->shape, span->start_ns) ||
        !view_wants_process(view, trace_process(view->trace, span->thread)))
        return false;
    bucket = breakdown_find(spans, span->shape, view_group(view, span->thread), 0);
    bucket->sort_name = trace_text(view->trace, trace_shape(view->trace, span->shape)->stage);
    if (span->duration_ns == HT_NO_VALUE) {
        bucket->unmatched++;
        return true;
    }
    distribution_add(&bucket->samples, (double)span->duration_ns);
    bucket->self_ns += (double)self_ns;
    if (span->items != HT_NO_VALUE &&
        __builtin_add_overflow(bucket->items == HT_NO_VALUE ? 0 : bucket->items, span->items,
                               &bucket->items))
        bucket->items = span->items < 0 ? -INT64_MAX : INT64_MAX;
    return true;
}

static int take_span(const struct span *span, int64_t self_ns, void *context)
{
    const struct gathering *gathering = context;

    spans_add(gathering->spans, gathering->view, span, self_ns);
    return 0;
}

int spans_gather(struct breakdown *spans, struct view *view)
{
    return scan_spans(view->trace,
                      &(struct scan){view->options->filter.request, view->options->progress,
                                     .with_self_time = true},
                      take_span, &(struct gathering){spans, view});
}

static void fill_row(struct row *row, const struct view *view, const struct bucket *bucket)
{
    static const struct bucket none;
    const struct shape *shape = trace_shape(view->trace, bucket ? bucket->kind : 0);

    bucket = bucket ? bucket : &none;
    row_add(row, "stage", view_symbol_cell(view, shape->stage));
    row_add(row, "name", view_symbol_cell(view, shape->name));
    row_add(row, "device", view_symbol_cell(view, shape->device));
    row_add_group(row, view, bucket->group);
    row_add(row, "count", cell_count(bucket->samples.count));
    row_add(row, "items", cell_integer(bucket->items));
    row_add(row, "total_ms", cell_duration(bucket->summary.total));
    row_add(row, "self_ms", cell_duration(bucket->self_ns));
    row_add(row, "min_ms", cell_duration(bucket->summary.least));
    row_add(row, "avg_ms", cell_duration(bucket->summary.mean));
    row_add(row, "std_ms", cell_duration(bucket->summary.deviation));
    row_add_percentiles(row, &bucket->summary);
    row_add(row, "unfinished", cell_count(bucket->unmatched));
}

int spans_render(struct breakdown *spans, struct view *view, const struct sheet_style *style)
{
    breakdown_finish(spans, view->options->percentile);
    return breakdown_render(spans, view, style, fill_row);
}

int view_spans(struct view *view)
{
    CLEANUP(breakdown_free) struct breakdown spans = {0};
    int error = spans_gather(&spans, view);

    return error ? error
                 : spans_render(&spans, view, &(struct sheet_style){.limit = view->options->limit});
}
