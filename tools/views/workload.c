/* The view of omni workloads: an overall summary, each stage's figures, and transfers. */
#include "tools/views/workload.h"

#include "proto/clock.h"

enum {
    TRANSFER_METRICS = METRIC_TRANSFER_RATE - METRIC_TRANSFERS + 1
};

/* One row of the table of stages, or with the metric METRIC_TRANSFERS, of transfers. */
struct tally {
    struct facet facet;
    uint32_t group;
    int64_t stage_start_ns;
    struct distribution samples;
    double sums[TRANSFER_METRICS];
    double weights[TRANSFER_METRICS];
};

struct overview {
    struct workload_view workload;
    bool has_gathered;
    ARRAY(struct tally) tallies;
    struct dictionary numbers;
    struct dictionary stage_starts;

    int64_t requests, unfinished;
    int64_t start_ns, end_ns;
};

/* Rows are split by replica already. */
static bool has_groups(const struct view *view)
{
    return view->options->by && strcmp(view->options->by, "replica") != 0;
}

static void count_observation(struct overview *overview, const struct observation *observation)
{
    const struct view *view = overview->workload.view;
    uint32_t group = has_groups(view) ? view_process_group(view, observation->process) : 0;
    struct facet facet = observation->facet;
    int64_t *start_ns =
        dictionary_slot(&overview->stage_starts, facet.traits[TRAIT_STAGE], TEXT(""));
    struct tally *tally;
    uint32_t number;

    if (!*start_ns || observation->time_ns < *start_ns)
        *start_ns = observation->time_ns;
    facet.traits[TRAIT_MODEL] = facet.traits[TRAIT_NAME] = 0;
    facet.metric = is_transfer(facet.metric) ? METRIC_TRANSFERS : facet.metric;
    number = dictionary_add(&overview->numbers, group,
                            (struct text){(const char *)&facet, sizeof(facet)});
    if (number > overview->tallies.count)
        *array_push(&overview->tallies) = (struct tally){.facet = facet, .group = group};
    tally = &overview->tallies.at[number - 1];
    if (!is_transfer(facet.metric)) {
        distribution_add(&tally->samples, observation->value);
        return;
    }
    number = observation->facet.metric - METRIC_TRANSFERS;
    tally->sums[number] += observation->value * weight_of(observation);
    tally->weights[number] += weight_of(observation);
}

static int take_episode(const struct episode *episode, void *context)
{
    struct overview *overview = context;
    const struct observation_list *list = &overview->workload.observer.list;
    const struct occurrence *occurrence = episode ? episode->occurrence : NULL;
    int64_t start_ns = occurrence ? occurrence->start_ns : list->at->time_ns;
    int64_t end_ns = occurrence ? occurrence->end_ns : start_ns;
    bool has_ended = false;

    for (size_t i = 0; i < list->count; i++) {
        count_observation(overview, &list->at[i]);
        has_ended |= list->at[i].facet.metric == METRIC_FINISHED;
    }
    overview->start_ns = start_ns < overview->start_ns ? start_ns : overview->start_ns;
    overview->end_ns = end_ns > overview->end_ns ? end_ns : overview->end_ns;
    if (occurrence && occurrence->admitted && !has_ended)
        overview->unfinished++;
    else if (occurrence)
        overview->requests++;
    return 0;
}

/* Whole requests first, then the stages in the order in which they began. */
static int compare_tallies(const void *first, const void *second, void *context)
{
    const struct tally *a = first;
    const struct tally *b = second;
    int order = COMPARE(a->stage_start_ns, b->stage_start_ns);

    for (size_t i = TRAIT_STAGE; !order && i < TRAITS; i++) {
        order = compare_words(observer_text(context, a->facet.traits[i]).at,
                              observer_text(context, b->facet.traits[i]).at);
        if (!order && i == TRAIT_REPLICA)
            order = a->group != b->group ? COMPARE(a->group, b->group)
                                         : COMPARE(a->facet.metric, b->facet.metric);
    }
    return order;
}

