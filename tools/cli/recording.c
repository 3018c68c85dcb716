/* Starts and ends a collector for the command line, and the recover command. */
#include "tools/cli/recording.h"

#include <errno.h>
#include <limits.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "storage/failure.h"
#include "tools/cli/console.h"
#include "tools/views/totals.h"

#define BUDGET_MAX_BYTES (UINT64_C(512) << 20)

void expand_trace_path(const char *pattern, struct buffer *path)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    for (const char *at = pattern ? pattern : "trace.db"; *at; at++) {
        bool is_host = at[0] == '%' && at[1] == 'h';

        buffer_add(path, is_host ? text_of(host) : (struct text){at, 1});
        at += is_host;
    }
    buffer_string(path);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static void choose_run(struct session *session)
{
    struct collector_options *options = &session->options;
    time_t now = time(NULL);
    struct tm local;

    if (!options->run)
        options->run = variable("HOPTRACE_RUN");
    options->may_join_run = options->run;
    if (!options->run)
        options->run = variable("SLURM_JOB_ID");
    if (options->run)
        return;
    session->run.count = strftime(buffer_room(&session->run, 64), 64, "run_%Y%m%d_%H%M%S",
                                  localtime_r(&now, &local));
    options->run = buffer_string(&session->run);
}

uint64_t default_budget_bytes(void)
{
    uint64_t bytes = ht_shm_space().total_bytes / 4;

    return bytes && bytes < BUDGET_MAX_BYTES ? bytes : BUDGET_MAX_BYTES;
}

static void tell_of_filesystem(const struct session *session)
{
    const char *kind = filesystem_of(session->path.at).shared_kind;

    if (kind && !session->quiet)
        console_say("%s is on %s, where SQLite's WAL is not safe; it gets a rollback journal, and "
                    "a reader holds up loading",
                    session->path.at, kind);
}

int session_start(struct session *session, const struct arguments *arguments,
                  const sigset_t *signals)
{
    sigset_t blocked = *signals;
    int error;

    *session = (struct session){.options = arguments->collector, .quiet = arguments->quiet};
    /* A shared folder's name is no pattern: its members have been told the path. */
    if (arguments->shared_folder)
        buffer_add(&session->path, text_of(arguments->trace_path));
    else
        expand_trace_path(arguments->trace_path, &session->path);
    session->options.trace_path = buffer_string(&session->path);
    session->options.notice = console_notice;
    session->options.progress = &console_progress;
    if (!session->options.budget_bytes)
        session->options.budget_bytes = default_budget_bytes();
    choose_run(session);
    /* A closed standard error or a file size limit is an error to handle, not a reason to die. */
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &session->old_mask);
    session->signal_fd = signalfd(-1, signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (session->signal_fd < 0)
        return fail_errno("cannot watch for signals");
    error = collector_start(&session->collector, &session->options);
    if (error)
        return error;
    session->signal_bit = collector_watch(session->collector, session->signal_fd);
    tell_of_filesystem(session);
    return 0;
}

void warn_of_losses(const struct trace *trace, uint32_t run, int64_t recording)
{
    CLEANUP(buffer_free) struct buffer lines = {0};
    size_t offset = 0;

    totals_describe_losses(trace, run, recording, &lines);
    for (const char *line; (line = take_line(&lines, &offset));)
        console_warn(line);
}

void warn_of_long_requests(const struct trace *trace)
{
    if (trace->long_requests)
        console_say("warning: %s %s more than %s events or spans, and the SQL views requests, "
                    "intervals and hops cover only that many; the commands cover all, as does a "
                    "copy made by `hoptrace import`",
                    grouped(trace->long_requests).text,
                    plural(trace->long_requests, "request has", "requests have"),
                    grouped(HT_LIVE_PAIRED_MAX).text);
}

static int summarize(const char *path, int64_t recording, bool quiet)
{
    CLEANUP(buffer_free) struct buffer counts = {0};
    struct trace *trace;
    struct totals totals;
    int error = trace_open(&trace, path);

    if (error)
        return error;
    totals = totals_of(trace, 0, recording);
    totals_describe(&totals, &counts);
    if (!quiet && (size_t)recording < trace->recordings.count)
        console_say("%s has %s in run %s%s", path, buffer_string(&counts),
                    trace->recordings.at[recording].run_name.at,
                    totals.dropped ? "" : "; nothing dropped");
    warn_of_losses(trace, 0, recording);
    warn_of_long_requests(trace);
    trace_close(trace);
    return 0;
}

int session_finish(struct session *session, struct collector_status *status)
{
    int error = collector_finish(session->collector, status);

    return error ? error : summarize(session->path.at, status->recording, session->quiet);
}

void session_free(struct session *session)
{
    if (session->signal_fd > 0)
        close(session->signal_fd);
    buffer_free(&session->path);
    buffer_free(&session->run);
}

int recover_trace(const char *path, bool quiet)
{
    struct collector_status status;
    sigset_t blocked;
    int error;

    if (spool_state_of(path) != SPOOL_ABANDONED && access(path, F_OK) < 0)
        return fail_errno("%s", path);
    if (spool_state_of(path) == SPOOL_LIVE)
        return fail(EBUSY, "%s: its collector is still running", path);
    if (spool_state_of(path) == SPOOL_LIVE_UNLOCKED && !quiet)
        console_say("%s: waiting up to 10 s, to be sure that its collector is dead", path);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    error = collector_recover(&(struct collector_options){.trace_path = path,
                                                          .notice = console_notice,
                                                          .progress = &console_progress},
                              &status);
    if (!error)
        error = summarize(path, status.recording, quiet || !status.recording);
    if (!error && !status.recording && !quiet)
        console_say("%s: there is nothing to recover", path);
    return error;
}

int command_recover(struct arguments *arguments)
{
    if (arguments->operand_count != 1)
        return usage_error(arguments->command, "give one trace");
    return console_outcome(recover_trace(arguments->operands[0], arguments->quiet));
}
