/* The view of token pools: their latest and peak usage, and every snapshot. */
#include "tools/metrics/pools.h"

#include "storage/scan.h"
#include "tools/views/breakdown.h"
#include "tools/views/pool_lines.h"
#include "tools/views/tables.h"

enum {
    SLICES = 24 /* of the time, in a terminal's chart */
};

struct peak {
    int64_t snapshots;
    double used;
    double usage;
    int64_t time_ns; /* when the usage first got there */
    double slices[SLICES];
};

struct history {
    struct peak tokens; /* of the full and the SWA pool */
    struct peak most;   /* of the Mamba pool too */
    ARRAY(struct peak) pools;
};

struct pools {
    struct view *view;
    struct observer observer;
    struct schedulers schedulers;
    ARRAY(struct history) histories; /* by scheduler */
    int64_t start_ns, end_ns;
    bool has_read;
    bool is_past_limit;
    bool has_negative;

    /* Adds a snapshot's rows, to a table that is written as the marks are read. */
    void (*list)(struct pools *pools, const struct scheduler *scheduler);
    struct sheet sheet;
    struct row row;
};

static const struct label rank_columns[] = {
    {"replica", TRAIT_REPLICA}, {"rank", TRAIT_RANK},       {"dp_rank", TRAIT_DP_RANK},
    {"pp_rank", TRAIT_PP_RANK}, {"tp_rank", TRAIT_TP_RANK},
};

static const struct pool no_pool = {.name = ""};
static const struct scheduler no_scheduler;

static void raise_peak(const struct pools *pools, struct peak *peak, double used, double usage,
                       int64_t time_ns)
{
    double share =
        (double)(time_ns - pools->start_ns) / (double)(pools->end_ns - pools->start_ns + 1);
    size_t slice = (size_t)fmin(fmax(share * SLICES, 0), SLICES - 1);

    if (!peak->snapshots++) {
        *peak = (struct peak){1, NAN, NAN, HT_NO_VALUE, {0}};
        for (size_t i = 0; i < SLICES; i++)
            peak->slices[i] = NAN;
    }
    if (!isnan(usage) && !(usage <= peak->usage))
        peak->time_ns = time_ns;
    peak->used = fmax(peak->used, used);
    peak->usage = fmax(peak->usage, usage);
    peak->slices[slice] = fmax(peak->slices[slice], usage);
}

static void take_snapshot(const struct scheduler *scheduler, void *context)
{
    struct pools *pools = context;
    struct scheduler_figures figures = scheduler_figures_of(scheduler);
    struct history *history;

    array_extend(&pools->histories, pools->schedulers.list.count);
    history = &pools->histories.at[scheduler - pools->schedulers.list.at];
    array_extend(&history->pools, scheduler->pools.count);
    raise_peak(pools, &history->tokens, figures.used, figures.token_usage, scheduler->time_ns);
    raise_peak(pools, &history->most, NAN, figures.max_usage, scheduler->time_ns);
    for (size_t i = 0; i < scheduler->pools.count; i++) {
        struct pool_figures pool = pool_figures_of(scheduler, &scheduler->pools.at[i]);

        pools->has_negative |= pool.used < 0;
        if (scheduler->pools.at[i].is_fresh)
            raise_peak(pools, &history->pools.at[i], pool.used, pool.usage, scheduler->time_ns);
    }
    if (pools->list)
        pools->list(pools, scheduler);
}

static int take_mark(struct entry *entry, void *context)
{
    struct pools *pools = context;

    if (entry->kind == ENTRY_EVENT && text_equals(entry->name, TEXT(POOL_EVENT)) &&
        view_wants_entry(pools->view, entry))
        pools->is_past_limit |= !schedulers_take(&pools->schedulers, &pools->observer, entry);
    return pools->view->output->error;
}

static int read_marks(struct pools *pools)
{
    CLEANUP(buffer_free) struct buffer wrong = {0};
    const struct view *view = pools->view;
    struct scan scan = {view->options->filter.request, view->options->progress,
                        .in_time_order = true};
    int error;

    if (pools->has_read)
        return 0;
    pools->has_read = true;
    error = scan.request.at ? scan_entries(view->trace, &scan, take_mark, pools)
                            : scan_later(view->trace, (struct later_rows){.name = TEXT(POOL_EVENT)},
                                         take_mark, pools);
    schedulers_flush(&pools->schedulers);
    if (observer_describe_wrong(&pools->observer, &wrong))
        view_warn(view, "%s", buffer_string(&wrong));
    if (pools->is_past_limit)
        view_warn(view, "a scheduler has more than 64 pools; the later ones are left out");
    if (pools->has_negative)
        view_warn(view, "a pool's available and evictable sizes exceed its capacity, so its usage "
                        "is negative");
    if (!error && !pools->schedulers.list.count && !wrong.count)
        view_warn(view, "there are no pools here; record them with hoptrace.pool() or "
                        "PoolStats.record()");
    return error;
}

static bool any_has(const struct pools *pools, enum trait trait)
{
    for (size_t i = 0; i < pools->schedulers.list.count; i++) {
        if (pools->schedulers.list.at[i].traits[trait])
            return true;
    }
    return false;
}