static int gather(struct overview *overview)
{
    int error;

    if (overview->has_gathered)
        return 0;
    overview->has_gathered = true;
    error = workload_gather(&overview->workload, take_episode, overview);
    for (size_t i = 0; i < overview->tallies.count; i++) {
        uint32_t stage = overview->tallies.at[i].facet.traits[TRAIT_STAGE];

        overview->tallies.at[i].stage_start_ns =
            stage ? *dictionary_slot(&overview->stage_starts, stage, TEXT("")) : INT64_MIN;
    }
    if (overview->tallies.count)
        qsort_r(overview->tallies.at, overview->tallies.count, sizeof(struct tally),
                compare_tallies, &overview->workload.observer);
    return error;
}

/* NaN if it was never observed. With a detail of NULL, over all of them. */
static double total_of(const struct overview *overview, enum metric metric, const char *detail)
{
    double total = NAN;

    for (size_t i = 0; i < overview->tallies.count; i++) {
        const struct tally *tally = &overview->tallies.at[i];
        struct text own =
            observer_text(&overview->workload.observer, tally->facet.traits[TRAIT_DETAIL]);

        if (tally->facet.metric != metric || (detail && !text_equals(own, text_of(detail))))
            continue;
        if (tally->samples.count)
            total = fmax(total, 0) + distribution_total(&tally->samples);
    }
    return total;
}

static int render_summary(void *gathered, const struct sheet_style *style)
{
    static const char *const columns[] = {"field", "value"};
    struct overview *overview = gathered;
    int error = gather(overview);
    double wall_ms = overview->end_ns > overview->start_ns
                         ? (double)(overview->end_ns - overview->start_ns) / HT_MS
                         : NAN;
    double tokens = total_of(overview, METRIC_TOTAL_TOKENS, NULL);
    const struct {
        const char *field;
        double value;
    } figures[] = {
        {"e2e_requests", (double)overview->requests},
        {"unfinished_requests", (double)overview->unfinished},
        {"e2e_wall_time_ms", wall_ms},
        {"e2e_avg_time_per_request_ms", wall_ms / (double)overview->requests},
        {"e2e_total_tokens", tokens},
        {"e2e_avg_tokens_per_s", tokens * 1e3 / wall_ms},
        {"failed_client_abort", fmax(total_of(overview, METRIC_FAILED, "client_abort"), 0)},
        {"failed_client_disconnect",
         fmax(total_of(overview, METRIC_FAILED, "client_disconnect"), 0)},
        {"failed_stage_error", fmax(total_of(overview, METRIC_FAILED, "stage_error"), 0)},
        {"failed_unknown", fmax(total_of(overview, METRIC_FAILED, "unknown"), 0)},
    };
    const struct view *view = overview->workload.view;
    struct sheet sheet;

    if (error)
        return error;
    sheet_begin(&sheet, view->output, style, columns, COUNT_OF(columns));
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        sheet_add(&sheet, (struct cell[]){cell_text(text_of(figures[i].field)),
                                          cell_figure(view, figures[i].value)});
    return sheet_end(&sheet);
}

static void add_word(struct workload_view *workload, const char *name, uint32_t word)
{
    row_add(&workload->row, name, cell_word(observer_text(&workload->observer, word)));
}

static void add_figure(struct workload_view *workload, const char *name, double value)
{
    row_add(&workload->row, name, cell_figure(workload->view, value));
}

static void fill_stage(struct workload_view *workload, struct tally *tally)
{
    const struct metric_row *metric = &metric_rows[tally->facet.metric];
    struct summary summary =
        distribution_summarize(&tally->samples, workload->view->options->percentile);
    const uint32_t *traits = tally->facet.traits;
    struct row *row = &workload->row;

    row_add(row, "stage", workload_text(workload, traits[TRAIT_STAGE]));
    add_word(workload, "replica", traits[TRAIT_REPLICA]);
    if (has_groups(workload->view))
        row_add_group(row, workload->view, tally->group);
    row_add(row, "field", cell_text(text_of(metric->field)));
    row_add(row, "dst", workload_text(workload, traits[TRAIT_TO_STAGE]));
    row_add(row, "detail", workload_text(workload, traits[TRAIT_DETAIL]));
    row_add(row, "count", cell_count(tally->samples.count));
    add_figure(workload, "total", metric->is_additive ? summary.total : NAN);
    add_figure(workload, "avg", summary.mean);
    add_figure(workload, "p50", summary.p50);
    add_figure(workload, "p95", summary.p95);
    add_figure(workload, "p99", summary.p99);
    add_figure(workload, "max", summary.most);
}

