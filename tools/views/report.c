/* The view of everything: end-to-end times, stages, hops, spans, and what is missing from them. */
#include "tools/views/report.h"

#include "storage/json.h"
#include "tools/views/devices.h"
#include "tools/views/handoffs.h"
#include "tools/views/report_timelines.h"

enum {
    SLOWEST_SHOWN = 5,
    THREADS_SHOWN = 10,
    ROWS_SHOWN = 25,
};

void report_take(struct report *report, const struct request *request,
                 const struct pair_list *intervals)
{
    report->request_count += ranking_take(&report->ranking, report->view, request);
    stages_add(&report->stages, report->view, intervals);
    unfinished_take_intervals(&report->unfinished, report->view, request, intervals);
    hops_take(&report->hops, report->view, request);
}

static int take_request(const struct request *request, void *context)
{
    struct report *report = context;

    report_take(report, request, pairing_intervals(report->view->pairing, request));
    return 0;
}

static int64_t count_unmatched(const struct breakdown *breakdown)
{
    size_t count = 0;

    for (size_t i = 0; i < breakdown->buckets.count; i++)
        count += breakdown->buckets.at[i].unmatched;
    return (int64_t)count;
}

int report_finish(struct report *report)
{
    struct view *view = report->view;
    struct bucket *all = breakdown_find(&report->end_to_end, 0, 0, 0);
    int error = totals_of_view(view, &report->totals);

    all->samples = report->ranking.complete_durations;
    all->unmatched = report->ranking.incomplete;
    report->ranking.complete_durations = (struct distribution){0};
    breakdown_finish(&report->end_to_end, view->options->percentile);
    if (!error && count_unmatched(&report->spans))
        error = unfinished_gather_spans(&report->unfinished, view);
    return error;
}

static int gather(struct report *report)
{
    struct request_query query = view_query(report->view);
    int error;

    query.with_spans = true;
    error = view_visit(report->view, &query, take_request, report);
    if (!error)
        error = spans_gather(&report->spans, report->view);
    return error ? error : report_finish(report);
}

static void fill_end_to_end(struct row *row, const struct view *view, const struct bucket *bucket)
{
    static const struct bucket none;

    (void)view;
    row_add_durations(row, bucket ? bucket : &none);
    row->names[row->count - 1] = "incomplete";
}

static void note(struct buffer *lines, int64_t count, const char *one, const char *many)
{
    if (count)
        buffer_printf(lines, "%s %s\n", grouped(count).text, plural(count, one, many));
}

/* Call it after the stages are rendered, which leaves out the lanes that make no row. */
static void write_notes(const struct report *report, struct buffer *lines)
{
    struct view *view = report->view;

    totals_describe_losses(view->trace, view->run, 0, lines);
    note(lines, (int64_t)report->ranking.incomplete,
         "request lacks its start or its end, and is not in the end-to-end figures",
         "requests lack their start or their end, and are not in the end-to-end figures");
    note(lines, count_unmatched(&report->stages), "interval was opened and never closed",
         "intervals were opened and never closed");
    note(lines, (int64_t)report->stages.unopened, "interval was closed without being opened",
         "intervals were closed without being opened");
    note(lines, count_unmatched(&report->hops), "send or receive has no partner",
         "sends or receives have no partner");
    note(lines, count_unmatched(&report->spans), "span is unfinished", "spans are unfinished");
    if (!view->options->filter.request.at)
        note(lines, trace_events_without_request(view->trace, view->run),
             "event has no request id, and is in no interval or hop",
             "events have no request id, and are in no interval or hop");
}

static void add_notes(const struct report *report, struct output *output)
{
    CLEANUP(buffer_free) struct buffer lines = {0};
    struct buffer *out = &output->pending;
    size_t offset = 0;
    size_t count = 0;

    write_notes(report, &lines);
    if (output->format == FORMAT_TABLE && lines.count)
        buffer_add(out, output->has_colour ? TEXT("\n\033[1mNotes\033[0m\n") : TEXT("\nNotes\n"));
    for (const char *line; (line = take_line(&lines, &offset)); count++) {
        if (output->format == FORMAT_JSON) {
            buffer_add(out, count ? TEXT(", ") : TEXT(""));
            json_add_string(out, text_of(line));
        } else {
            buffer_printf(out, "- %s\n", line);
        }
    }
}

int report_begin_json(struct report *report, const struct sheet_style *nested)
{
    struct view *view = report->view;
    struct output *output = view->output;
    struct row row = {0};
    int error = 0;

    totals_begin_document(&report->totals, output);
    document_key(output, "end_to_end", false);
    fill_end_to_end(&row, view, report->end_to_end.buckets.at);
    buffer_add_byte(&output->pending, '{');
    for (size_t i = 0; i < row.count; i++) {
        buffer_printf(&output->pending, "%s\"%s\": ", i ? ", " : "", row.names[i]);
        cell_add_json(&output->pending, row.cells[i]);
    }
    buffer_add_byte(&output->pending, '}');
    document_key(output, "slowest_requests", false);
    ranking_render(&report->ranking, view,
                   &(struct sheet_style){.limit = report->ranking.limit, .is_nested = true});
    document_key(output, "stage_breakdown", false);
    stages_render(&report->stages, view, nested);
    document_key(output, "hop_breakdown", false);
    hops_render(&report->hops, view, nested);
    document_key(output, "span_breakdown", false);
    spans_render(&report->spans, view, nested);
    document_key(output, "unfinished", false);
    unfinished_render(&report->unfinished, view, nested);
    document_key(output, "notes", false);
    buffer_add_byte(&output->pending, '[');
    add_notes(report, output);
    buffer_add_byte(&output->pending, ']');
    if (handoffs_exist(view->trace)) {
        document_key(output, "gpu_handoffs", false);
        error = handoffs_render(view, nested);
    }
    return error;
}