/* The overview leaves out the columns that would tell nobody apart. */
static struct row *begin_row(struct pools *pools, const struct scheduler *scheduler)
{
    const struct trace *trace = pools->view->trace;
    const struct process *process = &trace->processes.at[scheduler->process];
    const struct recording *recording = trace_recording(trace, process);
    bool is_brief = tables_show_all(pools->view);
    struct row *row = &pools->row;

    row->count = 0;
    if (!is_brief || trace->recordings.count > 2) {
        row_add(row, "run_id", cell_text(recording->run_name));
        row_add(row, "host", cell_text(recording->host));
    }
    row_add(row, "pid", cell_integer(process->pid));
    row_add(row, "stage", cell_text(text_of(scheduler->traits[TRAIT_STAGE])));
    for (size_t i = 0; i < COUNT_OF(rank_columns); i++) {
        if (!is_brief || any_has(pools, rank_columns[i].trait))
            row_add(row, rank_columns[i].name,
                    cell_word(text_of(scheduler->traits[rank_columns[i].trait])));
    }
    return row;
}

static void add_figure(struct pools *pools, const char *name, double value)
{
    row_add(&pools->row, name, cell_figure(pools->view, value));
}

static void add_pool(struct pools *pools, const struct scheduler *scheduler,
                     const struct pool *pool)
{
    struct pool_figures figures = pool_figures_of(scheduler, pool);

    row_add(&pools->row, "pool", cell_text(text_of(pool->name)));
    add_figure(pools, "capacity", figures.capacity);
    add_figure(pools, "used", figures.used);
    add_figure(pools, "usage", figures.usage);
    add_figure(pools, "available", figures.available);
    add_figure(pools, "evictable", figures.evictable);
    add_figure(pools, "held", figures.held);
}

static void add_scheduler(struct pools *pools, const struct scheduler *scheduler)
{
    struct scheduler_figures figures = scheduler_figures_of(scheduler);

    add_figure(pools, "kv_used", figures.used);
    add_figure(pools, "kv_usage", figures.token_usage);
    add_figure(pools, "max_usage", figures.max_usage);
}

static struct cell chart(struct pools *pools, const struct peak *peak)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    const char *const *levels = pools->view->output->has_unicode ? blocks : plain;
    struct buffer *out = &pools->row.scratch[0];

    out->count = 0;
    for (size_t i = 0; i < SLICES; i++)
        buffer_add(out, isnan(peak->slices[i])
                            ? TEXT(" ")
                            : text_of(levels[(size_t)fmin(fmax(peak->slices[i] * 8, 0), 7)]));
    return cell_text(buffer_text(out));
}

static void fill_pool(struct pools *pools, const struct scheduler *scheduler,
                      const struct pool *pool, const struct peak *peak)
{
    struct row *row = begin_row(pools, scheduler);

    add_pool(pools, scheduler, pool);
    add_figure(pools, "peak_used", peak->used);
    add_figure(pools, "peak_usage", peak->usage);
    if (tables_show_all(pools->view)) {
        row_add(row, "over_time", chart(pools, peak));
        return;
    }
    row_add(row, "peak_ns", cell_time(peak->time_ns));
    row_add(row, "snapshots", cell_integer(peak->snapshots));
}

static void fill_scheduler(struct pools *pools, const struct scheduler *scheduler,
                           const struct history *history)
{
    struct row *row = begin_row(pools, scheduler);

    add_scheduler(pools, scheduler);
    add_figure(pools, "peak_kv_used", history->tokens.used);
    add_figure(pools, "peak_kv_usage", history->tokens.usage);
    add_figure(pools, "peak_max_usage", history->most.usage);
    row_add(row, "peak_ns", cell_time(history->most.time_ns));
    add_figure(pools, "streaming_sessions", scheduler->sessions);
    add_figure(pools, "session_requests", scheduler->session_requests);
}

static void begin_sheet(struct pools *pools, const struct sheet_style *style)
{
    sheet_begin(&pools->sheet, pools->view->output, style, pools->row.names, pools->row.count);
}

static int compare_places(const void *first, const void *second, void *context)
{
    const struct pools *pools = context;
    const struct scheduler *a = &pools->schedulers.list.at[*(const size_t *)first];
    const struct scheduler *b = &pools->schedulers.list.at[*(const size_t *)second];
    const struct process *processes = pools->view->trace->processes.at;
    int order = COMPARE(processes[a->process].recording, processes[b->process].recording);

    order = order ? order : compare_words(a->traits[TRAIT_STAGE], b->traits[TRAIT_STAGE]);
    for (size_t i = 0; !order && i < COUNT_OF(rank_columns); i++)
        order = compare_words(a->traits[rank_columns[i].trait], b->traits[rank_columns[i].trait]);
    return order ? order : COMPARE(a->process, b->process);
}

