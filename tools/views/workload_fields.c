/* One request's workload, with a row for each field and a column for each stage. */
#include "tools/views/workload.h"

/* One of the values that go into a cell. */
struct grid_value {
    uint32_t metric, dst, detail; /* its row */
    uint32_t column;
    double value, weight;
};

struct grid_column {
    uint32_t stage, replica;
    uint32_t episode;
    uint32_t number; /* as the values know it */
    int64_t start_ns;
};

struct grid {
    struct workload_view *workload;
    ARRAY(struct grid_value) values;
    ARRAY(struct grid_column) columns;
    struct dictionary column_numbers;
    uint32_t episodes;
    struct dictionary names; /* of all columns, in their order */
    ARRAY(struct cell) cells;
};

static const char *const fixed_columns[] = {"field", "dst", "detail"};

static int take_episode(const struct episode *episode, void *context)
{
    struct grid *grid = context;
    const struct observation_list *list = &grid->workload->observer.list;

    (void)episode;
    grid->episodes++;
    for (const struct observation *at = list->at; at < list->at + list->count; at++) {
        const uint32_t *traits = at->facet.traits;
        uint32_t number = dictionary_add(
            &grid->column_numbers, (uint64_t)traits[TRAIT_STAGE] << 32 | traits[TRAIT_REPLICA],
            (struct text){(const char *)&grid->episodes, sizeof(grid->episodes)});
        int64_t time_ns = traits[TRAIT_STAGE] ? at->time_ns : INT64_MIN;

        if (number > grid->columns.count)
            *array_push(&grid->columns) = (struct grid_column){
                traits[TRAIT_STAGE], traits[TRAIT_REPLICA], grid->episodes, number, time_ns};
        if (time_ns < grid->columns.at[number - 1].start_ns)
            grid->columns.at[number - 1].start_ns = time_ns;
        *array_push(&grid->values) = (struct grid_value){
            at->facet.metric,
            traits[TRAIT_TO_STAGE],
            at->facet.metric == METRIC_GENERATION_TIME ? 0 : traits[TRAIT_DETAIL],
            number,
            at->value,
            weight_of(at)};
    }
    return 0;
}

static int compare_columns(const void *first, const void *second)
{
    const struct grid_column *a = first;
    const struct grid_column *b = second;

    if (a->episode != b->episode)
        return COMPARE(a->episode, b->episode);
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(a->number, b->number);
}

static int compare_rows(const struct grid_value *a, const struct grid_value *b)
{
    if (a->metric != b->metric)
        return COMPARE(a->metric, b->metric);
    return a->dst != b->dst ? COMPARE(a->dst, b->dst) : COMPARE(a->detail, b->detail);
}

static int compare_values(const void *first, const void *second)
{
    const struct grid_value *a = first;
    const struct grid_value *b = second;
    int order = compare_rows(a, b);

    return order ? order : COMPARE(a->column, b->column);
}

/* "talker", "talker[1]" for a replica, and "talker_2" where a name comes again. */
static void name_column(struct grid *grid, const struct grid_column *column)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    const struct observer *observer = &grid->workload->observer;
    size_t stem_bytes;
    uint32_t first;

    buffer_add(&name, column->stage ? observer_text(observer, column->stage) : TEXT("request"));
    if (column->replica)
        buffer_printf(&name, "[%s]", observer_text(observer, column->replica).at);
    stem_bytes = name.count;
    first = dictionary_find(&grid->names, 0, buffer_text(&name));
    while (dictionary_find(&grid->names, 0, buffer_text(&name))) {
        name.count = stem_bytes;
        buffer_printf(&name, "_%lld", (long long)++*dictionary_value(&grid->names, first) + 1);
    }
    dictionary_add(&grid->names, 0, buffer_text(&name));
}

/* Sorts and names the columns, and has each value name its column by its place. */
static void lay_out(struct grid *grid)
{
    array_sort(&grid->columns, compare_columns);
    for (size_t i = 0; i < COUNT_OF(fixed_columns); i++)
        dictionary_add(&grid->names, 0, text_of(fixed_columns[i]));
    for (size_t i = 0; i < grid->columns.count; i++) {
        *dictionary_value(&grid->column_numbers, grid->columns.at[i].number) =
            (int64_t)grid->names.entries.count;
        name_column(grid, &grid->columns.at[i]);
    }
    for (struct grid_value *at = grid->values.at; at < grid->values.at + grid->values.count; at++)
        at->column = (uint32_t)*dictionary_value(&grid->column_numbers, at->column);
    array_sort(&grid->values, compare_values);
    array_extend(&grid->cells, grid->names.entries.count);
}

enum fold {
    FOLD_SUM,
    FOLD_MEAN,
    FOLD_MOST,
};

static void add_row(struct grid *grid, struct sheet *sheet, const struct grid_value *at,
                    const struct grid_value *end, const char *field, enum fold fold)
{
    struct cell *cells = grid->cells.at;

    memset(cells, 0, grid->cells.count * sizeof(*cells));
    cells[0] = cell_text(text_of(field));
    cells[1] = workload_text(grid->workload, at->dst);
    cells[2] = workload_text(grid->workload, at->detail);
    while (at < end) {
        uint32_t column = at->column;
        double sum = 0, weight = 0, most = NAN;

        for (; at < end && at->column == column; at++) {
            sum += at->value * at->weight;
            weight += at->weight;
            most = fmax(most, at->value);
        }
        cells[column] = cell_figure(grid->workload->view, fold == FOLD_SUM    ? sum
                                                          : fold == FOLD_MEAN ? sum / weight
                                                                              : most);
    }
    sheet_add(sheet, cells);
}

static int render_grid(struct grid *grid, const struct sheet_style *style)
{
    const struct grid_value *last = grid->values.at + grid->values.count;
    ARRAY(const char *) names = {0};
    struct sheet_style whole = *style;
    struct sheet sheet;
    int error;

    for (uint32_t i = 1; i <= grid->names.entries.count; i++)
        *array_push(&names) = dictionary_text(&grid->names, i).at;
    whole.is_verbatim = true;
    sheet_begin(&sheet, grid->workload->view->output, &whole, names.at, names.count);
    for (const struct grid_value *at = grid->values.at, *end = at; at < last; at = end) {
        const struct metric_row *metric = &metric_rows[at->metric];

        while (end < last && !compare_rows(at, end))
            end++;
        if (at->metric == METRIC_CHUNK_GAP) {
            add_row(grid, &sheet, at, end, "avg_chunk_gap_ms", FOLD_MEAN);
            add_row(grid, &sheet, at, end, "max_chunk_gap_ms", FOLD_MOST);
        } else {
            add_row(grid, &sheet, at, end, metric->field,
                    metric->is_additive ? FOLD_SUM : FOLD_MEAN);
        }
    }
    error = sheet_end(&sheet);
    array_free(&names);
    return error;
}

int workload_render_fields(void *gathered, const struct sheet_style *style)
{
    struct grid grid = {.workload = gathered};
    int error = workload_gather(gathered, take_episode, &grid);

    lay_out(&grid);
    if (!error)
        error = render_grid(&grid, style);
    array_free(&grid.values);
    array_free(&grid.columns);
    array_free(&grid.cells);
    dictionary_free(&grid.column_numbers);
    dictionary_free(&grid.names);
    return error;
}
