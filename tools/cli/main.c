/* The hoptrace program: finds the command and runs it. */
#include <fcntl.h>

#include "tools/cli/command.h"
#include "tools/cli/console.h"

#define VIEW (TAKES_FORMAT | TAKES_FILTERS)
#define BREAKDOWN (VIEW | TAKES_STATISTICS | TAKES_LIMIT)
#define RECORDING (TAKES_TRACE_PATH | TAKES_RECORDING | TAKES_QUIET)

static const struct command commands[] = {
    {"record", "-- COMMAND...", "Run a command and record it, with all that it starts",
     "-o trace.db -- python train.py", RECORDING | TAKES_NVTX, command_record, NULL},
    {"collect", "--channel NAME",
     "Record workers started with HOPTRACE_CHANNEL=NAME, until stopped",
     "--channel serving -o trace-%h.db --duration 30s", RECORDING | TAKES_SERVICE, command_collect,
     NULL},
    {"recover", "TRACE", "Store what a killed collector left, and finish the trace", "trace.db",
     TAKES_QUIET, command_recover, NULL},
    {"doctor", "[CHANNEL...]", "Check io_uring, the clock, shared memory and the channels in it",
     "--clean", TAKES_FORMAT | TAKES_CLEAN, command_doctor, NULL},
    {"import", "SOURCE...", "Add JSON Lines events to a trace", "events/ -o trace.db",
     TAKES_TRACE_PATH | TAKES_ALIGNMENT | TAKES_QUIET, command_import, NULL},
    {"merge", "SOURCE...", "Join the traces of several hosts, and align their clocks",
     "trace-*.db -o all.db", TAKES_TRACE_PATH | TAKES_ALIGNMENT | TAKES_QUIET, command_merge, NULL},
    {"report", "SOURCE...", "End-to-end times, stages, hops and spans on one screen", "trace.db",
     BREAKDOWN | TAKES_PAIRS | TAKES_TIMELINES, command_view, view_report},
    {"why", "SOURCE... [--request ID] [--show parts|slow|path|stages|gauges|findings]",
     "Why requests are slow, from their critical paths",
     "trace.db --from request_admission --to 'stage_stream_chunk_received[stage=coordinator]'",
     VIEW | TAKES_STRETCH | TAKES_PAIRS | TAKES_LIMIT | TAKES_SHOW, command_view, view_why},
    {"diff", "SOURCE [SOURCE]", "What changed between two traces or runs, and whether it is noise",
     "before.db after.db --fail-over 10%",
     BREAKDOWN | TAKES_PAIRS | TAKES_STRETCH | TAKES_COMPARISON, command_diff, NULL},
    {"html", "SOURCE... -o FILE", "Write one page with the findings, charts and waterfalls",
     "trace.db -o report.html", TAKES_PAGE | TAKES_FILTERS | TAKES_STRETCH | TAKES_PAIRS,
     command_view, view_html},
    {"top", "TRACE", "Watch a live trace: rates, latencies, gauges and what each worker is doing",
     "trace.db", TAKES_SCREEN | TAKES_PAIRS | TAKES_GROUPS, command_top, NULL},
    {"requests", "SOURCE...", "Requests, slowest first", "trace.db --limit 10",
     VIEW | TAKES_LIMIT | TAKES_STRETCH, command_view, view_requests},
    {"timeline", "SOURCE... --request ID", "One request's events and spans, as a waterfall",
     "trace.db --request req-1", VIEW | TAKES_PAIRS, command_view, view_timeline},
    {"stages", "SOURCE...", "Intervals within each stage",
     "trace.db --by replica --pair enqueued:dequeued", BREAKDOWN | TAKES_PAIRS | TAKES_SERVER,
     command_view, view_stages},
    {"hops", "SOURCE...", "Latencies between stages", "events/ --format csv",
     BREAKDOWN | TAKES_SERVER, command_view, view_hops},
    {"spans", "SOURCE...", "Spans by stage and name, with their self time", "trace.db --by pid",
     BREAKDOWN, command_view, view_spans},
    {"loader", "SOURCE... [--show ranks|workers|stragglers|steps]",
     "Whether training waits for its data, and why", "trace.db", VIEW | TAKES_GROUPS | TAKES_SHOW,
     command_view, view_loader},
    {"rtf", "SOURCE... [--show overall|requests]", "Real-time factors of a speech model's stages",
     "trace.db --names encoder,decoder --show requests",
     VIEW | TAKES_GROUPS | TAKES_LIMIT | TAKES_SHOW | TAKES_NAMES, command_view, view_rtf},
    {"frames", "SOURCE... [--show phases|summary|once|frames]",
     "The phases of video frames, and frames a second", "trace.db --warmup 5",
     BREAKDOWN | TAKES_SHOW | TAKES_WARMUP, command_view, view_frames},
    {"workload", "SOURCE... [--show summary|stages|transfers|requests]",
     "Tokens, audio, images, streams and failures of an omni pipeline", "trace.db --request req-1",
     BREAKDOWN | TAKES_SHOW, command_view, view_workload},
    {"pools", "SOURCE... [--show pools|schedulers|series|prefill|decode]",
     "The usage of KV cache token pools, with its peaks", "trace.db --show decode --since 1m",
     VIEW | TAKES_LIMIT | TAKES_SHOW, command_view, view_pools},
    {"info", "SOURCE...", "Runs, processes, counts and losses", "trace.db --format json", VIEW,
     command_view, view_info},
    {"sql", "SOURCE... QUERY", "Read-only SQL, with percentile_cont(x, fraction) added",
     "trace.db 'SELECT dst, percentile_cont(duration_ns, 0.999) FROM hops GROUP BY dst'",
     VIEW | TAKES_LIMIT, command_view, view_sql},
    {"export", "SOURCE... --to FORMAT",
     "Write a trace as JSON Lines, or for Perfetto, OpenTelemetry or Prometheus",
     "trace.db --to jsonl --out events.jsonl",
     TAKES_FILTERS | TAKES_TARGET | TAKES_METRIC_NAMES | TAKES_PAIRS, command_view, NULL},
    {"serve", "TRACE", "Serve a live trace's page, and its metrics for Prometheus",
     "trace.db --listen 9471 --names vllm-omni,sglang",
     TAKES_ADDRESS | TAKES_STRETCH | TAKES_METRIC_NAMES | TAKES_PAIRS | TAKES_QUIET, command_serve,
     NULL},
    {"ship", "TRACE --otlp URL | --clickhouse URL", "Send a trace to OpenTelemetry or ClickHouse",
     "trace.db --clickhouse http://localhost:8123 --follow",
     TAKES_SHIPPING | TAKES_SERVER | TAKES_PAIRS | TAKES_QUIET, command_ship, NULL},
};

