/* The buckets that stages, hops and spans share. */
#include "tools/views/breakdown.h"

struct bucket *breakdown_find(struct breakdown *breakdown, uint32_t kind, uint32_t group,
                              uint32_t source_group)
{
    bool is_ungrouped = !group && !source_group;
    uint32_t number;

    if (is_ungrouped && kind < breakdown->ungrouped.count && breakdown->ungrouped.at[kind])
        return &breakdown->buckets.at[breakdown->ungrouped.at[kind] - 1];
    number = dictionary_add(&breakdown->numbers, (uint64_t)group << 32 | source_group,
                            (struct text){(const char *)&kind, sizeof(kind)});
    if (number > breakdown->buckets.count)
        *array_push(&breakdown->buckets) = (struct bucket){
            .kind = kind, .group = group, .source_group = source_group, .items = HT_NO_VALUE};
    if (is_ungrouped) {
        array_extend(&breakdown->ungrouped, (size_t)kind + 1);
        breakdown->ungrouped.at[kind] = number;
    }
    return &breakdown->buckets.at[number - 1];
}

static int compare_buckets(const void *first, const void *second)
{
    const struct bucket *a = first;
    const struct bucket *b = second;
    int order = COMPARE(b->summary.total, a->summary.total);

    if (!order)
        order = text_compare(a->sort_name, b->sort_name);
    if (!order)
        order = COMPARE(a->kind, b->kind);
    if (!order)
        order = COMPARE(a->group, b->group);
    return order ? order : COMPARE(a->source_group, b->source_group);
}

void breakdown_finish(struct breakdown *breakdown, enum percentile_method method)
{
    for (size_t i = 0; i < breakdown->buckets.count; i++)
        breakdown->buckets.at[i].summary =
            distribution_summarize(&breakdown->buckets.at[i].samples, method);
    array_sort(&breakdown->buckets, compare_buckets);
}

void breakdown_free(struct breakdown *breakdown)
{
    for (size_t i = 0; i < breakdown->buckets.count; i++)
        distribution_free(&breakdown->buckets.at[i].samples);
    array_free(&breakdown->buckets);
    array_free(&breakdown->ungrouped);
    dictionary_free(&breakdown->numbers);
}

void row_add_group(struct row *row, const struct view *view, uint32_t group)
{
    if (view->options->by)
        row_add(row, view->group_column.at, view_group_cell(view, group, &row->scratch[0]));
}

void row_add_percentiles(struct row *row, const struct summary *summary)
{
    row_add(row, "p50_ms", cell_duration(summary->p50));
    row_add(row, "p95_ms", cell_duration(summary->p95));
    row_add(row, "p99_ms", cell_duration(summary->p99));
    row_add(row, "max_ms", cell_duration(summary->most));
}

void row_add_durations(struct row *row, const struct bucket *bucket)
{
    row_add(row, "count", cell_count(bucket->samples.count));
    row_add(row, "total_ms", cell_duration(bucket->summary.total));
    row_add(row, "avg_ms", cell_duration(bucket->summary.mean));
    row_add_percentiles(row, &bucket->summary);
    row_add(row, "unmatched", cell_count(bucket->unmatched));
}

int breakdown_render(const struct breakdown *breakdown, struct view *view,
                     const struct sheet_style *style, row_filler *fill)
{
    struct row heading = {0};
    struct row row = {0};
    struct sheet sheet;

    fill(&heading, view, NULL);
    sheet_begin(&sheet, view->output, style, heading.names, heading.count);
    for (size_t i = 0; i < breakdown->buckets.count; i++) {
        row.count = 0;
        fill(&row, view, &breakdown->buckets.at[i]);
        sheet_add(&sheet, row.cells);
    }
    sheet_end(&sheet);
    row_free(&heading);
    row_free(&row);
    return view->output->error;
}

struct visit {
    struct breakdown breakdown;
    struct view *view;
    breakdown_taker *take;
};

static int take_request(const struct request *request, void *context)
{
    struct visit *visit = context;

    visit->take(&visit->breakdown, visit->view, request);
    return 0;
}

int breakdown_run(struct view *view, breakdown_taker *take, breakdown_renderer *render)
{
    struct visit visit = {.view = view, .take = take};
    struct request_query query = view_query(view);
    int error = view_visit(view, &query, take_request, &visit);

    if (!error)
        error =
            render(&visit.breakdown, view, &(struct sheet_style){.limit = view->options->limit});
    breakdown_free(&visit.breakdown);
    return error;
}
