/* Lays a comparison out as rows, under a summary for a terminal. */
#include "tools/diff/comparison.h"
#include "tools/views/breakdown.h"
#include "tools/views/tables.h"

enum {
    FULL_TABLE_WIDTH = 190
};

static const char *const kind_names[] = {
    [MEASURE_REQUEST] = "request",
    [MEASURE_INTERVAL] = "interval",
    [MEASURE_HOP] = "hop",
    [MEASURE_SPAN] = "span",
};

static const char *const verdict_names[] = {
    [VERDICT_SLOWER] = "slower",       [VERDICT_TAIL_SLOWER] = "tail slower",
    [VERDICT_FASTER] = "faster",       [VERDICT_TAIL_FASTER] = "tail faster",
    [VERDICT_ONLY_IN_B] = "only in B", [VERDICT_ONLY_IN_A] = "only in A",
    [VERDICT_MINOR] = "minor",         [VERDICT_NOISE] = "noise",
    [VERDICT_TOO_FEW] = "too few",     [VERDICT_UNCLEAR] = "unclear",
};

static const char *const level_columns[LEVELS][4] = {
    {"p50_a_ms", "p50_b_ms", "p50_change_pct", "p50_noise_pct"},
    {"p95_a_ms", "p95_b_ms", "p95_change_pct", "p95_noise_pct"},
};

static double percent_of(const struct measure *measure, enum level level, double ns)
{
    return 100 * ns / fabs(measure->sides[SIDE_A].at[level].value);
}

static void add_name(const struct comparison *comparison, const struct measure *measure,
                     struct buffer *out)
{
    const struct buffer *names = &comparison->names;

    if (measure->kind != MEASURE_REQUEST)
        buffer_printf(out, "%s ", kind_names[measure->kind]);
    buffer_add(out, buffer_slice(names, measure->name));
    if (measure->kind != MEASURE_REQUEST) {
        buffer_add(out, measure->kind == MEASURE_HOP ? TEXT(" from ") : TEXT(" in "));
        buffer_add(out, buffer_slice(names, measure->stage));
    }
    if (measure->device.bytes) {
        buffer_add(out, TEXT(" on "));
        buffer_add(out, buffer_slice(names, measure->device));
    }
    if (measure->group)
        buffer_printf(out, " (%s %s)", measure->view->options->by,
                      dictionary_text(&measure->view->group_values, measure->group).at);
}

void comparison_describe(const struct comparison *comparison, const struct measure *measure,
                         enum level level, struct buffer *out)
{
    const struct change *change = &measure->changes[level];
    double percent = percent_of(measure, level, change->ns);

    add_name(comparison, measure, out);
    buffer_printf(out, ": %s went from %.3f to %.3f ms", levels[level].name,
                  measure->sides[SIDE_A].at[level].value / 1e6,
                  measure->sides[SIDE_B].at[level].value / 1e6);
    if (isfinite(percent))
        buffer_printf(out, ", %+.1f%%", percent);
    if (isnan(change->noise_ns))
        buffer_printf(out, ", but noise can be judged only from %zu samples a side",
                      noise_least_samples(levels[level].fraction));
    else if (isinf(change->noise_ns))
        buffer_add(out, TEXT(", but by clocks that are not aligned; --no-align trusts them"));
    else if (isfinite(percent))
        buffer_printf(out, " with noise of %.1f%%", percent_of(measure, level, change->noise_ns));
}

static void add_line(struct output *output, struct buffer *line)
{
    terminal_add_text(&output->pending, buffer_text(line), SIZE_MAX);
    buffer_add_byte(&output->pending, '\n');
    line->count = 0;
}

