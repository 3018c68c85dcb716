/* Gathers what the views know, in as few readings as they allow. */
#include "tools/page/page.h"

#include "proto/clock.h"
#include "storage/scan.h"
#include "tools/page/assets.h"
#include "tools/page/lanes.h"
#include "tools/page/selection.h"
#include "tools/page/series.h"
#include "tools/views/report.h"

enum {
    ROWS_MAX = 400
};

/* A view for a kind of workload has a place on the page if the trace has the name that feeds it. */
static const struct {
    const char *name;
    const char *command;
    view_function *view;
} special_views[] = {
    {"loader_wait", "loader", view_loader},  {"frame", "frames", view_frames},
    {"workload", "workload", view_workload}, {"workload", "rtf", view_rtf},
    {"pool", "pools", view_pools},
};

struct page {
    struct view view;
    struct view_options options;
    struct output output; /* only ever pending */
    struct extent extent;
    struct why why;
    struct report report;
    struct process_lanes lanes;
    struct gauge_series gauges;
};

/* A view's warnings belong on the page, and the function that hears them has no context. */
static _Thread_local struct buffer warnings;

static void note_warning(const char *message)
{
    buffer_add(&warnings, warnings.count ? TEXT(",") : TEXT(""));
    json_add_string(&warnings, text_of(message));
}

static void ignore_warning(const char *message)
{
    (void)message;
}

static struct extent extent_of(const struct view *view)
{
    struct extent extent;

    view_extent(view, &extent.start_ns, &extent.end_ns);
    if (!time_is_storable(extent.start_ns))
        extent.start_ns = 0;
    extent.end_ns = extent.end_ns > extent.start_ns ? extent.end_ns : extent.start_ns + HT_US;
    return extent;
}

static void take_request(const struct graph *graph, void *context)
{
    struct page *page = context;

    report_take(&page->report, graph->request, graph->intervals);
    process_lanes_take_request(&page->lanes, graph->request);
}

static int take_span(const struct span *span, int64_t self_ns, void *context)
{
    struct page *page = context;

    if (spans_add(&page->report.spans, &page->view, span, self_ns))
        process_lanes_take_span(&page->lanes, span);
    return 0;
}

static int gather(struct page *page)
{
    struct view *view = &page->view;
    int error;

    page->report = (struct report){.view = view, .ranking.limit = 1};
    page->lanes = (struct process_lanes){.view = view, .extent = page->extent};
    page->gauges.extent = page->extent;
    page->why.causes = (struct causes){.on_request = take_request, .context = page};
    page->why.levels = (struct levels){.on_value = gauge_series_take, .context = &page->gauges};
    error = why_gather(&page->why, view);
    if (!error)
        error = scan_spans(
            view->trace, &(struct scan){.progress = page->options.progress, .with_self_time = true},
            take_span, page);
    return error ? error : report_finish(&page->report);
}

static void add_heading(struct page *page, bool is_served)
{
    const struct trace *trace = page->view.trace;
    struct buffer *out = &page->output.pending;
    uint32_t run = page->view.run ? page->view.run : trace->runs.count == 2;
    CLEANUP(buffer_free) struct buffer title = {0};

    if (run && run < trace->runs.count && trace->runs.at[run].name.at)
        buffer_printf(&title, "Run %s", trace->runs.at[run].name.at);
    else if (!run && trace->runs.count > 2)
        buffer_printf(&title, "%s runs", grouped((int64_t)trace->runs.count - 1).text);
    put_field(out, "title", cell_text(title.count ? buffer_text(&title) : TEXT("Trace")));
    put_field(out, "runs", cell_integer(page->report.totals.runs));
    put_field(out, "served", cell_boolean(is_served));
    put_field(out, "recording", cell_boolean(trace->spool == SPOOL_LIVE));
    put_field(out, "start_ms",
              cell_integer(trace->earliest_ns == HT_NO_VALUE ? HT_NO_VALUE
                                                             : page->extent.start_ns / HT_MS));
    put_field(out, "duration_ms",
              cell_duration((double)(page->extent.end_ns - page->extent.start_ns)));
}

