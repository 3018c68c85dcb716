/* The view that says why requests are slow. */
#include "tools/why/why.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/json.h"
#include "tools/views/breakdown.h"
#include "tools/why/suspects.h"

enum {
    PARTS_SHOWN = 12,
    SEGMENTS_SHOWN = 40,
    BAR_WIDTH = 20,
};

/* The first call, with an index of SIZE_MAX, only names the columns. */
typedef void filler(struct row *row, const struct why *why, size_t index);

static int render_rows(const struct why *why, const struct sheet_style *style,
                       const struct order *order, filler *fill)
{
    struct row heading = {0};
    struct row row = {0};
    struct sheet sheet;

    fill(&heading, why, SIZE_MAX);
    sheet_begin(&sheet, why->causes.view->output, style, heading.names, heading.count);
    for (size_t i = 0; i < order->count; i++) {
        row.count = 0;
        fill(&row, why, (size_t)order->at[i].row);
        sheet_add(&sheet, row.cells);
    }
    row_free(&heading);
    row_free(&row);
    return sheet_end(&sheet);
}

static int render_in_order(const struct why *why, const struct sheet_style *style, size_t count,
                           filler *fill)
{
    CLEANUP(order_free) struct order order = {0};

    for (size_t i = 0; i < count; i++)
        order_add(&order, 0, (int64_t)i);
    return render_rows(why, style, &order, fill);
}

static void add_part(struct row *row, const struct why *why, size_t number)
{
    static const struct part none = {.kind = TIME_KINDS};
    const struct part *part = number == NO_PART ? &none : &why->causes.parts.list.at[number];

    row_add(row, "kind",
            cell_text(text_of(part->kind < TIME_KINDS ? time_kind_names[part->kind] : NULL)));
    row_add(row, "stage", view_symbol_cell(why->causes.view, part->stage));
    row_add(row, "src", view_symbol_cell(why->causes.view, part->src));
    row_add(row, "name", cell_text(text_of(part->name)));
}

static void add_process(struct row *row, const struct why *why, uint32_t number)
{
    const struct trace *trace = why->causes.view->trace;
    const struct process *process = number ? &trace->processes.at[number] : NULL;

    row_add(row, "host", cell_text(process ? trace_recording(trace, process)->host : NO_TEXT));
    row_add(row, "pid", cell_integer(process ? process->pid : HT_NO_VALUE));
}

static void add_examples(struct row *row, const struct example *examples)
{
    struct buffer *out = &row->scratch[0];

    out->count = 0;
    buffer_add_byte(out, '[');
    for (size_t i = 0; examples && i < EXAMPLES && examples[i].request; i++) {
        buffer_add(out, i ? TEXT(",") : TEXT(""));
        json_add_string(out, text_of(examples[i].request));
    }
    buffer_add_byte(out, ']');
    row_add(row, "examples", cell_json(buffer_text(out)));
}

static void add_share(struct row *row, const struct why *why, double share)
{
    const struct output *output = why->causes.view->output;
    struct buffer *bar = &row->scratch[1];

    row_add(row, "share", cell_rounded(share, output->format == FORMAT_TABLE ? 3 : 6));
    if (!tables_show_all(why->causes.view))
        return;
    bar->count = 0;
    buffer_add_repeated(bar, output->has_unicode ? TEXT("█") : TEXT("#"),
                        share > 0 ? (size_t)lround(share * BAR_WIDTH) : 0);
    row_add(row, "", cell_text(buffer_text(bar)));
}

static void fill_finding(struct row *row, const struct why *why, size_t index)
{
    static const struct finding none = {.part = NO_PART};
    const struct finding *finding = index == SIZE_MAX ? &none : &why->findings.at[index];

    row_add(row, "topic", cell_text(text_of(finding->topic)));
    add_part(row, why, finding->part);
    add_process(row, why, finding->process);
    add_examples(row, finding->examples);
    row_add(row, "text", cell_text(buffer_text(&finding->sentence)));
}

int why_render_findings(void *gathered, const struct sheet_style *style)
{
    const struct why *why = gathered;

    return render_in_order(why, style, why->findings.count, fill_finding);
}

static double whole_of(const struct causes *causes)
{
    return causes->cohort_ns[COHORT_SLOW] +
           (causes_have_subject(causes)
                ? 0
                : causes->cohort_ns[COHORT_MEDIAN] + causes->cohort_ns[COHORT_OTHER]);
}