static int render_peaks(struct pools *pools, const struct sheet_style *style, bool by_pool)
{
    static const struct history none;
    ARRAY(size_t) places = {0};
    int error = read_marks(pools);

    if (error)
        return error;
    if (by_pool)
        fill_pool(pools, &no_scheduler, &no_pool, &none.most);
    else
        fill_scheduler(pools, &no_scheduler, &none);
    begin_sheet(pools, style);
    for (size_t i = 0; i < pools->histories.count; i++)
        *array_push(&places) = i;
    if (places.count)
        qsort_r(places.at, places.count, sizeof(*places.at), compare_places, pools);
    for (size_t i = 0; i < places.count; i++) {
        const struct scheduler *scheduler = &pools->schedulers.list.at[places.at[i]];
        const struct history *history = &pools->histories.at[places.at[i]];

        for (size_t pool = 0; pool < (by_pool ? history->pools.count : 1); pool++) {
            if (by_pool)
                fill_pool(pools, scheduler, &scheduler->pools.at[pool], &history->pools.at[pool]);
            else
                fill_scheduler(pools, scheduler, history);
            sheet_add(&pools->sheet, pools->row.cells);
        }
    }
    array_free(&places);
    return sheet_end(&pools->sheet);
}

static int render_pools(void *gathered, const struct sheet_style *style)
{
    return render_peaks(gathered, style, true);
}

static int render_schedulers(void *gathered, const struct sheet_style *style)
{
    return render_peaks(gathered, style, false);
}

static void fill_moment(struct pools *pools, const struct scheduler *scheduler,
                        const struct pool *pool)
{
    row_add(begin_row(pools, scheduler), "timestamp_ns", cell_time(scheduler->time_ns));
    add_pool(pools, scheduler, pool);
    add_scheduler(pools, scheduler);
}

static void list_pools(struct pools *pools, const struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->pools.count; i++) {
        fill_moment(pools, scheduler, &scheduler->pools.at[i]);
        if (scheduler->pools.at[i].is_fresh)
            sheet_add(&pools->sheet, pools->row.cells);
    }
}

static void fill_line(struct pools *pools, const struct scheduler *scheduler)
{
    struct row *row = begin_row(pools, scheduler);

    row->scratch[0].count = 0;
    pool_line_add(&row->scratch[0], scheduler, tables_show(pools->view, "decode"));
    row_add(row, "timestamp_ns", cell_time(scheduler->time_ns));
    row_add(row, "line", cell_text(buffer_text(&row->scratch[0])));
}

/* A table would cut the lines, so a terminal gets them as a log. */
static void list_line(struct pools *pools, const struct scheduler *scheduler)
{
    struct output *output = pools->view->output;
    const struct row *row = &pools->row;

    fill_line(pools, scheduler);
    if (output->format != FORMAT_TABLE) {
        sheet_add(&pools->sheet, row->cells);
        return;
    }
    if (pools->sheet.style.limit && pools->sheet.rows++ >= pools->sheet.style.limit)
        return;
    cell_add_for_table(&output->pending, cell_time(scheduler->time_ns), SIZE_MAX);
    for (size_t i = 2; i + 2 < row->count; i++) {
        if (row->cells[i].type == CELL_NULL)
            continue;
        buffer_printf(&output->pending, " %s=", row->names[i]);
        cell_add_for_table(&output->pending, row->cells[i], SIZE_MAX - 3);
    }
    buffer_printf(&output->pending, "  %s\n", buffer_string(&pools->row.scratch[0]));
    output_pass(output);
}

static int render_snapshots(void *gathered, const struct sheet_style *style)
{
    struct pools *pools = gathered;
    int error;

    pools->list = tables_show(pools->view, "series") ? list_pools : list_line;
    if (pools->list == list_line && pools->view->output->format == FORMAT_TABLE) {
        pools->sheet.style = *style;
        return read_marks(pools);
    }
    if (pools->list == list_line)
        fill_line(pools, &no_scheduler);
    else
        fill_moment(pools, &no_scheduler, &no_pool);
    begin_sheet(pools, style);
    error = read_marks(pools);
    return sheet_end(&pools->sheet) ? pools->view->output->error : error;
}

int view_pools(struct view *view)
{
    static const struct table tables[] = {
        {"pools", "Pools", NULL, render_pools},
        {"schedulers", "Schedulers", NULL, render_schedulers},
        {"series", NULL, NULL, render_snapshots},
        {"prefill", NULL, NULL, render_snapshots},
        {"decode", NULL, NULL, render_snapshots},
    };
    struct pools pools = {.view = view, .observer.trace = view->trace};
    int error = tables_check(view, tables, COUNT_OF(tables));

    pools.schedulers = (struct schedulers){.on_snapshot = take_snapshot, .context = &pools};
    view_extent(view, &pools.start_ns, &pools.end_ns);
    if (!error)
        error = tables_render(view, tables, COUNT_OF(tables), &pools);
    for (size_t i = 0; i < pools.histories.count; i++)
        array_free(&pools.histories.at[i].pools);
    array_free(&pools.histories);
    schedulers_free(&pools.schedulers);
    observer_free(&pools.observer);
    row_free(&pools.row);
    return error;
}
