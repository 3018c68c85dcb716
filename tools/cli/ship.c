/* The ship command: checks what it is asked, and hands over to the destination's shipper. */
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/cli/recording.h"
#include "tools/net/client.h"

#define GIVE_UP_NS (60 * HT_SECOND)
#define LOOK_NS (100 * HT_MS)

static void say_nothing(const char *message)
{
    (void)message;
}

static int check_usage(const struct arguments *arguments)
{
    const struct ship_options *options = &arguments->ship;

    if (options->otlp && (options->database || options->cluster || options->print))
        return fail(EDOM, "--database, --cluster and --print are for ClickHouse, not for --otlp");
    if (options->print)
        return 0;
    if (!options->otlp == !options->clickhouse)
        return fail(EDOM, "give one destination, as --otlp URL or --clickhouse URL");
    if (arguments->operand_count != 1)
        return fail(EDOM, "give one trace");
    if (options->skips_refused && !options->otlp)
        return fail(EDOM, "--skip-refused goes with --otlp");
    if (arguments->interval_ns && !options->follows)
        return fail(EDOM, "--interval goes with --follow");
    if (options->clickhouse && arguments->view.pairs.count)
        return fail(EDOM, "ClickHouse pairs events when it is asked, so give --pair to `stages`");
    return 0;
}

static int print_sql(const struct arguments *arguments)
{
    struct output output;
    int error = output_open(&output, NULL, FORMAT_TABLE);
    int close_error;

    if (error)
        return error;
    error = ship_clickhouse_sql(&arguments->ship, &arguments->view, &output.pending);
    close_error = output_close(&output, !error);
    return error ? error : close_error;
}

/* ClickHouse is sent the counts of losses, but spans have no place for them. */
static void warn_of_losses_in(const char *path)
{
    struct trace *trace = NULL;

    if (trace_open(&trace, path))
        return;
    /* Of these the shipper has said which went unsent. */
    for (size_t i = 0; i < trace->processes.count; i++)
        trace->processes.at[i].expired = 0;
    warn_of_losses(trace, 0, 0);
    trace_close(trace);
}

/* A collector makes the file first, and then its tables. */
static bool is_yet_to_come(const char *path)
{
    struct trace *trace = NULL;
    struct stat status;
    int error;

    if (stat(path, &status) < 0)
        return errno == ENOENT;
    if (!is_database_file(path))
        return S_ISREG(status.st_mode) && !status.st_size;
    error = trace_open(&trace, path);
    trace_close(trace);
    return error == -ENODATA;
}

/* False if a signal came first. */
static bool await_trace(const char *path)
{
    for (bool has_said = false; is_yet_to_come(path); has_said = true) {
        if (!has_said)
            console_say("%s does not exist yet; waiting for a collector to make it", path);
        if (!client_pause(LOOK_NS))
            return false;
    }
    return true;
}

static int ship(struct arguments *arguments)
{
    CLEANUP(credentials_free) struct credentials credentials = {0};
    struct ship_options *options = &arguments->ship;
    const char *path = arguments->operands[0];
    struct shipment shipment = {path, options, &arguments->view, &credentials,
                                arguments->quiet ? say_nothing : console_notice};
    int error = credentials_read(&credentials, options->credentials_path);
    sigset_t signals;

    if (error)
        return error;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (options->follows && !await_trace(path))
        return 0;
    if (access(path, R_OK) < 0)
        return fail_errno("%s", path);
    if (!is_database_file(path))
        return fail(EINVAL, "%s: not a trace; `hoptrace import` makes one of JSON Lines", path);
    if (spool_state_of(path) == SPOOL_ABANDONED)
        console_say("warning: %s: its collector did not finish it, so its end cannot be sent until "
                    "you run: hoptrace recover %s",
                    path, path);
    options->interval_ns = arguments->interval_ns;
    options->compresses = arguments->compresses;
    if (!options->give_up_ns && !options->follows)
        options->give_up_ns = GIVE_UP_NS;
    signal(SIGPIPE, SIG_IGN);
    error = options->otlp ? ship_otlp(&shipment) : ship_clickhouse(&shipment);
    if (options->otlp && (!error || error == -EINTR))
        warn_of_losses_in(path);
    if (error != -EINTR)
        return error;
    return options->follows ? 0 : fail(EINTR, "interrupted; the same command sends the rest");
}

int command_ship(struct arguments *arguments)
{
    int error = check_usage(arguments);

    arguments->view.filter = (struct query_filter){.since_ns = INT64_MIN, .until_ns = INT64_MAX};
    arguments->view.progress = &console_progress;
    arguments->view.warn = console_warn;
    if (!error)
        error = arguments->ship.print ? print_sql(arguments) : ship(arguments);
    if (error == -EDOM)
        return usage_error(arguments->command, "%s", failure_message());
    return console_outcome(error);
}