static void fill_part(struct row *row, const struct why *why, size_t part)
{
    const struct causes *causes = &why->causes;
    bool is_row = part != NO_PART;
    bool is_overall = !causes_have_subject(causes);
    double total_ns = is_row ? causes_total_ns(causes, part) : 0;

    add_part(row, why, part);
    if (is_overall)
        row_add(row, "requests",
                cell_count(is_row ? (size_t)causes->tallies.at[part].all.count : 0));
    row_add(row, "total_ms", cell_duration(total_ns));
    if (is_overall)
        row_add(row, "avg_ms", cell_duration(total_ns / (double)causes->timings.count));
    row_add(row, "median_ms",
            cell_duration(is_row ? causes_mean_ns(causes, part, COHORT_MEDIAN) : 0));
    if (is_overall)
        row_add(row, "slow_ms",
                cell_duration(is_row ? causes_mean_ns(causes, part, COHORT_SLOW) : 0));
    row_add(row, "excess_ms", cell_duration(is_row ? causes_excess_ns(causes, part) : 0));
    add_share(row, why, total_ns / whole_of(causes));
    if (is_overall)
        add_examples(row, is_row ? causes->tallies.at[part].examples : NULL);
}

static int render_parts_by(const struct why *why, const struct sheet_style *style,
                           double (*score)(const struct causes *causes, size_t part), double least)
{
    CLEANUP(order_free) struct order order = {0};
    struct sheet_style limited = *style;

    for (size_t i = 0; i < why->causes.tallies.count; i++) {
        if (score(&why->causes, i) > least)
            order_add(&order, -(int64_t)fmin(score(&why->causes, i), 0x1p62), (int64_t)i);
    }
    order_sort(&order);
    if (style->title) {
        limited.limit = style->limit ? style->limit : PARTS_SHOWN;
        limited.where_is_more = "--show parts";
    }
    return render_rows(why, &limited, &order, fill_part);
}

int why_render_parts(void *gathered, const struct sheet_style *style)
{
    return render_parts_by(gathered, style, causes_total_ns, 0);
}

/* Leaves out what makes less than a hundredth of the difference. */
static int render_slow(void *gathered, const struct sheet_style *style)
{
    const struct causes *causes = &((const struct why *)gathered)->causes;

    return render_parts_by(
        gathered, style, causes_excess_ns,
        (causes_duration_ns(causes, COHORT_SLOW) - causes_duration_ns(causes, COHORT_MEDIAN)) /
            100);
}

static void fill_stage(struct row *row, const struct why *why, size_t stage)
{
    static const char *const names[TIME_KINDS] = {"queueing_ms", "work_ms", "transfer_ms",
                                                  "unexplained_ms"};
    const struct causes *causes = &why->causes;
    double requests = causes_have_subject(causes) ? 1 : (double)causes->timings.count;
    double kinds_ns[TIME_KINDS] = {0};
    double total_ns = 0;

    for (size_t i = 0; i < causes->tallies.count; i++) {
        if (causes->parts.list.at[i].stage == stage) {
            kinds_ns[causes->parts.list.at[i].kind] += causes_total_ns(causes, i);
            total_ns += causes_total_ns(causes, i);
        }
    }
    row_add(row, "stage", view_symbol_cell(causes->view, stage == SIZE_MAX ? 0 : (uint32_t)stage));
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++)
        row_add(row, names[kind], cell_duration(kinds_ns[kind] / requests));
    row_add(row, "avg_ms", cell_duration(total_ns / requests));
    add_share(row, why, total_ns / whole_of(causes));
}

int why_render_stages(void *gathered, const struct sheet_style *style)
{
    const struct why *why = gathered;
    CLEANUP(dictionary_free) struct dictionary places = {0};
    CLEANUP(order_free) struct order order = {0};

    for (size_t i = 0; i < why->causes.tallies.count; i++) {
        uint32_t stage = why->causes.parts.list.at[i].stage;
        double total_ns = causes_total_ns(&why->causes, i);
        uint32_t place = total_ns > 0 ? dictionary_add(&places, stage, TEXT("")) : 0;

        if (place > order.count)
            order_add(&order, 0, stage);
        if (place)
            order.at[place - 1].key =
                (int64_t)fmax((double)order.at[place - 1].key - total_ns, -0x1p62);
    }
    order_sort(&order);
    return render_rows(why, style, &order, fill_stage);
}

static void fill_segment(struct row *row, const struct why *why, size_t index)
{
    const struct subject *subject = &why->causes.subject;
    struct segment segment = index == SIZE_MAX ? (struct segment){subject->timing.start_ns, 0, 0, 0}
                                               : subject->path.at[index];

    row_add(row, "start_ns", cell_time(segment.start_ns));
    row_add(row, "t_rel_ms", cell_duration((double)(segment.start_ns - subject->timing.start_ns)));
    row_add(row, "duration_ms", cell_duration((double)segment.duration_ns));
    add_part(row, why, index == SIZE_MAX ? NO_PART : segment.part);
    add_process(row, why,
                segment.thread ? why->causes.view->trace->catalog.threads.at[segment.thread].process
                               : 0);
}