static void print_overview(FILE *file)
{
    fputs("hoptrace shows where a request's time goes, across processes.\n\n"
          "usage: hoptrace COMMAND [OPTION...]\n\n",
          file);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(file, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nexample:\n  hoptrace record -- python pipeline.py\n  hoptrace report trace.db\n\n"
          "`hoptrace COMMAND --help` says more.\n",
          file);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    }
    return NULL;
}

/* With a standard stream closed, a trace could be opened as it, and messages written into it. */
static void fill_standard_streams(void)
{
    for (int fd = 0; fd <= 2; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            exit(EXIT_FAILED);
    }
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    bool is_help = !strcmp(name, "help") || !strcmp(name, "--help") || !strcmp(name, "-h");
    struct arguments arguments = {.command = find_command(is_help && argc > 2 ? argv[2] : name)};
    int status;

    fill_standard_streams();
    /* Counting its own memory costs SQLite a lock in every allocation. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    if (strcmp(name, "--version") == 0) {
        puts("hoptrace " HOPTRACE_VERSION);
        return 0;
    }
    if (!arguments.command && (is_help || argc < 2)) {
        print_overview(is_help ? stdout : stderr);
        return is_help ? 0 : EXIT_USAGE;
    }
    if (!arguments.command) {
        console_say("there is no command '%s'; `hoptrace --help` lists them", name);
        return EXIT_USAGE;
    }
    status = is_help ? 0 : arguments_parse(&arguments, argc - 1, argv + 1);
    if (!status && (is_help || arguments.wants_help))
        arguments_print_help(arguments.command);
    else if (!status)
        status = arguments.command->run(&arguments);
    array_free(&arguments.view.pairs);
    return status;
}
