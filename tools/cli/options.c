/* The table of options: their help, and what each sets. */
#include "tools/cli/options.h"

#include <limits.h>

enum {
    BUDGET_MIN_BYTES = 256 << 10
};

/* Not every setter needs both the value and its place among the choices. */
#define SETTER(name)                                                                \
    static const char *name(void *field, const char *value __attribute__((unused)), \
                            int choice __attribute__((unused)))

SETTER(set_flag)
{
    *(bool *)field = true;
    return NULL;
}

SETTER(set_switch)
{
    *(bool *)field = choice;
    return NULL;
}

SETTER(set_enum)
{
    *(unsigned *)field = (unsigned)choice;
    return NULL;
}

SETTER(set_string)
{
    *(const char **)field = value;
    return NULL;
}

SETTER(set_text)
{
    *(struct text *)field = text_of(value);
    return NULL;
}

SETTER(set_duration)
{
    int64_t *ns = field;

    return parse_duration(value, ns) && *ns ? NULL : "a duration such as 30s, 5m or 1h";
}

SETTER(set_age)
{
    int64_t *ns = field;

    return parse_duration(value, ns) && *ns >= HT_SECOND
               ? NULL
               : "a duration of 1s or more, such as 30m or 1h";
}

SETTER(set_moment)
{
    return parse_moment(value, field) ? NULL : "a time such as " TIME_FORMS;
}

SETTER(set_budget)
{
    uint64_t *bytes = field;

    return parse_size(value, bytes) && *bytes >= BUDGET_MIN_BYTES
               ? NULL
               : "a size of 256K or more, such as 64M";
}

static const char *set_disk_size(int64_t *size, const char *value, int64_t least_bytes)
{
    uint64_t bytes = 0;
    bool is_valid = parse_size(value, &bytes);

    *size = (int64_t)bytes;
    return is_valid && *size >= least_bytes ? NULL : "a size of 4M or more, such as 10G";
}

SETTER(set_spool_limit)
{
    return set_disk_size(field, value, SPOOL_LIMIT_MIN_BYTES);
}

SETTER(set_max_size)
{
    return set_disk_size(field, value, RETENTION_MIN_BYTES);
}

static bool parse_count(const char *text, int64_t least, size_t *count)
{
    int64_t number = 0;
    bool is_valid = text_to_integer(text_of(text), &number);

    *count = (size_t)number;
    return is_valid && number >= least && number <= INT_MAX;
}

SETTER(set_count)
{
    return parse_count(value, 0, field) ? NULL : "a number, 0 or more";
}

SETTER(set_limit)
{
    return parse_count(value, 1, field) ? NULL : "a number, 1 or more";
}

SETTER(set_descriptor)
{
    size_t fd;

    if (!parse_count(value, 0, &fd))
        return "a descriptor's number";
    *(int *)field = (int)fd;
    return NULL;
}

SETTER(set_share)
{
    double *share = field;
    char *end;

    *share = strtod(value, &end) / 100;
    return end != value && strcmp(end, "%") == 0 && *share > 0 && *share < 1e6
               ? NULL
               : "a percentage such as 10%";
}

SETTER(add_pair)
{
    struct view_options *view = field;
    const char *colon = strchr(value, ':');

    if (!colon || colon == value || !colon[1])
        return "two event names with a colon between them";
    *array_push(&view->pairs) =
        (struct pair_rule){{value, (size_t)(colon - value)}, text_of(colon + 1)};
    return NULL;
}

#define SETS(setter, member) .set = (setter), .field = offsetof(struct arguments, member)

