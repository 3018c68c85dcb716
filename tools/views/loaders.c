/* The view of data loaders: a verdict, then ranks, workers, slow batches and steps. */
#include "tools/views/loaders.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/scan.h"
#include "tools/views/breakdown.h"
#include "tools/views/tables.h"

/* A table whose rows all start with the run, the loader and any --by. */
struct listing {
    const struct loaders *loaders;
    const char *const *names; /* of the other columns */
    size_t count;
    struct row row;
    struct sheet sheet;
};

static void fill_row(struct listing *listing, const struct data_loader *loader,
                     const struct cell *cells)
{
    const struct view *view = listing->loaders->view;

    listing->row.count = 0;
    row_add(&listing->row, "run_id", cell_text(view->trace->runs.at[loader->run].name));
    row_add(&listing->row, "loader", cell_text(loader->name));
    if (loaders_have_groups(listing->loaders))
        row_add_group(&listing->row, view, loader->group);
    for (size_t i = 0; i < listing->count; i++)
        row_add(&listing->row, listing->names[i], cells ? cells[i] : cell_text(NO_TEXT));
}

static void begin_listing(struct listing *listing, const struct sheet_style *style)
{
    struct sheet_style own = *style;

    own.only = loaders_have_groups(listing->loaders) ? NULL : own.only;
    fill_row(listing, &(struct data_loader){0}, NULL);
    sheet_begin(&listing->sheet, listing->loaders->view->output, &own, listing->row.names,
                listing->row.count);
}

static void list_row(struct listing *listing, uint32_t loader, const struct cell *cells)
{
    fill_row(listing, &listing->loaders->loaders.at[loader], cells);
    sheet_add(&listing->sheet, listing->row.cells);
}

static int end_listing(struct listing *listing)
{
    row_free(&listing->row);
    return sheet_end(&listing->sheet);
}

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
    static const char *const names[] = {"rank",    "batches",        "wait_share",  "start_ms",
                                        "wait_ms", "step_ms",        "avg_step_ms", "avg_fetch_ms",
                                        "workers", "workers_needed", "holds_back",  "unfinished"};
    const struct loaders *loaders = gathered;
    struct places places = {0};
    struct listing listing = {.loaders = loaders, .names = names, .count = COUNT_OF(names)};

    for (size_t i = 0; i < loaders->ranks.count; i++)
        add_place(&places, &loaders->ranks.at[i], NO_TEXT);
    array_sort(&places, compare_places);
    begin_listing(&listing, style);
    for (size_t i = 0; i < places.count; i++) {
        const struct loader_rank *rank = &loaders->ranks.at[places.at[i].index];
        double needed = rank_workers_needed(loaders, rank);

        list_row(&listing, rank->loader,
                 (struct cell[]){
                     cell_label(rank->label), cell_integer(rank->batches),
                     cell_rounded(rank_wait_share(rank), 4), cell_duration(rank->start_ns),
                     cell_duration(rank->wait_ns), cell_duration(rank->step_ns),
                     cell_duration(rank->steps ? rank->step_ns / (double)rank->steps : NAN),
                     cell_duration(
                         rank->fetches.count ? rank->fetch_ns / (double)rank->fetches.count : NAN),
                     cell_integer(rank->workers),
                     cell_integer(needed < 1e15 ? (int64_t)needed : HT_NO_VALUE),
                     cell_boolean(rank_holds_others_back(loaders, rank)),
                     cell_integer(rank->unfinished)});
    }
    array_free(&places);
    return end_listing(&listing);
}