static int add_tables(struct page *page)
{
    const struct sheet_style style = {.limit = ROWS_MAX, .is_nested = true};
    struct buffer *out = &page->output.pending;
    int error;

    put_key(out, "findings");
    why_render_findings(&page->why, &style);
    put_key(out, "parts");
    why_render_parts(&page->why, &style);
    put_key(out, "stage_times");
    why_render_stages(&page->why, &style);
    put_key(out, "report");
    error = report_begin_json(&page->report, &style);
    document_end(&page->output);
    buffer_add(out, TEXT(",\"histograms\":{\"stage_breakdown\":"));
    histograms_add_json(&page->report.stages, ROWS_MAX, out);
    put_key(out, "hop_breakdown");
    histograms_add_json(&page->report.hops, ROWS_MAX, out);
    put_key(out, "span_breakdown");
    histograms_add_json(&page->report.spans, ROWS_MAX, out);
    buffer_add_byte(out, '}');
    return error;
}

static int add_special_views(struct page *page)
{
    CLEANUP(buffer_free) struct buffer verdict = {0};
    struct buffer *out = &page->output.pending;
    int error = 0;

    page->options.warn = ignore_warning;
    page->options.verdict = &verdict;
    page->options.limit = ROWS_MAX;
    put_array(out, "figures");
    for (size_t i = 0; !error && i < COUNT_OF(special_views); i++) {
        if (!view_find_name(&page->view, text_of(special_views[i].name)))
            continue;
        verdict.count = 0;
        put_object(out);
        put_field(out, "command", cell_text(text_of(special_views[i].command)));
        put_key(out, "tables");
        error = special_views[i].view(&page->view);
        put_field(out, "verdict", cell_text(buffer_text(&verdict)));
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
    page->options.verdict = NULL;
    return error;
}

static int add_all(struct page *page, struct text wanted, bool is_served)
{
    struct buffer *out = &page->output.pending;
    int error;

    buffer_add_byte(out, '{');
    add_heading(page, is_served);
    error = add_tables(page);
    if (error)
        return error;
    report_free(&page->report);
    put_key(out, "latency");
    latency_add_json(&page->why.causes, page->extent, out);
    process_lanes_add_json(&page->lanes, &page->why.causes.activity, out);
    gauge_series_add_json(&page->gauges, &page->why.levels, page->view.trace, out);
    put_field(out, "wanted", cell_text(wanted));
    error = selection_add_json(&page->why, page->extent, wanted, out);
    put_array(out, "warnings");
    buffer_add(out, buffer_text(&warnings));
    buffer_add_byte(out, ']');
    if (!error)
        error = add_special_views(page);
    buffer_add_byte(out, '}');
    return error;
}

int page_add_data(struct view *view, bool is_served, struct buffer *out)
{
    struct page page = {.view = *view,
                        .options = *view->options,
                        .output = {.format = FORMAT_JSON, .pending = *out},
                        .extent = extent_of(view)};
    int error;

    page.view.options = &page.options;
    page.view.output = &page.output;
    page.options.filter.request = NO_TEXT;
    page.options.names = NULL;
    page.options.warn = note_warning;
    error = gather(&page);
    if (!error)
        error = add_all(&page, view->options->filter.request, is_served);
    *out = page.output.pending;
    why_free(&page.why);
    report_free(&page.report);
    process_lanes_free(&page.lanes);
    gauge_series_free(&page.gauges);
    buffer_free(&warnings);
    return error;
}

/* With no `<` left in it, nothing in the data can end its element or open a comment. */
void page_add_document(struct text data, struct buffer *out)
{
    buffer_add(out, (struct text){(const char *)page_head, sizeof(page_head)});
    for (size_t i = 0; i < data.bytes; i++) {
        if (data.at[i] == '<')
            buffer_add(out, TEXT("\\u003c"));
        else
            buffer_add_byte(out, data.at[i]);
    }
    buffer_add(out, (struct text){(const char *)page_tail, sizeof(page_tail)});
}

int page_add_request(struct view *view, struct buffer *out)
{
    CLEANUP(causes_free) struct causes causes = {0};
    int error = causes_gather(&causes, view);

    return error ? error : selection_add_subject(&causes, extent_of(view), out);
}

int view_html(struct view *view)
{
    CLEANUP(buffer_free) struct buffer data = {0};
    int error = page_add_data(view, false, &data);

    if (!error)
        page_add_document(buffer_text(&data), &view->output->pending);
    return error;
}
