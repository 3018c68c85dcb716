/* The view of data loaders: a verdict, then ranks, workers, slow batches and steps. */
#include "tools/views/loaders.h"

#include "storage/scan.h"
#include "tools/views/tables.h"

#define RUN_AND_NAME(loaders, loader) \
    cell_text((loaders)->view->trace->runs.at[(loader)->run].name), cell_text((loader)->name)

static struct cell cell_label(struct text label)
{
    int64_t number;

    return label.at && text_to_integer(label, &number) ? cell_integer(number) : cell_json(label);
}

/* By loader, then by rank and worker as numbers. */
struct place {
    double keys[3];
    size_t index;
};

struct places {
    struct place *at;
    size_t count;
    size_t capacity;
};

static int compare_places(const void *first, const void *second)
{
    const struct place *a = first;
    const struct place *b = second;

    for (size_t i = 0; i < COUNT_OF(a->keys); i++) {
        if (a->keys[i] != b->keys[i])
            return COMPARE(a->keys[i], b->keys[i]);
    }
    return COMPARE(a->index, b->index);
}

static double key_of(struct text label)
{
    int64_t number;

    return label.at && text_to_integer(label, &number) ? (double)number : -1;
}

static void add_place(struct places *places, const struct loader_rank *rank, struct text worker)
{
    struct place place = {{rank->loader, key_of(rank->label), key_of(worker)}, places->count};

    *array_push(places) = place;
}

static int render_ranks(void *gathered, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",      "loader",       "rank",    "batches",
                                        "wait_share",  "start_ms",     "wait_ms", "step_ms",
                                        "avg_step_ms", "avg_fetch_ms", "workers", "workers_needed",
                                        "holds_back",  "unfinished"};
    const struct loaders *loaders = gathered;
    struct places places = {0};
    struct sheet sheet;

    for (size_t i = 0; i < loaders->ranks.count; i++)
        add_place(&places, &loaders->ranks.at[i], NO_TEXT);
    array_sort(&places, compare_places);
    sheet_begin(&sheet, loaders->view->output, style, names, COUNT_OF(names));
    for (size_t i = 0; i < places.count; i++) {
        const struct loader_rank *rank = &loaders->ranks.at[places.at[i].index];
        double needed = rank_workers_needed(loaders, rank);

        sheet_add(&sheet,
                  (struct cell[]){
                      RUN_AND_NAME(loaders, &loaders->loaders.at[rank->loader]),
                      cell_label(rank->label), cell_integer(rank->steps),
                      cell_rounded(rank_wait_share(rank), 4), cell_duration(rank->start_ns),
                      cell_duration(rank->wait_ns), cell_duration(rank->step_ns),
                      cell_duration(rank->steps ? rank->step_ns / (double)rank->steps : NAN),
                      cell_duration(rank->fetches ? rank->fetch_ns / (double)rank->fetches : NAN),
                      cell_integer(rank->workers),
                      cell_integer(needed < 1e15 ? (int64_t)needed : HT_NO_VALUE),
                      cell_boolean(rank_holds_others_back(loaders, rank)),
                      cell_integer(rank->unfinished)});
    }
    array_free(&places);
    return sheet_end(&sheet);
}

static int render_workers(void *gathered, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",      "loader",   "rank",    "worker",
                                        "batches",     "items",    "busy_ms", "avg_fetch_ms",
                                        "utilisation", "straggler"};
    const struct loaders *loaders = gathered;
    struct places places = {0};
    struct sheet sheet;

    for (size_t i = 0; i < loaders->workers.count; i++)
        add_place(&places, &loaders->ranks.at[loaders->workers.at[i].rank],
                  loaders->workers.at[i].label);
    array_sort(&places, compare_places);
    sheet_begin(&sheet, loaders->view->output, style, names, COUNT_OF(names));
    for (size_t i = 0; i < places.count; i++) {
        const struct loader_worker *worker = &loaders->workers.at[places.at[i].index];
        const struct loader_rank *rank = &loaders->ranks.at[worker->rank];

        sheet_add(
            &sheet,
            (struct cell[]){
                RUN_AND_NAME(loaders, &loaders->loaders.at[rank->loader]), cell_label(rank->label),
                cell_label(worker->label), cell_integer(worker->batches),
                cell_integer(worker->samples), cell_duration(worker->busy_ns),
                cell_duration(worker->batches ? worker->busy_ns / (double)worker->batches : NAN),
                cell_rounded(worker->busy_ns / rank_total_ns(rank), 4),
                cell_boolean(worker_straggles(loaders, worker))});
    }
    array_free(&places);
    return sheet_end(&sheet);
}