static double mean_of(const struct tally *tally, enum metric metric)
{
    return tally->sums[metric - METRIC_TRANSFERS] / tally->weights[metric - METRIC_TRANSFERS];
}

static void fill_transfer(struct workload_view *workload, struct tally *tally)
{
    const size_t bytes = METRIC_TRANSFER_BYTES - METRIC_TRANSFERS;
    const uint32_t *traits = tally->facet.traits;
    struct row *row = &workload->row;

    row_add(row, "src", workload_text(workload, traits[TRAIT_STAGE]));
    add_word(workload, "replica", traits[TRAIT_REPLICA]);
    if (has_groups(workload->view))
        row_add_group(row, workload->view, tally->group);
    row_add(row, "dst", workload_text(workload, traits[TRAIT_TO_STAGE]));
    add_word(workload, "dst_replica", traits[TRAIT_TO_REPLICA]);
    row_add(row, "kind", workload_text(workload, traits[TRAIT_DETAIL]));
    add_figure(workload, "count", tally->weights[0]);
    add_figure(workload, "total_bytes", tally->weights[bytes] > 0 ? tally->sums[bytes] : NAN);
    add_figure(workload, "avg_bytes", mean_of(tally, METRIC_TRANSFER_BYTES));
    add_figure(workload, "tx_ms", mean_of(tally, METRIC_TRANSFER_TX));
    add_figure(workload, "in_flight_ms", mean_of(tally, METRIC_TRANSFER_IN_FLIGHT));
    add_figure(workload, "rx_ms", mean_of(tally, METRIC_TRANSFER_RX));
    add_figure(workload, "mbps", mean_of(tally, METRIC_TRANSFER_RATE));
}

static int render_tallies(struct overview *overview, const struct sheet_style *style,
                          bool of_transfers)
{
    void (*fill)(struct workload_view *, struct tally *) =
        of_transfers ? fill_transfer : fill_stage;
    struct workload_view *workload = &overview->workload;
    struct sheet sheet;
    int error = gather(overview);

    if (error)
        return error;
    workload->row.count = 0;
    fill(workload, &(struct tally){0});
    sheet_begin(&sheet, workload->view->output, style, workload->row.names, workload->row.count);
    for (size_t i = 0; i < overview->tallies.count; i++) {
        if (is_transfer(overview->tallies.at[i].facet.metric) != of_transfers)
            continue;
        workload->row.count = 0;
        fill(workload, &overview->tallies.at[i]);
        sheet_add(&sheet, workload->row.cells);
    }
    return sheet_end(&sheet);
}

static int render_stages(void *gathered, const struct sheet_style *style)
{
    return render_tallies(gathered, style, false);
}

static int render_transfers(void *gathered, const struct sheet_style *style)
{
    return render_tallies(gathered, style, true);
}

int view_workload(struct view *view)
{
    static const struct table tables[] = {
        {"summary", "Overall", NULL, render_summary},
        {"stages", "Stages", NULL, render_stages},
        {"transfers", "Transfers", NULL, render_transfers},
        {"requests", NULL, NULL, workload_render_requests},
    };
    struct overview overview = {
        .workload = {.view = view, .observer = {.trace = view->trace, .pairing = view->pairing}},
        .start_ns = INT64_MAX,
        .end_ns = INT64_MIN};
    int error = tables_check(view, tables, COUNT_OF(tables));

    if (!error && view->options->filter.request.at && !view->options->show)
        error = workload_render_fields(&overview.workload,
                                       &(struct sheet_style){.limit = view->options->limit});
    else if (!error)
        error = tables_render(view, tables, COUNT_OF(tables), &overview);
    for (size_t i = 0; i < overview.tallies.count; i++)
        distribution_free(&overview.tallies.at[i].samples);
    array_free(&overview.tallies);
    dictionary_free(&overview.numbers);
    dictionary_free(&overview.stage_starts);
    observer_free(&overview.workload.observer);
    row_free(&overview.workload.row);
    return error;
}
