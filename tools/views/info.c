/* The view of a trace's runs, processes, counts and losses. */
#include "tools/views/tables.h"
#include "tools/views/totals.h"

static int list_runs(struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",   "host",      "started_ns", "ended_ns",
                                        "finished", "channel",   "io",         "on_full",
                                        "clock",    "retain_ms", "max_bytes"};
    struct sheet sheet;

    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 1; i < view->trace->recordings.count; i++) {
        const struct recording *recording = &view->trace->recordings.at[i];
        struct retention retention = recording->retention;

        if (!view->run || recording->run == view->run)
            sheet_add(&sheet,
                      (struct cell[]){
                          cell_text(recording->run_name), cell_text(recording->host),
                          cell_time(recording->started_ns), cell_time(recording->ended_ns),
                          cell_boolean(recording->finished), cell_text(recording->channel),
                          cell_text(recording->io), cell_text(recording->on_full),
                          cell_text(recording->clock),
                          cell_duration(retention.age_ns ? (double)retention.age_ns : NAN),
                          cell_integer(retention.max_bytes ? retention.max_bytes : HT_NO_VALUE)});
    }
    return sheet_end(&sheet);
}

static struct cell cell_known_duration(int64_t ns)
{
    return cell_duration(ns == HT_NO_VALUE ? NAN : (double)ns);
}

static int list_clocks(struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {
        "run_id",    "host",     "status",         "reference",     "hops",          "offset_ms",
        "drift_ppm", "error_ms", "tight_error_ms", "min_offset_ms", "max_offset_ms", "at_ns"};
    struct sheet sheet;

    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 0; i < view->trace->clocks.count; i++) {
        const struct host_clock *clock = &view->trace->clocks.at[i];

        if (!view->run || clock->run == view->run)
            sheet_add(&sheet,
                      (struct cell[]){cell_text(view->trace->runs.at[clock->run].name),
                                      cell_text(clock->host),
                                      cell_text(text_of(clock_status_name(clock->status))),
                                      cell_text(clock->reference), cell_integer(clock->hops),
                                      cell_known_duration(clock->correction.offset_ns),
                                      cell_figure(view, (double)clock->correction.drift_ppt / 1e6),
                                      cell_known_duration(clock->error_ns),
                                      cell_known_duration(clock->tight_error_ns),
                                      cell_known_duration(clock->min_offset_ns),
                                      cell_known_duration(clock->max_offset_ns),
                                      cell_time(clock->correction.at_ns)});
    }
    return sheet_end(&sheet);
}

static int list_processes(struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id",     "host",     "pid",    "ppid",    "events",
                                        "spans",      "gauges",   "stored", "dropped", "expired",
                                        "started_ns", "ended_ns", "labels", "command"};
    const struct trace *trace = view->trace;
    struct sheet sheet;
    size_t loss = 0;

    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *process = &trace->processes.at[i];
        const struct recording *recording = trace_recording(trace, process);
        int64_t dropped = 0;

        for (; loss < trace->losses.count && trace->losses.at[loss].process == i; loss++) {
            if (trace->losses.at[loss].is_drop)
                loss_add_to(&trace->losses.at[loss], &dropped);
        }
        if (view_wants_process(view, process))
            sheet_add(&sheet, (struct cell[]){
                                  cell_text(recording->run_name), cell_text(recording->host),
                                  cell_integer(process->pid), cell_integer(process->ppid),
                                  cell_integer(process->events), cell_integer(process->spans),
                                  cell_integer(process->gauges),
                                  cell_integer(process->events + process->spans + process->gauges),
                                  cell_integer(dropped), cell_integer(process->expired),
                                  cell_time(process->started_ns), cell_time(process->ended_ns),
                                  cell_json(process->labels), cell_text(process->command)});
    }
    return sheet_end(&sheet);
}

