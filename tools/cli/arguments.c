/* The table of options: their help, and what each sets. */
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>

#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/formats/jsonl_export.h"
#include "tools/formats/prometheus.h"

enum {
    BUDGET_MIN_BYTES = 256 << 10,
    FIRST_OPTION_CODE = 256,
};

/* The place of `value` among choices written as "a|b|c", or -1. */
static int find_choice(const char *choices, const char *value)
{
    for (int index = 0; *choices; index++) {
        size_t bytes = strcspn(choices, "|");

        if (text_equals((struct text){choices, bytes}, text_of(value)))
            return index;
        choices += bytes + (choices[bytes] == '|');
    }
    return -1;
}

static bool parse_count(const char *text, int64_t least, int64_t *count)
{
    return text_to_integer(text_of(text), count) && *count >= least && *count <= INT_MAX;
}

static bool parse_length(const char *text, int64_t least, size_t *length)
{
    int64_t count = 0;
    bool is_valid = parse_count(text, least, &count);

    *length = (size_t)count;
    return is_valid;
}

static bool add_pair(struct arguments *arguments, const char *value)
{
    const char *colon = strchr(value, ':');

    if (!colon || colon == value || !colon[1])
        return false;
    *array_push(&arguments->view.pairs) =
        (struct pair_rule){{value, (size_t)(colon - value)}, text_of(colon + 1)};
    return true;
}

enum option_id {
    OPTION_OUTPUT,
    OPTION_CHANNEL,
    OPTION_DURATION,
    OPTION_RUN_NAME,
    OPTION_ON_FULL,
    OPTION_SHM_BUDGET,
    OPTION_SPOOL_LIMIT,
    OPTION_RETAIN,
    OPTION_MAX_SIZE,
    OPTION_IO,
    OPTION_CLOCK,
    OPTION_CONTROL_FD,
    OPTION_SHARED,
    OPTION_CLEAN,
    OPTION_QUIET,
    OPTION_TO,
    OPTION_FORMAT,
    OPTION_OUT,
    OPTION_RUN,
    OPTION_STAGE,
    OPTION_REQUEST,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_BY,
    OPTION_PERCENTILE,
    OPTION_PAIR,
    OPTION_LIMIT,
    OPTION_SHOW,
    OPTION_NAMES,
    OPTION_METRIC_NAMES,
    OPTION_LISTEN,
    OPTION_WARMUP,
    OPTION_NO_TIMELINES,
    OPTION_HELP,
    OPTIONS,
};

/* A value in lower case is a list of choices, in the order of the enum that it sets. */
static const struct option_row {
    const char *name;
    const char *value;
    const char *help;
    unsigned set;
    char letter;
} option_rows[OPTIONS] = {
    {"output", "TRACE", "the trace to write or add to; %h is the host name (trace.db)",
     TAKES_TRACE_PATH, 'o'},
    {"channel", "NAME", "the channel to serve (HOPTRACE_CHANNEL)", TAKES_SERVICE, 0},
    {"duration", "DURATION", "stop after this long, such as 30s, 5m or 1h", TAKES_SERVICE, 0},
    {"run", "ID", "the run's id (HOPTRACE_RUN, else the Slurm job id, else the time)",
     TAKES_RECORDING, 0},
    {"on-full", "drop|wait", "what a worker does when its ring is full (drop, and count it)",
     TAKES_RECORDING, 0},
    {"shm-budget", "SIZE", "shared memory to use, such as 64M (a quarter of /dev/shm, up to 512M)",
     TAKES_RECORDING, 0},
    {"spool-limit", "SIZE",
     "disk for events that wait to be loaded (--max-size, within 256M to 4G)", TAKES_RECORDING, 0},
    {"retain", "DURATION", "let events expire after this long, such as 1h", TAKES_RECORDING, 0},
    {"max-size", "SIZE", "let the oldest events expire to keep the trace within this, such as 10G",
     TAKES_RECORDING, 0},
    {"io", "auto|uring|poll", "the I/O back end (auto: io_uring where it is allowed)",
     TAKES_RECORDING, 0},
    {"clock", "auto|monotonic", "what workers stamp with (auto: the TSC where the kernel uses it)",
     TAKES_RECORDING, 0},
    {"control-fd", "FD", "a socket: gets a byte once recording; a byte or its closing stops it",
     TAKES_SERVICE, 0},
    {"shared", "FOLDER",
     "for event_recorder: record there, in the background, while it has members", TAKES_SERVICE, 0},
    {"clean", NULL, "remove orphaned shared memory, saving its events where that can be done",
     TAKES_CLEAN, 0},
    {"quiet", NULL, "print only warnings and errors", TAKES_QUIET, 'q'},
    {"to", "jsonl|prometheus", "the format to write", TAKES_TARGET, 0},
    {"format", "table|json|csv", "how to print (table)", TAKES_FORMAT, 0},
    {"out", "PATH", "write to this file (standard output)", TAKES_FILTERS, 0},
    {"run", "ID", "only this run", TAKES_FILTERS, 0},
    {"stage", "NAME", "only this stage, and hops from or to it", TAKES_FILTERS, 0},
    {"request", "ID", "only this request", TAKES_FILTERS, 0},
    {"since", "TIME", "only what starts at or after TIME", TAKES_FILTERS, 0},
    {"until", "TIME", "only what starts at or before TIME", TAKES_FILTERS, 0},
    {"by", "KEY", "split rows by pid, host or a label", TAKES_STATISTICS | TAKES_GROUPS, 0},
    {"percentile", "linear|rank", "interpolate, or take sorted[int(n*q)] (linear)",
     TAKES_STATISTICS, 0},
    {"pair", "OPEN:CLOSE", "also measure from one event to another; may be repeated", TAKES_PAIRS,
     0},
    {"limit", "N", "print at most N rows", TAKES_LIMIT, 0},
    {"show", "TABLE", "print only this one of the tables", TAKES_SHOW, 0},
    {"names", "NAME,...", "the spans that count, in any case (FM, LLM, vocoder and four more)",
     TAKES_NAMES, 0},
    {"names", "SET,...", "for Prometheus, add the metric names of vllm-omni, sglang or both",
     TAKES_METRIC_NAMES, 0},
    {"listen", "ADDRESS", "PORT on loopback, or HOST:PORT such as 0.0.0.0:9471 (9471)",
     TAKES_ADDRESS, 0},
    {"warmup", "N", "leave out each process's first N frames (0)", TAKES_WARMUP, 0},
    {"no-timelines", NULL, "leave the timelines out of the JSON", TAKES_TIMELINES, 0},
    {"help", NULL, "show this help", UINT_MAX, 'h'},
};

