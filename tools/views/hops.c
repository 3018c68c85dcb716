/* The view of latencies between stages. */
#include "tools/views/breakdown.h"

static uint32_t group_of(const struct view *view, const struct event *event)
{
    return event ? view_group(view, event->thread) : 0;
}

void hops_take(struct breakdown *hops, struct view *view, const struct request *request)
{
    const struct pair_list *list = pairing_hops(view->pairing, request);

    for (size_t i = 0; i < list->count; i++) {
        const struct pair *pair = &list->at[i];
        const struct route *route = pairing_route(view->pairing, pair->kind);
        struct bucket *bucket;

        if (!(view_wants_stage(view, route->src) || view_wants_stage(view, route->dst)) ||
            !view_wants_time(view, (pair->first ? pair->first : pair->second)->time_ns))
            continue;
        bucket = breakdown_find(hops, pair->kind, group_of(view, pair->second),
                                group_of(view, pair->first));
        if (!pair->first || !pair->second) {
            bucket->unmatched++;
            continue;
        }
        distribution_add(&bucket->samples, (double)(pair->second->time_ns - pair->first->time_ns));
        bucket->early += pair->second->time_ns < pair->first->time_ns;
    }
}

static void fill_row(struct row *row, const struct view *view, const struct bucket *bucket)
{
    static const struct bucket none;
    const struct route *route =
        bucket ? pairing_route(view->pairing, bucket->kind) : &(struct route){0};

    bucket = bucket ? bucket : &none;
    row_add(row, "src", view_symbol_cell(view, route->src));
    row_add(row, "dst", view_symbol_cell(view, route->dst));
    row_add(row, "kind", cell_text(text_of(route->kind)));
    if (view->options->by)
        row_add(row, view->source_group_column.at,
                view_group_cell(view, bucket->source_group, &row->scratch[1]));
    row_add_group(row, view, bucket->group);
    row_add_durations(row, bucket);
    row_add(row, "early", cell_count(bucket->early));
}

int hops_render(struct breakdown *hops, struct view *view, const struct sheet_style *style)
{
    for (size_t i = 0; i < hops->buckets.count; i++)
        hops->buckets.at[i].sort_name =
            trace_text(view->trace, pairing_route(view->pairing, hops->buckets.at[i].kind)->src);
    breakdown_finish(hops, view->options->percentile);
    return breakdown_render(hops, view, style, fill_row);
}

int view_hops(struct view *view)
{
    return breakdown_run(view, hops_take, hops_render);
}