static int list_losses(struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {"run_id", "host", "pid", "cause", "count"};
    const struct trace *trace = view->trace;
    struct sheet sheet;

    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 0; i < trace->losses.count; i++) {
        const struct loss *loss = &trace->losses.at[i];
        const struct process *process = &trace->processes.at[loss->process];
        const struct recording *recording = trace_recording(trace, process);

        if (view_wants_process(view, process))
            sheet_add(&sheet,
                      (struct cell[]){cell_text(recording->run_name), cell_text(recording->host),
                                      cell_integer(process->pid), cell_text(loss->cause),
                                      cell_integer(loss->count)});
    }
    return sheet_end(&sheet);
}

static int list_sources(struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {"path", "lines", "skipped_lines"};
    struct sheet sheet;

    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 1; i < view->trace->sources.count; i++) {
        const struct source *source = &view->trace->sources.at[i];

        sheet_add(&sheet, (struct cell[]){cell_text(source->path), cell_integer(source->lines),
                                          cell_integer(source->skipped_lines)});
    }
    return sheet_end(&sheet);
}

static int list_skipped_lines(struct view *view, const struct sheet_style *style)
{
    static const char *const names[] = {"path", "line", "reason"};
    struct sheet sheet;

    sheet_begin(&sheet, view->output, style, names, COUNT_OF(names));
    for (size_t i = 1; i < view->trace->sources.count; i++) {
        const struct source *source = &view->trace->sources.at[i];

        for (size_t j = 0; j < source->first_skipped.count; j++)
            sheet_add(&sheet, (struct cell[]){cell_text(source->path),
                                              cell_integer(source->first_skipped.at[j].line),
                                              cell_text(source->first_skipped.at[j].reason)});
    }
    return sheet_end(&sheet);
}

static const struct {
    const char *key;
    const char *title;
    int (*list)(struct view *view, const struct sheet_style *style);
    const char *const *table_columns;
    const char *const *columns_for_hosts; /* instead, in a trace of several */
} sections[] = {
    {"runs", "Runs", list_runs,
     (const char *const[]){"run_id", "host", "started_ns", "ended_ns", "io", "on_full", "clock",
                           NULL},
     NULL},
    {"clocks", "Clocks", list_clocks,
     (const char *const[]){"run_id", "host", "status", "reference", "hops", "offset_ms",
                           "drift_ppm", "error_ms", "tight_error_ms", "min_offset_ms",
                           "max_offset_ms", NULL},
     NULL},
    {"processes", "Processes", list_processes,
     (const char *const[]){"run_id", "pid", "events", "spans", "gauges", "dropped", "expired",
                           "labels", "command", NULL},
     (const char *const[]){"run_id", "host", "pid", "events", "spans", "gauges", "dropped",
                           "expired", "labels", "command", NULL}},
    {"losses", "Losses", list_losses, NULL, NULL},
    {"sources", "Imported files", list_sources, NULL, NULL},
    {"skipped", "Skipped lines", list_skipped_lines, NULL, NULL},
};

int view_info(struct view *view)
{
    struct output *output = view->output;
    bool is_json = output->format == FORMAT_JSON;
    struct totals totals;
    int error = totals_of_view(view, &totals);

    if (error || output->format == FORMAT_CSV)
        return error ? error : list_processes(view, NULL);
    if (is_json) {
        totals_begin_document(&totals, output);
    } else {
        totals_describe(&totals, &output->pending);
        if (totals.expired)
            buffer_printf(&output->pending, "; %s expired", grouped(totals.expired).text);
        buffer_printf(&output->pending, "; %s%s dropped, %s %s skipped%s\n",
                      grouped(totals.dropped).text, totals.dropped == HT_NO_VALUE ? " events" : "",
                      grouped(totals.skipped_lines).text,
                      plural(totals.skipped_lines, "line", "lines"),
                      view->trace->spool == SPOOL_LIVE ? "; still recording" : "");
    }
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        const char *const *columns = view->trace->clocks.count && sections[i].columns_for_hosts
                                         ? sections[i].columns_for_hosts
                                         : sections[i].table_columns;

        if (is_json)
            document_key(output, sections[i].key, false);
        sections[i].list(view, &(struct sheet_style){.title = sections[i].title,
                                                     .only = is_json ? NULL : columns,
                                                     .is_nested = true});
    }
    if (is_json)
        document_end(output);
    return output->error;
}