#define TIME_FORMS \
    "2031-05-17T14:30:00, nanoseconds since 1970, +5s from the start, or 5m before the end"

/* These return what was expected, if the value is not that. */
static const char *parse_disk_size(const char *text, int64_t least_bytes, int64_t *size)
{
    uint64_t bytes;
    bool is_valid = parse_size(text, &bytes);

    *size = (int64_t)bytes;
    return is_valid && *size >= least_bytes ? NULL : "a size of 4M or more, such as 10G";
}

static const char *set_recording_option(struct arguments *arguments, enum option_id id,
                                        const char *value, int choice)
{
    struct collector_options *collector = &arguments->collector;
    int64_t fd;

    switch (id) {
    case OPTION_OUTPUT:
        arguments->trace_path = value;
        return NULL;
    case OPTION_CHANNEL:
        collector->channel = value;
        return NULL;
    case OPTION_DURATION:
        return parse_duration(value, &arguments->duration_ns) && arguments->duration_ns
                   ? NULL
                   : "a duration such as 30s, 5m or 1h";
    case OPTION_RUN_NAME:
        collector->run = value;
        return NULL;
    case OPTION_ON_FULL:
        collector->wait_when_full = choice;
        return NULL;
    case OPTION_SHM_BUDGET:
        return parse_size(value, &collector->budget_bytes) &&
                       collector->budget_bytes >= BUDGET_MIN_BYTES
                   ? NULL
                   : "a size of 256K or more, such as 64M";
    case OPTION_SPOOL_LIMIT:
        return parse_disk_size(value, SPOOL_LIMIT_MIN_BYTES, &collector->spool_limit_bytes);
    case OPTION_RETAIN:
        return parse_duration(value, &collector->retention.age_ns) &&
                       collector->retention.age_ns >= HT_SECOND
                   ? NULL
                   : "a duration of 1s or more, such as 30m or 1h";
    case OPTION_MAX_SIZE:
        return parse_disk_size(value, RETENTION_MIN_BYTES, &collector->retention.max_bytes);
    case OPTION_IO:
        collector->io = (enum io_choice)choice;
        return NULL;
    case OPTION_CLOCK:
        collector->avoid_tsc = choice;
        return NULL;
    case OPTION_CONTROL_FD:
        if (!parse_count(value, 0, &fd))
            return "a descriptor's number";
        arguments->control_fd = (int)fd;
        return NULL;
    case OPTION_SHARED:
        arguments->shared_folder = value;
        return NULL;
    case OPTION_CLEAN:
        arguments->wants_cleaning = true;
        return NULL;
    default:
        arguments->quiet = true;
        return NULL;
    }
}

