/* Chooses rows, shares the screen's height among the panels, and spells their cells. */
#include "tools/top/panels.h"

#include <math.h>

#include "proto/clock.h"

static const struct grid_column worker_columns[GRID_COLUMNS] = {
    {false, 16, 0}, {false, 12, 2}, {true, 0, 0}, {true, 0, 5}, {false, 0, 0}, {true, 7, 0},
    {false, 26, 0}, {false, 14, 3}, {true, 4, 6}, {true, 6, 4}, {true, 0, 1},
};

static const struct grid_column series_columns[GRID_COLUMNS] = {
    {false, 16, 0}, {false, 26, 0}, {false, 12, 0}, {true, 6, 2},  {false, 0, 6},
    {true, 7, 0},   {true, 7, 1},   {true, 7, 3},   {false, 0, 5}, {true, 6, 4},
};

#define LATENCY_HEADINGS "per s", "", "p50", "p95", "max", "", "busy"

/* A series' third column is named by --by. */
static const char *const headings[PANELS][GRID_COLUMNS] = {
    {"WORKERS", "host", "pid", "tid", "state", "for", "where", "request", "open", "rec/s",
     "dropped"},
    {"REQUESTS", "", "", LATENCY_HEADINGS},
    {"STAGES", "interval", NULL, LATENCY_HEADINGS},
    {"HOPS", "", NULL, LATENCY_HEADINGS},
    {"SPANS", "name", NULL, LATENCY_HEADINGS},
    {"GAUGES", "name", "", "per s", "", "now", "min", "max", "", "age"},
};

struct unit {
    double size;
    const char *name;
};

static struct figure in_units(double value, const struct unit *unit)
{
    struct figure figure = {""};
    double size;

    while (unit[1].name && fabs(value) >= 0.9995 * unit[1].size)
        unit++;
    value /= unit->size;
    size = unit->size == 1 && value == round(value) ? 100 : fabs(value);
    snprintf(figure.text, sizeof(figure.text), "%.*f%s", size < 9.995 ? 2 : size < 99.95, value,
             unit->name);
    return figure;
}

struct figure figure_of_duration(double ns)
{
    static const struct unit units[] = {
        {1, " ns"}, {1e3, " us"}, {1e6, " ms"}, {1e9, " s"}, {0, NULL}};
    static const struct unit long_units[] = {
        {60e9, " m"}, {3600e9, " h"}, {86400e9, " d"}, {0, NULL}};

    return isnan(ns) ? (struct figure){""}
                     : in_units(round(ns), fabs(ns) < 120e9 ? units : long_units);
}

static struct figure figure_of_number(double number)
{
    static const struct unit units[] = {{1, ""},    {1e3, "k"},  {1e6, "M"},
                                        {1e9, "G"}, {1e12, "T"}, {0, NULL}};
    struct figure figure = {""};

    if (fabs(number) >= 1e15 || fabs(number) < 1)
        snprintf(figure.text, sizeof(figure.text), "%.3g", number);
    else if (!isnan(number))
        figure = in_units(number, units);
    return figure;
}

struct drawing {
    const struct monitor *monitor;
    const struct outlook *outlook;
    bool has_unicode;
    ARRAY(uint32_t) rows[PANELS]; /* places among the workers, or numbers of series */
    size_t shown[PANELS];
    struct grid workers, series;
};

#define ADD_FIGURE(grid, style, figure) grid_add(grid, style, text_of((figure).text))

static double or_nan(int64_t value)
{
    return value == HT_NO_VALUE ? NAN : (double)value;
}

static void add_id(struct grid *grid, enum style style, int64_t id)
{
    struct figure figure = {""};

    if (id > 0)
        snprintf(figure.text, sizeof(figure.text), "%lld", (long long)id);
    ADD_FIGURE(grid, style, figure);
}