static int render_stragglers(void *gathered, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",     "loader",   "rank",        "worker",
                                        "request_id", "fetch_ms", "times_median"};
    const struct loaders *loaders = gathered;
    CLEANUP(buffer_free) struct buffer request = {0};
    struct sheet sheet;

    sheet_begin(&sheet, loaders->view->output, style, names, COUNT_OF(names));
    for (const struct data_loader *loader = loaders->loaders.at;
         loader < loaders->loaders.at + loaders->loaders.count; loader++) {
        for (const struct slow_batch *batch = loader->slowest;
             batch < loader->slowest + SLOWEST_BATCHES &&
             batch_straggles(loader, (double)batch->duration_ns);
             batch++) {
            const struct loader_worker *worker = &loaders->workers.at[batch->worker];

            sheet_add(
                &sheet,
                (struct cell[]){
                    RUN_AND_NAME(loaders, loader),
                    cell_label(loaders->ranks.at[worker->rank].label), cell_label(worker->label),
                    cell_text(scan_request_of_span(loaders->view->trace, batch->span, &request)),
                    cell_duration((double)batch->duration_ns),
                    cell_rounded((double)batch->duration_ns / loader->median_fetch_ns, 1)});
        }
    }
    return sheet_end(&sheet);
}

static int render_steps(void *gathered, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id", "loader",   "within",  "name",
                                        "count",  "total_ms", "self_ms", "share"};
    const struct loaders *loaders = gathered;
    const struct loader_step *steps = loaders->steps.at;
    struct sheet sheet;

    sheet_begin(&sheet, loaders->view->output, style, names, COUNT_OF(names));
    for (size_t first = 0, end = 0; first < loaders->steps.count; first = end) {
        double all_ns = 0;

        while (end < loaders->steps.count && steps[end].loader == steps[first].loader &&
               steps[end].is_in_fetch == steps[first].is_in_fetch)
            all_ns += steps[end++].self_ns;
        for (const struct loader_step *step = steps + first; step < steps + end; step++)
            sheet_add(&sheet,
                      (struct cell[]){RUN_AND_NAME(loaders, &loaders->loaders.at[step->loader]),
                                      cell_text(step->is_in_fetch ? TEXT("fetch") : TEXT("step")),
                                      view_symbol_cell(loaders->view, step->name),
                                      cell_integer(step->count), cell_duration(step->total_ns),
                                      cell_duration(step->self_ns),
                                      cell_rounded(step->self_ns / all_ns, 4)});
    }
    return sheet_end(&sheet);
}

int view_loader(struct view *view)
{
    static const char *const rank_columns[] = {
        "loader",      "rank",         "batches", "wait_share",     "start_ms",   "wait_ms",
        "avg_step_ms", "avg_fetch_ms", "workers", "workers_needed", "unfinished", NULL};
    static const struct table tables[] = {
        {"ranks", "Training processes", rank_columns, render_ranks},
        {"workers", "Workers", NULL, render_workers},
        {"stragglers", "Slowest batches", NULL, render_stragglers},
        {"steps", "Steps, by their own time", NULL, render_steps},
    };
    CLEANUP(loaders_free) struct loaders loaders = {.view = view};
    int error = tables_check(view, tables, COUNT_OF(tables));

    if (error || (error = loaders_gather(&loaders)))
        return error;
    if (!loaders.loaders.count)
        view_warn(view, "no data loader was timed; call hoptrace.torch.instrument(loader)");
    if (tables_show_all(view))
        loaders_judge(&loaders, &view->output->pending);
    return tables_render(view, tables, COUNT_OF(tables), &loaders);
}
