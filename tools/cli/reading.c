/* The commands that read sources: the views, export and import. */
#include <errno.h>
#include <unistd.h>

#include "storage/failure.h"
#include "tools/cli/console.h"
#include "tools/cli/recording.h"
#include "tools/formats/jsonl_export.h"
#include "tools/formats/otlp/export.h"
#include "tools/formats/perfetto/export.h"
#include "tools/formats/prometheus.h"
#include "tools/views/totals.h"

static const struct {
    const char *name;
    view_function *write;
    bool takes_pairs;
} exporters[] = {
    {"jsonl", export_jsonl, false},
    {"perfetto", export_perfetto, true},
    {"otlp", export_otlp, true},
    {"otlp-proto", export_otlp_proto, true},
    {"prometheus", export_prometheus, true},
};

int arguments_add_sources(const struct arguments *arguments, struct sources *sources, char **paths,
                          size_t count)
{
    int error = 0;

    *sources = (struct sources){.progress = &console_progress,
                                .warn = console_warn,
                                .trusts_clocks = arguments->trusts_clocks};
    for (size_t i = 0; !error && i < count; i++)
        error = sources_add(sources, paths[i]);
    return error;
}

static int64_t resolve(struct moment moment, const struct trace *trace, uint32_t run, int64_t unset)
{
    int64_t start_ns = trace->earliest_ns == HT_NO_VALUE ? 0 : trace->earliest_ns;
    int64_t end_ns = trace->latest_ns == HT_NO_VALUE ? 0 : trace->latest_ns;

    if (run)
        trace_run_extent(trace, run, &start_ns, &end_ns);
    return moment_resolve(moment, start_ns, end_ns, unset);
}

void arguments_open_view(const struct arguments *arguments, struct view *view, struct trace *trace,
                         struct view_options *options, struct output *output)
{
    options->progress = &console_progress;
    options->warn = console_warn;
    view_init(view, trace, options, output);
    options->filter.since_ns = resolve(arguments->since, trace, view->run, INT64_MIN);
    options->filter.until_ns = resolve(arguments->until, trace, view->run, INT64_MAX);
}

int arguments_check_out(const struct arguments *arguments, const struct sources *sources)
{
    const char *path = arguments->out_path;

    if (path && (sources_include(sources, path) || is_database_file(path)))
        return fail(EEXIST, "%s: --out would overwrite a source or a database; give another path",
                    path);
    return 0;
}

static int run_view(struct arguments *arguments, view_function *function, struct trace *trace)
{
    CLEANUP(buffer_free) struct buffer stored_id = {0};
    struct view_options *options = &arguments->view;
    struct output output;
    struct view view;
    int error = output_open(&output, arguments->out_path, arguments->format);
    int close_error;

    if (error)
        return error;
    output.before_write = console_end_progress;
    arguments_open_view(arguments, &view, trace, options, &output);
    if (function != view_timeline && function != view_why && options->filter.request.at &&
        !trace_has_request(trace, options->filter.request)) {
        if (function == view_rtf && rtf_find_named_request(&view, &stored_id))
            options->filter.request = text_of(buffer_string(&stored_id));
        else
            view_warn(&view, "there is no request '%s'", options->filter.request.at);
    }
    error = function(&view);
    close_error = output_close(&output, !error);
    if (output.was_narrowed)
        console_say("some columns did not fit; widen the terminal, or pipe to `less -S`");
    /* A report on the screen has just said it. */
    if (!error && !(function == view_report && output.format == FORMAT_TABLE && output.is_terminal))
        warn_of_losses(trace, view.run, 0);
    if (!error && (function == view_sql || function == view_info))
        warn_of_long_requests(trace);
    view_free(&view);
    return error ? error : close_error;
}

/* Fails with -EDOM if none is asked for, or it is given options that it cannot use. */
static int find_exporter(const struct arguments *arguments, view_function **function)
{
    for (size_t i = 0; arguments->target && i < COUNT_OF(exporters); i++) {
        if (strcmp(exporters[i].name, arguments->target) != 0)
            continue;
        *function = exporters[i].write;
        if (arguments->view.names && *function != export_prometheus)
            return fail(EDOM, "names of metrics go with --to prometheus");
        if (arguments->view.with_host && *function != export_jsonl)
            return fail(EDOM, "--with-host goes with --to jsonl");
        if (arguments->view.pairs.count && !exporters[i].takes_pairs)
            return fail(EDOM, "--to %s writes no intervals, so it takes no --pair",
                        arguments->target);
        return 0;
    }
    return fail(EDOM, "say which format to write, with --to jsonl, perfetto, otlp or prometheus");
}

int command_view(struct arguments *arguments)
{
    const struct command *command = arguments->command;
    view_function *function = command->view;
    CLEANUP(sources_free) struct sources sources = {0};
    bool is_sql = function == view_sql;
    struct trace *trace = NULL;
    int error;

    if (arguments->ship.clickhouse)
        return command_remote_view(arguments);
    if (arguments->ship.database || arguments->ship.credentials_path || arguments->ship.ca_path)
        return usage_error(command, "--database, --credentials and --ca-file go with --clickhouse");
    if (arguments->operand_count < 1U + is_sql)
        return usage_error(command, "give a trace or a file of events%s",
                           is_sql ? ", then a query" : "");
    if (!function && find_exporter(arguments, &function))
        return usage_error(command, "%s", failure_message());
    if (function == view_timeline && !arguments->view.filter.request.at)
        return usage_error(command, "say which request, with --request ID");
    if (function == view_html && !arguments->out_path && isatty(STDOUT_FILENO))
        return usage_error(command, "say where the page goes, such as -o report.html");
    arguments->view.sql = is_sql ? arguments->operands[arguments->operand_count - 1] : NULL;
    error = arguments_add_sources(arguments, &sources, arguments->operands,
                                  arguments->operand_count - is_sql);
    if (!error)
        error = arguments_check_out(arguments, &sources);
    if (!error)
        error = sources_open(&sources, is_sql, &trace);
    if (!error)
        error = run_view(arguments, function, trace);
    trace_close(trace);
    if (error == -EDOM)
        return usage_error(command, "%s", failure_message());
    return console_outcome(error);
}

int command_import(struct arguments *arguments)
{
    CLEANUP(sources_free) struct sources sources = {0};
    CLEANUP(buffer_free) struct buffer path = {0};
    int error;

    if (!arguments->operand_count)
        return usage_error(arguments->command, "give a file or a folder of events");
    expand_trace_path(arguments->trace_path, &path);
    error =
        arguments_add_sources(arguments, &sources, arguments->operands, arguments->operand_count);
    if (!error)
        error = sources_store(&sources, path.at);
    if (!error && !arguments->quiet)
        console_say("imported %s %s from %zu %s into %s", grouped(sources.entries).text,
                    plural(sources.entries, "record", "records"), sources.files.count,
                    plural((int64_t)sources.files.count, "file", "files"), path.at);
    if (!error && sources.skipped_lines)
        console_say("warning: skipped %s bad %s; `hoptrace info %s` says where",
                    grouped(sources.skipped_lines).text,
                    plural(sources.skipped_lines, "line", "lines"), path.at);
    return console_outcome(error);
}