static void summarize(const struct comparison *comparison, struct output *output)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    const struct measure *first = comparison->measures.at;
    int64_t counts[COUNT_OF(verdict_names)] = {0};

    for (enum side side = 0; side < SIDES; side++) {
        buffer_printf(&line, "%c is ", 'A' + side);
        buffer_add(&line, comparison->labels[side]);
        add_line(output, &line);
    }
    if (first->kind == MEASURE_REQUEST && !isnan(first->changes[LEVEL_MEDIAN].ns)) {
        comparison_describe(comparison, first,
                            first->verdict == VERDICT_TAIL_SLOWER ? LEVEL_TAIL : LEVEL_MEDIAN,
                            &line);
        add_line(output, &line);
    }
    for (size_t i = 0; i < comparison->measures.count; i++)
        counts[comparison->measures.at[i].verdict]++;
    for (enum verdict verdict = 0; verdict < COUNT_OF(counts); verdict++) {
        if (counts[verdict])
            buffer_printf(&line, "%s%s %s",
                          line.count ? ", " : "rows: ", grouped(counts[verdict]).text,
                          verdict_names[verdict]);
    }
    add_line(output, &line);
    add_line(output, &line);
}

static void fill_row(struct row *row, const struct comparison *comparison,
                     const struct measure *measure)
{
    const struct figures *a = &measure->sides[SIDE_A];
    const struct figures *b = &measure->sides[SIDE_B];

    row->count = 0;
    row_add(row, "verdict", cell_text(text_of(verdict_names[measure->verdict])));
    row_add(row, "kind", cell_text(text_of(kind_names[measure->kind])));
    row_add(row, "stage", cell_text(buffer_slice(&comparison->names, measure->stage)));
    row_add(row, "name", cell_text(buffer_slice(&comparison->names, measure->name)));
    row_add(row, "device", cell_text(buffer_slice(&comparison->names, measure->device)));
    row_add_group(row, measure->view, measure->group);
    for (enum level level = 0; level < LEVELS; level++) {
        const struct change *change = &measure->changes[level];
        const char *const *names = level_columns[level];

        row_add(row, names[0], cell_duration(a->at[level].value));
        row_add(row, names[1], cell_duration(b->at[level].value));
        row_add(row, names[2], cell_rounded(percent_of(measure, level, change->ns), 1));
        row_add(row, names[3], cell_rounded(percent_of(measure, level, change->noise_ns), 1));
    }
    row_add(row, "count_a", cell_count(a->samples.count));
    row_add(row, "count_b", cell_count(b->samples.count));
    if (measure->view->output->format == FORMAT_TABLE)
        return;
    row_add(row, "avg_a_ms",
            cell_duration(a->samples.count ? a->total_ns / (double)a->samples.count : NAN));
    row_add(row, "avg_b_ms",
            cell_duration(b->samples.count ? b->total_ns / (double)b->samples.count : NAN));
    row_add(row, "unmatched_a", cell_count(a->unmatched));
    row_add(row, "unmatched_b", cell_count(b->unmatched));
    row_add(row, "over_limit",
            cell_boolean(measure->changes[LEVEL_MEDIAN].is_over_limit ||
                         measure->changes[LEVEL_TAIL].is_over_limit));
}

int comparison_render(const struct comparison *comparison, struct view *view)
{
    CLEANUP(row_free) struct row heading = {0};
    CLEANUP(row_free) struct row row = {0};
    const struct output *output = view->output;
    /* Leaving figures out keeps the names readable. */
    const char *const brief[] = {"verdict",
                                 "stage",
                                 "name",
                                 "device",
                                 "p50_a_ms",
                                 "p50_b_ms",
                                 "p50_change_pct",
                                 "p95_change_pct",
                                 view->group_column.at,
                                 NULL};
    bool is_brief =
        output->format == FORMAT_TABLE && output->is_terminal && output->width < FULL_TABLE_WIDTH;
    struct sheet sheet;

    if (output->format == FORMAT_TABLE)
        summarize(comparison, view->output);
    fill_row(&heading, comparison, comparison->measures.at);
    sheet_begin(
        &sheet, view->output,
        &(struct sheet_style){.only = is_brief ? brief : NULL, .limit = view->options->limit},
        heading.names, heading.count);
    view->output->was_narrowed |= is_brief;
    for (size_t i = 0; i < comparison->measures.count; i++) {
        fill_row(&row, comparison, &comparison->measures.at[i]);
        sheet_add(&sheet, row.cells);
    }
    return sheet_end(&sheet);
}