static void add_worker(struct drawing *drawing, const struct worker *worker)
{
    static const enum style styles[] = {STYLE_ALARM, STYLE_ALARM, STYLE_GOOD, STYLE_FAINT,
                                        STYLE_FAINT};
    const struct buffer *texts = &drawing->monitor->workers.texts;
    struct grid *grid = &drawing->workers;
    enum style style = worker->is_news ? STYLE_ALARM : STYLE_PLAIN;
    enum style doing = worker->state >= WORKER_IDLE && !worker->open ? STYLE_FAINT : style;

    grid_add(grid, style, buffer_slice(texts, worker->stage));
    grid_add(grid, style, buffer_slice(texts, worker->host));
    add_id(grid, style, worker->pid);
    add_id(grid, style, worker->tid == worker->pid ? 0 : worker->tid);
    grid_add(grid, styles[worker->state], text_of(worker->state_name));
    ADD_FIGURE(grid, doing, figure_of_duration(or_nan(worker->age_ns)));
    grid_add(grid, doing, buffer_slice(texts, worker->where));
    grid_add(grid, doing, buffer_slice(texts, worker->request));
    ADD_FIGURE(grid, style, figure_of_number((double)worker->open));
    ADD_FIGURE(grid, style, figure_of_number(or_nan(worker->rate)));
    grid_add(grid, worker->dropped ? STYLE_WARNING : STYLE_FAINT,
             text_of(worker->dropped == HT_NO_VALUE
                         ? "?"
                         : figure_of_number((double)worker->dropped).text));
}

