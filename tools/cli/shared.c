/* Leaves the process that spawned it, picks a file in the folder, and serves the members. */
#include "tools/cli/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/members.h"
#include "storage/failure.h"
#include "tools/cli/console.h"
#include "tools/cli/recording.h"
#include "tools/formats/parts.h"

/* For the folder's last run to let go of trace.db. A member's start waits that long too. */
#define HANDOVER_PATIENCE_NS (2 * HT_SECOND)

struct shared {
    struct arguments arguments;
    const sigset_t *signals;
    const char *folder;
    const char *channel;
    int members_fd;
    int ready_fd;
    struct session session;
};

static int start_on(struct shared *shared, const char *path)
{
    session_free(&shared->session);
    shared->arguments.trace_path = path;
    return session_start(&shared->session, &shared->arguments, shared->signals);
}

/* The members' rings can only go on into the file that their killed collector was writing. */
static bool find_killed_collectors_file(const char *name, struct buffer *path)
{
    struct ht_channel channel;

    if (ht_channel_map(&channel, name, false))
        return false;
    if (channel.control->session)
        buffer_printf(path, "%.*s", (int)sizeof(channel.control->trace_path),
                      channel.control->trace_path);
    ht_channel_abandon(&channel);
    return path->count && spool_state_of(buffer_string(path)) != SPOOL_ABSENT;
}

static int start(struct shared *shared)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    int error = -EBUSY;

    if (find_killed_collectors_file(shared->channel, &path))
        return start_on(shared, buffer_string(&path));
    ht_members_await_endings(shared->folder, shared->channel, HANDOVER_PATIENCE_NS);
    path.count = 0;
    buffer_printf(&path, "%s/" FOLDER_TRACE_NAME, shared->folder);
    /* Taking over another run's trace would switch off the members that still fill its rings. */
    if (spool_state_of(buffer_string(&path)) != SPOOL_ABANDONED ||
        !(ht_members_state_in(shared->folder, shared->channel) &
          (HT_MEMBERS_SERVED | HT_MEMBERS_STRANDED)))
        error = start_on(shared, buffer_string(&path));
    /* The spool's folder is missing if its last writer has removed it just now. */
    if (error != -EBUSY && error != -ENOENT)
        return error;
    path.count = 0;
    parts_new_path(shared->folder, &path);
    return start_on(shared, buffer_string(&path));
}

/* Nobody is left to read messages. Losses are in the trace, and a failure leaves its spool. */
static void release_caller(struct shared *shared)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int fd = 0; null_fd >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null_fd, fd);
    if (null_fd >= 0)
        close(null_fd);
    (void)!write(shared->ready_fd, "+", 1);
    close(shared->ready_fd);
}

static int serve(struct shared *shared)
{
    struct session *session = &shared->session;
    int error = start(shared);

    if (error)
        return error;
    ht_channel_lock(shared->members_fd, HT_MEMBERS_LOCK_READY, F_WRLCK);
    release_caller(shared);
    while (!ht_members_shut_if_empty(shared->members_fd) &&
           !(collector_step(session->collector) & session->signal_bit) &&
           !collector_status(session->collector).lost_files)
        ;
    ht_channel_lock(shared->members_fd, HT_MEMBERS_LOCK_READY, F_UNLCK);
    error = collector_finish(session->collector, &(struct collector_status){0});
    return error ? error : parts_fold(shared->folder);
}

static int be_collector(struct shared *shared)
{
    int status;

    /* Now a kill of the spawner's process group or tree does not take the others' collector. */
    setsid();
    shared->members_fd = ht_members_serve(shared->channel);
    if (shared->members_fd == -EBUSY)
        return 0;
    if (shared->members_fd < 0)
        return console_outcome(fail(-shared->members_fd,
                                    "channel '%s': cannot meet its members: %s", shared->channel,
                                    strerror(-shared->members_fd)));
    status = console_outcome(serve(shared));
    session_free(&shared->session);
    ht_members_dismiss(shared->channel, shared->members_fd);
    return status;
}

static int await_collector(pid_t pid, int ready_fd)
{
    char byte;
    int status;

    if (read(ready_fd, &byte, 1) == 1) {
        printf("%d\n", (int)pid);
        return 0;
    }
    if (waitpid(pid, &status, 0) == pid && WIFEXITED(status))
        return WEXITSTATUS(status);
    return console_outcome(fail(ECHILD, "the collector was killed while it started"));
}

int collect_for_members(const struct arguments *arguments, const sigset_t *signals)
{
    struct shared shared = {.arguments = *arguments,
                            .signals = signals,
                            .folder = arguments->shared_folder,
                            .channel = arguments->collector.channel};
    int ready[2];
    pid_t pid;

    if (arguments->trace_path || arguments->duration_ns || arguments->control_fd >= 0)
        return usage_error(arguments->command,
                           "--shared does not go with -o, --duration or --control-fd");
    /* The spawner may die before it hears back, and may have had children reaped for it. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (pipe2(ready, O_CLOEXEC) < 0 || (pid = fork()) < 0)
        return console_outcome(fail_errno("cannot start a collector"));
    close(ready[pid ? 1 : 0]);
    shared.ready_fd = ready[1];
    return pid ? await_collector(pid, ready[0]) : be_collector(&shared);
}
