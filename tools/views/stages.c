/* The view of intervals within each stage. */
#include "tools/views/breakdown.h"

void stages_add(struct breakdown *stages, const struct view *view,
                const struct pair_list *intervals)
{
    for (size_t i = 0; i < intervals->count; i++) {
        const struct pair *pair = &intervals->at[i];
        const struct event *event = pair->first ? pair->first : pair->second;
        struct bucket *bucket;

        if (!view_wants(view, event->shape, event->time_ns))
            continue;
        bucket = breakdown_find(stages, pair->kind, view_group(view, event->thread), 0);
        if (pair->first && pair->second)
            distribution_add(&bucket->samples,
                             (double)(pair->second->time_ns - pair->first->time_ns));
        else
            ++*(pair->first ? &bucket->unmatched : &bucket->unopened);
    }
}

static void stages_take(struct breakdown *stages, struct view *view, const struct request *request)
{
    stages_add(stages, view, pairing_intervals(view->pairing, request));
}

static void warn_of_idle_pairs(const struct breakdown *stages, const struct view *view)
{
    for (size_t i = 0; i < view->options->pairs.count; i++) {
        struct pair_rule rule = view->options->pairs.at[i];
        bool has_row = false;

        for (size_t j = 0; j < stages->buckets.count; j++) {
            const struct lane *lane = pairing_lane(view->pairing, stages->buckets.at[j].kind);

            has_row |= text_equals(rule.open, text_of(lane->open)) &&
                       text_equals(rule.close, text_of(lane->close));
        }
        if (!has_row)
            view_warn(view, "--pair %s never closes within one stage of a request", rule.open.at);
    }
}

/* Most built-in pairs mean nothing in most stages: their opener is there for another pair. */
static void drop_lanes_without_row(struct breakdown *stages, const struct view *view)
{
    ARRAY(bool) has_row = {0};
    size_t kept = 0;

    for (size_t i = 0; i < stages->buckets.count; i++) {
        const struct bucket *bucket = &stages->buckets.at[i];

        array_extend(&has_row, (size_t)bucket->kind + 1);
        has_row.at[bucket->kind] |=
            bucket->samples.count ||
            (bucket->unmatched && pairing_lane(view->pairing, bucket->kind)->is_start_end);
    }
    for (size_t i = 0; i < stages->buckets.count; i++) {
        struct bucket *bucket = &stages->buckets.at[i];
        const struct lane *lane = pairing_lane(view->pairing, bucket->kind);

        bucket->sort_name = trace_text(view->trace, lane->stage);
        if (has_row.at[bucket->kind] || lane->is_start_end)
            stages->unopened += bucket->unopened;
        if (has_row.at[bucket->kind])
            stages->buckets.at[kept++] = *bucket;
    }
    stages->buckets.count = kept;
    array_free(&has_row);
}

static void fill_row(struct row *row, const struct view *view, const struct bucket *bucket)
{
    static const struct bucket none;
    const struct lane *lane =
        bucket ? pairing_lane(view->pairing, bucket->kind) : &(struct lane){0, "", "", false};

    bucket = bucket ? bucket : &none;
    row->scratch[1].count = 0;
    buffer_printf(&row->scratch[1], "%s->%s", lane->open, lane->close);
    row_add(row, "stage", view_symbol_cell(view, lane->stage));
    row_add(row, "interval", cell_text(buffer_text(&row->scratch[1])));
    row_add_group(row, view, bucket->group);
    row_add_durations(row, bucket);
    row_add(row, "unopened", cell_count(bucket->unopened));
}

int stages_render(struct breakdown *stages, struct view *view, const struct sheet_style *style)
{
    drop_lanes_without_row(stages, view);
    warn_of_idle_pairs(stages, view);
    breakdown_finish(stages, view->options->percentile);
    return breakdown_render(stages, view, style, fill_row);
}

int view_stages(struct view *view)
{
    return breakdown_run(view, stages_take, stages_render);
}
