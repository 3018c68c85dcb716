/* Starts and ends a collector for the command line, and the recover command. */
#include "tools/cli/recording.h"

#include <errno.h>
#include <limits.h>
#include <sys/signalfd.h>
#include <sys/statvfs.h>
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

static uint64_t default_budget_bytes(void)
{
    struct statvfs shm = {0};
    uint64_t bytes =
        statvfs(HT_SHM_DIRECTORY, &shm) == 0 ? (uint64_t)shm.f_blocks * shm.f_frsize / 4 : 0;

    return bytes && bytes < BUDGET_MAX_BYTES ? bytes : BUDGET_MAX_BYTES;
}

int session_start(struct session *session, const struct arguments *arguments,
                  const sigset_t *signals)
{
    sigset_t blocked = *signals;
    int error;

    *session = (struct session){.options = arguments->collector, .quiet = arguments->quiet};
    expand_trace_path(arguments->trace_path, &session->path);
    session->options.trace_path = session->path.at;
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
    if (!error)
        session->signal_bit = collector_watch(session->collector, session->signal_fd);
    return error;
}

void warn_of_losses(const struct trace *trace, uint32_t run, int64_t recording)
{
    CLEANUP(buffer_free) struct buffer lines = {0};
    size_t offset = 0;

    totals_describe_losses(trace, run, recording, &lines);
    for (const char *line; (line = take_line(&lines, &offset));)
        console_warn(line);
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

int command_recover(struct arguments *arguments)
{
    const char *path = arguments->operands[0];
    struct collector_status status;
    int error;

    if (arguments->operand_count != 1)
        return usage_error(arguments->command, "give one trace");
    if (access(path, F_OK) < 0)
        return console_outcome(fail_errno("%s", path));
    if (spool_state_of(path) == SPOOL_LIVE)
        return console_outcome(fail(EBUSY, "%s: its collector is still running", path));
    error = collector_recover(&(struct collector_options){.trace_path = path,
                                                          .notice = console_notice,
                                                          .progress = &console_progress},
                              &status);
    if (!error)
        error = summarize(path, status.recording, arguments->quiet || !status.recording);
    if (!error && !status.recording && !arguments->quiet)
        console_say("%s: there is nothing to recover", path);
    return console_outcome(error);
}