/* A bar for each slot of the window, from zero or the least to the greatest. */
static void add_trend(struct drawing *drawing, const double *values)
{
    static const char *const bars[][8] = {{"_", ".", ":", "-", "=", "+", "*", "#"},
                                          {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
    CLEANUP(buffer_free) struct buffer trend = {0};
    bool has_bars = false;
    double least = 0, most = 0;

    for (size_t i = 0; i < WINDOW_SLOTS; i++) {
        least = isfinite(values[i]) ? fmin(least, values[i]) : least;
        most = isfinite(values[i]) ? fmax(most, values[i]) : most;
    }
    for (size_t i = 0; i < WINDOW_SLOTS; i++) {
        double share = most > least ? (values[i] / 2 - least / 2) / (most / 2 - least / 2) : 0;

        has_bars |= isfinite(values[i]);
        buffer_add(&trend, isfinite(values[i])
                               ? text_of(bars[drawing->has_unicode][(size_t)fmax(0, 6.49 * share)])
                               : TEXT(" "));
    }
    grid_add(&drawing->series, STYLE_TREND, has_bars ? buffer_text(&trend) : NO_TEXT);
}

static void add_percentile(struct grid *grid, enum style style, const struct series *series,
                           double ns)
{
    bool is_estimate = (int64_t)series->samples.count < series->figures.count;
    char text[sizeof(struct figure) + 1];

    snprintf(text, sizeof(text), "%s%s", is_estimate && !isnan(ns) ? "~" : "",
             figure_of_duration(ns).text);
    grid_add(grid, style, text_of(text));
}

static void add_series(struct drawing *drawing, uint32_t number)
{
    const struct series_set *set = &drawing->monitor->series;
    const struct series *series = &set->list.at[number];
    const struct figures *figures = &series->figures;
    struct series_name name = series_name_of(set, number);
    enum style style = figures->count ? STYLE_PLAIN : STYLE_FAINT;
    struct grid *grid = &drawing->series;
    struct figure last = {""};

    grid_add(grid, style, name.stage);
    grid_add(grid, style, name.name);
    grid_add(grid, style, name.group);
    ADD_FIGURE(grid, style, figure_of_number(figures->rate));
    add_trend(drawing, figures->counts);
    if (name.panel == PANEL_GAUGES) {
        ADD_FIGURE(grid, STYLE_BOLD,
                   isnan(series->last) ? (struct figure){"nan"} : figure_of_number(series->last));
        ADD_FIGURE(grid, style, figure_of_number(figures->least));
        ADD_FIGURE(grid, style, figure_of_number(figures->most));
        last = figure_of_duration(fmax(0, (double)(set->now_ns - series->last_ns)));
    } else {
        add_percentile(grid, style, series, figures->p50);
        add_percentile(grid, STYLE_BOLD, series, figures->p95);
        ADD_FIGURE(grid, style, figure_of_duration(figures->most));
        if (figures->count && fabs(figures->busy) < 1e9)
            snprintf(last.text, sizeof(last.text), "%.0f%%", fmax(0, 100 * figures->busy));
    }
    add_trend(drawing, figures->means);
    ADD_FIGURE(grid, style, last);
}

static bool matches(const struct outlook *outlook, const struct text *texts, size_t count)
{
    for (size_t i = 0; outlook->filter.count && i < count; i++) {
        if (texts[i].at &&
            memmem(texts[i].at, texts[i].bytes, outlook->filter.at, outlook->filter.count))
            return true;
    }
    return !outlook->filter.count;
}

static bool is_in_stage(const struct drawing *drawing, struct text stage)
{
    struct text wanted = drawing->monitor->options.filter.stage;

    return !wanted.at || text_equals(wanted, stage);
}

/* Hops were chosen by both their ends as they were read, and requests have no stage. */
static bool has_row(const struct drawing *drawing, const struct series *series,
                    struct series_name name)
{
    return (name.panel == PANEL_GAUGES ? series->has_value : series->was_active) &&
           (name.panel == PANEL_HOPS || name.panel == PANEL_REQUESTS ||
            is_in_stage(drawing, name.stage)) &&
           matches(drawing->outlook, (struct text[]){name.stage, name.name, name.group}, 3);
}

static double weight_of(const struct drawing *drawing, uint32_t number)
{
    const struct figures *figures = &drawing->monitor->series.list.at[number].figures;
    const double weights[SORTINGS] = {0, figures->p95, figures->rate, figures->busy};

    return fmax(weights[drawing->outlook->sorting], -INFINITY);
}

static int compare_series(const void *first, const void *second, void *context)
{
    const struct drawing *drawing = context;
    const struct dictionary *names = &drawing->monitor->series.names;
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int order = COMPARE(weight_of(drawing, b), weight_of(drawing, a));

    return order ? order : text_compare(dictionary_text(names, a), dictionary_text(names, b));
}

static void choose_rows(struct drawing *drawing)
{
    const struct workers *workers = &drawing->monitor->workers;
    const struct series_set *set = &drawing->monitor->series;

    for (uint32_t i = 0; i < workers->list.count; i++) {
        const struct worker *worker = &workers->list.at[i];
        const struct text texts[] = {buffer_slice(&workers->texts, worker->stage),
                                     buffer_slice(&workers->texts, worker->host),
                                     buffer_slice(&workers->texts, worker->where),
                                     buffer_slice(&workers->texts, worker->request)};

        if (is_in_stage(drawing, texts[0]) && matches(drawing->outlook, texts, COUNT_OF(texts)))
            *array_push(&drawing->rows[PANEL_WORKERS]) = i;
    }
    for (uint32_t i = 1; i < set->list.count; i++) {
        struct series_name name = series_name_of(set, i);

        if (has_row(drawing, &set->list.at[i], name))
            *array_push(&drawing->rows[name.panel]) = i;
    }
    for (size_t i = PANEL_WORKERS + 1; i < PANELS; i++) {
        if (drawing->rows[i].count)
            qsort_r(drawing->rows[i].at, drawing->rows[i].count, sizeof(uint32_t), compare_series,
                    drawing);
    }
}

/* Each panel in turn gets one more row, and with its first a heading. Returns the lines left. */
static size_t share_height(struct drawing *drawing, size_t lines)
{
    for (bool is_growing = true; is_growing;) {
        is_growing = false;
        for (size_t i = 0; i < PANELS; i++) {
            size_t cost = drawing->shown[i] ? 1 : 2;

            if ((drawing->outlook->panel != PANELS && drawing->outlook->panel != i) ||
                drawing->shown[i] == drawing->rows[i].count || cost > lines)
                continue;
            drawing->shown[i]++;
            lines -= cost;
            is_growing = true;
        }
    }
    return lines;
}

static void add_panel(struct drawing *drawing, enum panel panel, size_t first, bool has_keys)
{
    struct grid *grid = panel == PANEL_WORKERS ? &drawing->workers : &drawing->series;
    size_t hidden = drawing->rows[panel].count - drawing->shown[panel] - first;
    CLEANUP(buffer_free) struct buffer title = {0};

    if (has_keys)
        buffer_printf(&title, "[%d] ", panel + 1);
    buffer_add(&title, text_of(headings[panel][0]));
    if (hidden)
        buffer_printf(&title, " +%zu", hidden);
    grid_begin_row(grid, true);
    grid_add(grid, STYLE_HEADING, buffer_text(&title));
    for (size_t i = 1; i < GRID_COLUMNS; i++)
        grid_add(grid, STYLE_HEADING,
                 text_of(i == 2 && !headings[panel][i] ? drawing->monitor->options.by
                                                       : headings[panel][i]));
    for (size_t i = first; i < first + drawing->shown[panel]; i++) {
        grid_begin_row(grid, false);
        if (panel == PANEL_WORKERS)
            add_worker(drawing, &drawing->monitor->workers.list.at[drawing->rows[panel].at[i]]);
        else
            add_series(drawing, drawing->rows[panel].at[i]);
    }
}

static void draw_grid(struct grid *grid, struct frame *frame, bool is_airy)
{
    grid_fit(grid, frame->width);
    for (size_t i = 0; i < grid->rows.count; i++) {
        if (is_airy && grid->rows.at[i].is_heading)
            frame_end_line(frame);
        grid_draw_row(grid, i, frame);
    }
    grid_free(grid);
}

void panels_draw(const struct monitor *monitor, struct outlook *outlook, struct frame *frame,
                 size_t end_line)
{
    struct drawing drawing = {monitor, outlook, frame->has_unicode,
                              .workers.columns = worker_columns, .series.columns = series_columns};
    size_t spare_lines, hidden = 0, panels = 0;

    choose_rows(&drawing);
    spare_lines = share_height(&drawing, end_line > frame->lines ? end_line - frame->lines : 0);
    if (outlook->panel != PANELS)
        hidden = drawing.rows[outlook->panel].count - drawing.shown[outlook->panel];
    outlook->scroll = outlook->scroll < hidden ? outlook->scroll : hidden;
    for (enum panel panel = 0; panel < PANELS; panel++) {
        if (drawing.shown[panel])
            add_panel(&drawing, panel, outlook->scroll, frame->height != SIZE_MAX);
        panels += drawing.shown[panel] > 0;
        array_free(&drawing.rows[panel]);
    }
    draw_grid(&drawing.workers, frame, spare_lines >= panels);
    draw_grid(&drawing.series, frame, spare_lines >= panels);
    if (panels || spare_lines < 2)
        return;
    frame_end_line(frame);
    if (outlook->filter.count)
        frame_printf(frame, STYLE_FAINT, "Nothing here matches '%s'.",
                     buffer_string(&outlook->filter));
    else if (outlook->panel != PANELS)
        frame_printf(frame, STYLE_FAINT, "%s: none so far.", headings[outlook->panel][0]);
    else if (monitor->totals.processes)
        frame_add(frame, STYLE_FAINT, TEXT("The window has no spans, intervals, hops or gauges."));
    else
        frame_add(frame, STYLE_FAINT, TEXT("No worker has recorded anything yet."));
    frame_end_line(frame);
}