static int render_path(void *gathered, const struct sheet_style *style)
{
    const struct why *why = gathered;
    struct sheet_style limited = *style;

    if (style->title) {
        limited.limit = style->limit ? style->limit : SEGMENTS_SHOWN;
        limited.where_is_more = "--show path";
    }
    return render_in_order(why, &limited, why->causes.subject.path.count, fill_segment);
}

static void fill_level(struct row *row, const struct why *why, size_t index)
{
    static const struct level none;
    const struct level *level = index == SIZE_MAX ? &none : &why->levels.list.at[index];

    row_add(row, "stage", cell_text(text_of(level->stage)));
    row_add(row, "name", cell_text(text_of(level->name)));
    add_process(row, why, level->process);
    row_add(row, "median", cell_figure(why->causes.view, level->usual));
    row_add(row, "slow", cell_figure(why->causes.view, level->slow));
    row_add(row, "unusual", cell_boolean(level->deviations > 0));
}

static int render_levels(void *gathered, const struct sheet_style *style)
{
    const struct why *why = gathered;

    return render_in_order(why, style, why->levels.list.count, fill_level);
}

static void print_findings(const struct why *why, struct output *output)
{
    struct buffer *out = &output->pending;

    for (size_t i = 0; i < why->findings.count; i++) {
        const struct finding *finding = &why->findings.at[i];
        const struct example *examples = finding->examples;

        buffer_add(out, !i && output->has_colour ? TEXT("\033[1m") : TEXT(""));
        terminal_add_text(out, buffer_text(&finding->sentence), SIZE_MAX - 3);
        buffer_add(out, !i && output->has_colour ? TEXT("\033[0m") : TEXT(""));
        for (size_t j = 0; examples && j < EXAMPLES && examples[j].request; j++) {
            buffer_add(out, j ? TEXT(", ") : TEXT(" See --request "));
            terminal_add_text(out, text_of(examples[j].request), SIZE_MAX - 3);
        }
        buffer_add_byte(out, '\n');
    }
}

int why_gather(struct why *why, struct view *view)
{
    int error = causes_gather(&why->causes, view);

    if (!error)
        error = levels_gather(&why->levels, &why->causes);
    if (!error)
        findings_write(&why->findings, &why->causes, &why->levels);
    return error;
}

void why_free(struct why *why)
{
    findings_free(&why->findings);
    levels_free(&why->levels);
    causes_free(&why->causes);
}

#define COLUMNS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct table overall_tables[] = {
    {"parts", "Where the time goes, for each request",
     COLUMNS("kind", "stage", "src", "name", "avg_ms", "share", ""), why_render_parts},
    {"slow", "What the slowest spend more on",
     COLUMNS("kind", "stage", "src", "name", "median_ms", "slow_ms", "excess_ms"), render_slow},
    {"stages", "By stage", NULL, why_render_stages},
    {"gauges", NULL, NULL, render_levels},
    {"findings", NULL, NULL, why_render_findings},
};

static const struct table request_tables[] = {
    {"parts", "Where its time went", NULL, why_render_parts},
    {"path", "Its critical path",
     COLUMNS("t_rel_ms", "duration_ms", "kind", "stage", "src", "name", "pid"), render_path},
    {"stages", NULL, NULL, why_render_stages},
    {"gauges", NULL, NULL, render_levels},
    {"findings", NULL, NULL, why_render_findings},
};

_Static_assert(COUNT_OF(overall_tables) == COUNT_OF(request_tables), "one count serves both");

int view_why(struct view *view)
{
    CLEANUP(why_free) struct why why = {0};
    bool has_subject = view->options->filter.request.at;
    const struct table *tables = has_subject ? request_tables : overall_tables;
    int error = !has_subject && tables_show(view, "path")
                    ? fail(EDOM, "a path is one request's; say which, with --request ID")
                    : tables_check(view, tables, COUNT_OF(overall_tables));

    if (!error)
        error = why_gather(&why, view);
    if (error)
        return error;
    if (tables_show_all(view))
        print_findings(&why, view->output);
    for (size_t i = 0;
         !tables_show_all(view) && !tables_show(view, "findings") && i < why.findings.count; i++) {
        const char *topic = why.findings.at[i].topic;

        if (strcmp(topic, "nothing") == 0 || strcmp(topic, "note") == 0 ||
            strcmp(topic, "unfinished") == 0)
            view_warn(view, "%s", buffer_string(&why.findings.at[i].sentence));
    }
    return tables_render(view, tables, COUNT_OF(overall_tables), &why);
}