static int render_json(struct report *report)
{
    struct output *output = report->view->output;
    int error = report_begin_json(report, &(struct sheet_style){.is_nested = true});

    if (!error)
        error = report_timelines(report->view, &report->request_count);
    document_field(output, "request_count", cell_count(report->request_count));
    document_end(output);
    return error;
}

/* One rectangle, with a first column that says which view a row is from. */
static int render_csv(struct report *report)
{
    struct view *view = report->view;
    const char *const columns[] = {"view",
                                   "stage",
                                   "interval",
                                   "src",
                                   "dst",
                                   "kind",
                                   "name",
                                   "device",
                                   "count",
                                   "items",
                                   "total_ms",
                                   "self_ms",
                                   "min_ms",
                                   "avg_ms",
                                   "std_ms",
                                   "p50_ms",
                                   "p95_ms",
                                   "p99_ms",
                                   "max_ms",
                                   "unmatched",
                                   "unopened",
                                   "early",
                                   "unfinished",
                                   "incomplete",
                                   view->source_group_column.at,
                                   view->group_column.at,
                                   NULL};
    struct sheet_style style = {.only = columns, .section = "end_to_end"};

    breakdown_render(&report->end_to_end, view, &style, fill_end_to_end);
    style.without_header = true;
    style.section = "stages";
    stages_render(&report->stages, view, &style);
    style.section = "hops";
    hops_render(&report->hops, view, &style);
    style.section = "spans";
    return spans_render(&report->spans, view, &style);
}

static void add_headline(const struct report *report, struct output *output)
{
    const struct trace *trace = report->view->trace;
    uint32_t run = report->view->run ? report->view->run : 1;
    struct buffer *out = &output->pending;

    totals_describe(&report->totals, out);
    if (report->totals.runs == 1 && trace->runs.at[run].name.at) {
        buffer_add(out, TEXT(" in run "));
        terminal_add_text(out, trace->runs.at[run].name, 80);
    } else if (report->totals.runs > 1) {
        buffer_printf(out, " in %s runs", grouped(report->totals.runs).text);
    }
    buffer_printf(out, "; %s %s%s\n", grouped((int64_t)report->request_count).text,
                  plural((int64_t)report->request_count, "request", "requests"),
                  trace->spool == SPOOL_LIVE ? "; still recording"
                  : report->totals.dropped   ? ""
                                             : "; nothing dropped");
}

static int render_table(struct report *report)
{
    struct view *view = report->view;
    const char *by = view->options->by ? view->group_column.at : "";
    const char *source_by = view->options->by ? view->source_group_column.at : "";
    const char *device = trace_has_devices(view->trace) ? "device" : "";
    const char *const columns[] = {
        "stage",   "interval", "src",    "dst",       "kind",     "name",       device,
        source_by, by,         "count",  "items",     "total_ms", "self_ms",    "p50_ms",
        "p95_ms",  "p99_ms",   "max_ms", "unmatched", "early",    "unfinished", NULL};
    struct sheet_style style = {.only = columns,
                                .limit = view->options->limit ? view->options->limit : ROWS_SHOWN};
    int error = 0;

    add_headline(report, view->output);
    if (report->request_count)
        breakdown_render(&report->end_to_end, view, &(struct sheet_style){.title = "End to end"},
                         fill_end_to_end);
    ranking_render(&report->ranking, view,
                   &(struct sheet_style){.title = "Slowest requests", .limit = SLOWEST_SHOWN});
    style.title = "Stages";
    style.where_is_more = "hoptrace stages";
    stages_render(&report->stages, view, &style);
    style.title = "Hops";
    style.where_is_more = "hoptrace hops";
    hops_render(&report->hops, view, &style);
    if (handoffs_exist(view->trace))
        error = handoffs_render(view, &(struct sheet_style){.title = "GPU hand-offs, on average"});
    style.title = "Spans";
    style.where_is_more = "hoptrace spans";
    spans_render(&report->spans, view, &style);
    unfinished_render(
        &report->unfinished, view,
        &(struct sheet_style){.title = "Where work stood unfinished",
                              .only = (const char *const[]){"pid", "state", "stage", "where",
                                                            "request_id", "open_ms", "open",
                                                            "labels", NULL},
                              .limit = view->options->limit ? view->options->limit : THREADS_SHOWN,
                              .where_is_more = "hoptrace report --format json"});
    add_notes(report, view->output);
    return error ? error : view->output->error;
}

void report_free(struct report *report)
{
    ranking_free(&report->ranking);
    unfinished_free(&report->unfinished);
    breakdown_free(&report->stages);
    breakdown_free(&report->hops);
    breakdown_free(&report->spans);
    breakdown_free(&report->end_to_end);
}

int view_report(struct view *view)
{
    static int (*const render[])(struct report *) = {
        [FORMAT_TABLE] = render_table, [FORMAT_JSON] = render_json, [FORMAT_CSV] = render_csv};
    struct report report = {.view = view, .ranking.limit = SLOWEST_SHOWN};
    int error = gather(&report);

    if (!error)
        error = render[view->output->format](&report);
    report_free(&report);
    return error;
}
