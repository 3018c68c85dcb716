/* The commands stages and hops, when they ask ClickHouse. */
#include <errno.h>

#include "storage/failure.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/net/clickhouse/view.h"

static bool is_relative(struct moment moment)
{
    return moment.kind == MOMENT_AFTER_START || moment.kind == MOMENT_BEFORE_END;
}

static int run_view(struct arguments *arguments, struct server *server)
{
    struct view_options *options = &arguments->view;
    struct output output;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    int error = server_check_schema(server);
    int close_error;

    options->warn = console_warn;
    if (!error && (is_relative(arguments->since) || is_relative(arguments->until)))
        error = clickhouse_extent(server, options, &start_ns, &end_ns);
    options->filter.since_ns = moment_resolve(arguments->since, start_ns, end_ns, INT64_MIN);
    options->filter.until_ns = moment_resolve(arguments->until, start_ns, end_ns, INT64_MAX);
    if (!error)
        error = output_open(&output, arguments->out_path, arguments->format);
    if (error)
        return error;
    error = clickhouse_view(server, options, arguments->command->view == view_hops, &output);
    close_error = output_close(&output, !error);
    if (output.was_narrowed)
        console_say("some columns did not fit; widen the terminal, or pipe to `less -S`");
    if (error || close_error)
        return error ? error : close_error;
    return clickhouse_warn_of_losses(server, options);
}

int command_remote_view(struct arguments *arguments)
{
    CLEANUP(credentials_free) struct credentials credentials = {0};
    CLEANUP(server_close) struct server server = {0};
    int error = arguments->operand_count ? fail(EDOM, "give sources or --clickhouse, but not both")
                                         : arguments_check_out(arguments, &(struct sources){0});

    if (!error)
        error = credentials_read(&credentials, arguments->ship.credentials_path);
    if (!error)
        error = server_open(&server, &arguments->ship, &credentials, console_warn, false);
    if (!error)
        error = run_view(arguments, &server);
    if (error == -EDOM)
        return usage_error(arguments->command, "%s", failure_message());
    return console_outcome(error);
}