const struct option_row option_rows[] = {
    {"output", "TRACE", "the trace to write or add to; %h is the host name (trace.db)",
     TAKES_TRACE_PATH, SETS(set_string, trace_path), .letter = 'o'},
    {"output", "PATH", "the same as --out", TAKES_PAGE, SETS(set_string, out_path), .letter = 'o'},
    {"channel", "NAME", "the channel to serve (HOPTRACE_CHANNEL)", TAKES_SERVICE,
     SETS(set_string, collector.channel)},
    {"duration", "DURATION", "stop after this long, such as 30s, 5m or 1h", TAKES_SERVICE,
     SETS(set_duration, duration_ns)},
    {"run", "ID", "the run's id (HOPTRACE_RUN, else the Slurm job id, else the time)",
     TAKES_RECORDING, SETS(set_string, collector.run)},
    {"on-full", "drop|wait", "what a worker does when its ring is full (drop, and count it)",
     TAKES_RECORDING, SETS(set_switch, collector.wait_when_full)},
    {"shm-budget", "SIZE", "shared memory to use, such as 64M (a quarter of /dev/shm, up to 512M)",
     TAKES_RECORDING, SETS(set_budget, collector.budget_bytes)},
    {"spool-limit", "SIZE",
     "disk for events that wait to be loaded (--max-size, within 256M to 4G)", TAKES_RECORDING,
     SETS(set_spool_limit, collector.spool_limit_bytes)},
    {"retain", "DURATION", "let events expire after this long, such as 1h", TAKES_RECORDING,
     SETS(set_age, collector.retention.age_ns)},
    {"max-size", "SIZE", "let the oldest events expire to keep the trace within this, such as 10G",
     TAKES_RECORDING, SETS(set_max_size, collector.retention.max_bytes)},
    {"io", "auto|uring|poll", "the I/O back end (auto: io_uring where it is allowed)",
     TAKES_RECORDING, SETS(set_enum, collector.io)},
    {"clock", "auto|monotonic", "what workers stamp with (auto: the TSC where the kernel uses it)",
     TAKES_RECORDING, SETS(set_switch, collector.avoid_tsc)},
    {"nvtx", NULL, "also record the program's NVTX ranges and marks", TAKES_NVTX,
     SETS(set_flag, with_nvtx)},
    {"control-fd", "FD", "a socket: gets a byte once recording; a byte or its closing stops it",
     TAKES_SERVICE, SETS(set_descriptor, control_fd)},
    {"shared", "FOLDER",
     "for event_recorder: record there, in the background, while it has members", TAKES_SERVICE,
     SETS(set_string, shared_folder)},
    {"clean", NULL, "remove orphaned shared memory, saving its events where that can be done",
     TAKES_CLEAN, SETS(set_flag, wants_cleaning)},

    {"to", "jsonl|perfetto|otlp|otlp-proto|prometheus", "the format to write", TAKES_TARGET,
     SETS(set_string, target)},
    {"with-host", NULL, "name the host on every JSON line, so that exports can be merged",
     TAKES_TARGET, SETS(set_flag, view.with_host)},
    {"from", "EVENT", "start at the first such event, such as request_admission", TAKES_STRETCH,
     SETS(set_string, view.from), .is_once = true},
    {"to", "EVENT", "end at the first such event after that, such as 'chunk[stage=tts,kind=audio]'",
     TAKES_STRETCH, SETS(set_string, view.to), .is_once = true},
    {"runs", "A,B", "compare these two runs", TAKES_COMPARISON, SETS(set_string, runs),
     .is_once = true},
    {"fail-over", "PERCENT", "exit with 1 if anything is surely slower by more, such as 10%",
     TAKES_COMPARISON, SETS(set_share, fail_over)},
    {"format", "table|json|csv", "how to print (table)", TAKES_FORMAT, SETS(set_enum, format)},
    {"out", "PATH", "write to this file (standard output)", TAKES_FILTERS,
     SETS(set_string, out_path)},
    {"run", "ID", "only this run", TAKES_FILTERS, SETS(set_text, view.filter.run), .is_once = true},
    {"stage", "NAME", "only this stage, and hops from or to it", TAKES_FILTERS | TAKES_SCREEN,
     SETS(set_text, view.filter.stage), .is_once = true},
    {"request", "ID", "only this request", TAKES_FILTERS, SETS(set_text, view.filter.request),
     .is_once = true},
    {"since", "TIME", "only what starts at or after TIME", TAKES_FILTERS, SETS(set_moment, since),
     .is_once = true},
    {"until", "TIME", "only what starts at or before TIME", TAKES_FILTERS, SETS(set_moment, until),
     .is_once = true},
    {"no-align", NULL, "trust the clocks of different hosts", TAKES_FILTERS | TAKES_ALIGNMENT,
     SETS(set_flag, trusts_clocks)},
    {"by", "KEY", "split rows by pid, host or a label", TAKES_STATISTICS | TAKES_GROUPS,
     SETS(set_string, view.by), .is_once = true},
    {"percentile", "linear|rank", "interpolate, or take sorted[int(n*q)] (linear)",
     TAKES_STATISTICS, SETS(set_enum, view.percentile)},
    {"pair", "OPEN:CLOSE", "also measure from one event to another; may be repeated", TAKES_PAIRS,
     SETS(add_pair, view)},
    {"limit", "N", "print at most N rows", TAKES_LIMIT, SETS(set_limit, view.limit)},
    {"show", "TABLE", "print only this one of the tables", TAKES_SHOW, SETS(set_string, view.show)},
    {"names", "NAME,...", "the spans that count, in any case (FM, LLM, vocoder and four more)",
     TAKES_NAMES, SETS(set_string, view.names)},
    {"names", "SET,...", "for Prometheus, add the metric names of vllm-omni, sglang or both",
     TAKES_METRIC_NAMES, SETS(set_string, view.names)},
    {"listen", "ADDRESS", "PORT on loopback, or HOST:PORT such as 0.0.0.0:9471 (9471)",
     TAKES_ADDRESS, SETS(set_string, address)},
    {"no-page", NULL, "serve only the metrics, which hold no request ids or metadata",
     TAKES_ADDRESS, SETS(set_flag, without_page)},
    {"warmup", "N", "leave out each process's first N frames (0)", TAKES_WARMUP,
     SETS(set_count, view.warmup)},
    {"no-timelines", NULL, "leave the timelines out of the JSON", TAKES_TIMELINES,
     SETS(set_flag, view.without_timelines)},
    {"interval", "DURATION", "how often to refresh (1s)", TAKES_SCREEN,
     SETS(set_duration, interval_ns)},
    {"window", "DURATION", "how far back rates and percentiles reach (10s)", TAKES_SCREEN,
     SETS(set_duration, window_ns)},
    {"once", NULL, "print one screen as text", TAKES_SCREEN, SETS(set_flag, is_once)},

    {"otlp", "URL", "send to this OTLP/HTTP endpoint", TAKES_SHIPPING, SETS(set_string, ship.otlp),
     .is_once = true},
    {"clickhouse", "URL", "the HTTP address of a ClickHouse server", TAKES_SERVER,
     SETS(set_string, ship.clickhouse), .is_once = true},
    {"follow", NULL, "go on sending what the trace gains, until stopped", TAKES_SHIPPING,
     SETS(set_flag, ship.follows)},
    {"interval", "DURATION", "with --follow, the time between batches", TAKES_SHIPPING,
     SETS(set_duration, interval_ns)},
    {"gzip", NULL, "compress what is sent", TAKES_SHIPPING, SETS(set_flag, compresses)},
    {"skip-refused", NULL, "with --otlp, go on without spans that the server calls bad",
     TAKES_SHIPPING, SETS(set_flag, ship.skips_refused)},
    {"state", "PATH", "the file that notes what has been sent (beside the trace)", TAKES_SHIPPING,
     SETS(set_string, ship.state_path)},
    {"give-up", "DURATION", "stop retrying after this long", TAKES_SHIPPING,
     SETS(set_duration, ship.give_up_ns)},
    {"credentials", "FILE", "read the server's credentials from this file", TAKES_SERVER,
     SETS(set_string, ship.credentials_path)},
    {"ca-file", "FILE", "trust these certificates instead of the system's", TAKES_SERVER,
     SETS(set_string, ship.ca_path)},
    {"database", "NAME", "the database in ClickHouse (hoptrace)", TAKES_SERVER,
     SETS(set_string, ship.database)},
    {"cluster", "NAME", "shard the tables over this ClickHouse cluster", TAKES_SHIPPING,
     SETS(set_string, ship.cluster)},
    {"print", "schema|stages|hops", "print that SQL for ClickHouse, and send nothing",
     TAKES_SHIPPING, SETS(set_string, ship.print)},

    {"quiet", NULL, "print only warnings and errors", TAKES_QUIET, SETS(set_flag, quiet),
     .letter = 'q'},
    {"help", NULL, "show this help", UINT_MAX, SETS(set_flag, wants_help), .letter = 'h'},
};

const size_t option_count = COUNT_OF(option_rows);
_Static_assert(COUNT_OF(option_rows) <= OPTIONS_MAX, "each option needs a bit in seen_options");