static const char *set_view_option(struct arguments *arguments, enum option_id id,
                                   const char *value, int choice)
{
    struct view_options *view = &arguments->view;
    struct text *filters[] = {&view->filter.run, &view->filter.stage, &view->filter.request};

    switch (id) {
    case OPTION_TO:
        arguments->exporter = choice ? export_prometheus : export_jsonl;
        return NULL;
    case OPTION_FORMAT:
        arguments->format = (enum format)choice;
        return NULL;
    case OPTION_OUT:
        arguments->out_path = value;
        return NULL;
    case OPTION_RUN:
    case OPTION_STAGE:
    case OPTION_REQUEST:
        *filters[id - OPTION_RUN] = text_of(value);
        return NULL;
    case OPTION_SINCE:
    case OPTION_UNTIL:
        return parse_moment(value, id == OPTION_SINCE ? &arguments->since : &arguments->until)
                   ? NULL
                   : "a time such as " TIME_FORMS;
    case OPTION_BY:
        view->by = value;
        return NULL;
    case OPTION_PERCENTILE:
        view->percentile = (enum percentile_method)choice;
        return NULL;
    case OPTION_PAIR:
        return add_pair(arguments, value) ? NULL : "two event names with a colon between them";
    case OPTION_LIMIT:
        return parse_length(value, 1, &view->limit) ? NULL : "a number, 1 or more";
    case OPTION_SHOW:
    case OPTION_NAMES:
    case OPTION_METRIC_NAMES:
        *(id == OPTION_SHOW ? &view->show : &view->names) = value;
        return NULL;
    case OPTION_LISTEN:
        arguments->address = value;
        return NULL;
    case OPTION_WARMUP:
        return parse_length(value, 0, &view->warmup) ? NULL : "a number, 0 or more";
    case OPTION_NO_TIMELINES:
        view->without_timelines = true;
        return NULL;
    default:
        arguments->wants_help = true;
        return NULL;
    }
}

static int set_option(struct arguments *arguments, enum option_id id, const char *value)
{
    const struct option_row *row = &option_rows[id];
    int choice = row->value && row->value[0] >= 'a' ? find_choice(row->value, value) : 0;
    const char *expected = choice < 0 || (row->value && !*value) ? row->value : NULL;

    /* Keeping only the last would look like a filter on both. */
    if (id >= OPTION_RUN && id <= OPTION_BY && arguments->seen_options & UINT64_C(1) << id)
        return usage_error(arguments->command, "--%s may be given only once", row->name);
    arguments->seen_options |= UINT64_C(1) << id;
    if (!expected)
        expected = (id <= OPTION_QUIET ? set_recording_option : set_view_option)(arguments, id,
                                                                                 value, choice);
    if (expected)
        return usage_error(arguments->command, "--%s takes %s, not '%s'", row->name, expected,
                           value);
    return 0;
}

static enum option_id id_of(int code)
{
    enum option_id id = 0;

    if (code >= FIRST_OPTION_CODE)
        return (enum option_id)(code - FIRST_OPTION_CODE);
    while (option_rows[id].letter != code)
        id++;
    return id;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv)
{
    const struct command *command = arguments->command;
    CLEANUP(buffer_free) struct buffer letters = {0};
    struct option options[OPTIONS + 1] = {0};
    size_t count = 0;
    int status = 0;

    /* After the first word of the command to record, the options are that command's. */
    buffer_add(&letters, command->run == command_record ? TEXT("+:") : TEXT(":"));
    for (int id = 0; id < OPTIONS; id++) {
        const struct option_row *row = &option_rows[id];

        if (!(row->set & command->options))
            continue;
        options[count++] =
            (struct option){row->name, row->value != NULL, NULL, FIRST_OPTION_CODE + id};
        if (row->letter)
            buffer_printf(&letters, "%c%s", row->letter, row->value ? ":" : "");
    }
    arguments->control_fd = -1;
    for (int code; !status && (code = getopt_long(argc, argv, buffer_string(&letters), options,
                                                  NULL)) != -1;) {
        if (code == ':')
            status = usage_error(command, "%s needs a value", argv[optind - 1]);
        else if (code == '?' && optopt && optopt < FIRST_OPTION_CODE)
            status = usage_error(command, "%s has no option -%c", command->name, optopt);
        else if (code == '?')
            status = usage_error(command, "%s has no option %s", command->name, argv[optind - 1]);
        else
            status = set_option(arguments, id_of(code), optarg ? optarg : "");
    }
    arguments->operands = argv + optind;
    arguments->operand_count = (size_t)(argc - optind);
    return status;
}

void arguments_print_help(const struct command *command)
{
    printf("usage: hoptrace %s [OPTION...] %s\n\n%s.\n\n", command->name, command->operands,
           command->summary);
    for (const struct option_row *row = option_rows; row < option_rows + OPTIONS; row++) {
        int width;

        if (!(row->set & command->options))
            continue;
        width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");
        width += printf("--%s %s", row->name, row->value ? row->value : "");
        printf("%*s%s\n", width < 31 ? 32 - width : 1, "", row->help);
    }
    if (strstr(command->operands, "SOURCE"))
        puts("\nA SOURCE is a trace, a file of JSON Lines, a folder of those, or - for standard "
             "input.");
    if (command->options & TAKES_FILTERS)
        puts("A TIME is " TIME_FORMS ".");
    printf("\nexample:\n  hoptrace %s %s\n", command->name, command->example);
}

int usage_error(const struct command *command, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    console_say("%s; see `hoptrace %s --help`", message, command->name);
    return EXIT_USAGE;
}