static int render_workers(void *gathered, const struct sheet_style *style)
{
    static const char *const names[] = {"rank",    "worker",       "batches",     "items",
                                        "busy_ms", "avg_fetch_ms", "utilisation", "straggler"};
    const struct loaders *loaders = gathered;
    struct places places = {0};
    struct listing listing = {.loaders = loaders, .names = names, .count = COUNT_OF(names)};

    for (size_t i = 0; i < loaders->workers.count; i++)
        add_place(&places, &loaders->ranks.at[loaders->workers.at[i].rank],
                  loaders->workers.at[i].label);
    array_sort(&places, compare_places);
    begin_listing(&listing, style);
    for (size_t i = 0; i < places.count; i++) {
        const struct loader_worker *worker = &loaders->workers.at[places.at[i].index];
        const struct loader_rank *rank = &loaders->ranks.at[worker->rank];

        list_row(
            &listing, rank->loader,
            (struct cell[]){
                cell_label(rank->label), cell_label(worker->label), cell_integer(worker->batches),
                cell_integer(worker->samples), cell_duration(worker->busy_ns),
                cell_duration(worker->batches ? worker->busy_ns / (double)worker->batches : NAN),
                cell_rounded(worker->busy_ns / (rank_total_ns(rank) + rank->aside_ns), 4),
                cell_boolean(worker_straggles(loaders, worker))});
    }
    array_free(&places);
    return end_listing(&listing);
}

static int render_stragglers(void *gathered, const struct sheet_style *style)
{
    static const char *const names[] = {"rank", "worker", "request_id", "fetch_ms", "times_median"};
    const struct loaders *loaders = gathered;
    CLEANUP(buffer_free) struct buffer request = {0};
    struct listing listing = {.loaders = loaders, .names = names, .count = COUNT_OF(names)};

    begin_listing(&listing, style);
    for (const struct loader_rank *rank = loaders->ranks.at;
         rank < loaders->ranks.at + loaders->ranks.count; rank++) {
        for (const struct slow_batch *batch = rank->slowest;
             batch < rank->slowest + SLOWEST_BATCHES &&
             batch_straggles(rank, (double)batch->duration_ns);
             batch++)
            list_row(
                &listing, rank->loader,
                (struct cell[]){
                    cell_label(rank->label), cell_label(loaders->workers.at[batch->worker].label),
                    cell_text(scan_request_of_span(loaders->view->trace, batch->span, &request)),
                    cell_duration((double)batch->duration_ns),
                    cell_rounded((double)batch->duration_ns / rank->median_fetch_ns, 1)});
    }
    return end_listing(&listing);
}

static int render_steps(void *gathered, const struct sheet_style *style)
{
    static const char *const names[] = {"within", "name", "count", "total_ms", "self_ms", "share"};
    const struct loaders *loaders = gathered;
    const struct loader_step *steps = loaders->steps.at;
    struct listing listing = {.loaders = loaders, .names = names, .count = COUNT_OF(names)};

    begin_listing(&listing, style);
    for (size_t first = 0, end = 0; first < loaders->steps.count; first = end) {
        double all_ns = 0;

        while (end < loaders->steps.count && steps[end].loader == steps[first].loader &&
               steps[end].is_in_fetch == steps[first].is_in_fetch)
            all_ns += steps[end++].self_ns;
        for (const struct loader_step *step = steps + first; step < steps + end; step++)
            list_row(&listing, step->loader,
                     (struct cell[]){cell_text(step->is_in_fetch ? TEXT("fetch") : TEXT("step")),
                                     view_symbol_cell(loaders->view, step->name),
                                     cell_integer(step->count), cell_duration(step->total_ns),
                                     cell_duration(step->self_ns),
                                     cell_rounded(step->self_ns / all_ns, 4)});
    }
    return end_listing(&listing);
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

    if (!error && view->options->by && strcmp(view->options->by, "pid") == 0)
        error = fail(EDOM, "--by pid would part a loop from its workers; --show workers has each");
    if (error || (error = loaders_gather(&loaders)))
        return error;
    if (!loaders.loaders.count)
        view_warn(view, "no data loader was timed; call hoptrace.torch.instrument(loader)");
    if (tables_show_all(view))
        loaders_judge(&loaders, &view->output->pending);
    else if (view->options->verdict)
        loaders_judge(&loaders, view->options->verdict);
    return tables_render(view, tables, COUNT_OF(tables), &loaders);
}
