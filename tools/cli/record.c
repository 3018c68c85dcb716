/* The record command: runs a program on a private channel, and stands in for it to its caller. */
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/failure.h"
#include "tools/cli/console.h"
#include "tools/cli/nvtx.h"
#include "tools/cli/recording.h"

#define NVTX_VARIABLE "NVTX_INJECTION64_PATH"

/* As in a shell. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

static const int passed_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                     SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};

static int check_file(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return errno == EACCES && lstat(path, &status) == 0 ? EACCES : ENOENT;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? 0 : EACCES;
}

/* Looks as execvp will, so that a mistyped command leaves no empty run in the trace. */
static int check_program(const char *name)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    const char *at = getenv("PATH");
    int verdict = ENOENT;

    if (strchr(name, '/'))
        return check_file(name);
    for (at = at ? at : "/bin:/usr/bin"; verdict; at++) {
        int bytes = (int)strcspn(at, ":");
        int found;

        path.count = 0;
        buffer_printf(&path, "%.*s%s%s", bytes, at, bytes ? "/" : "", name);
        found = check_file(buffer_string(&path));
        verdict = found == ENOENT ? verdict : found;
        at += bytes;
        if (!*at)
            break;
    }
    return verdict;
}

static int refuse_program(const char *name, int cause)
{
    console_say("%s: %s", name, cause == ENOENT ? "command not found" : strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* Returns the child's pid, or -errno. The child gets the signal mask that record was given. */
static pid_t launch(char **words, const sigset_t *mask, void (*child_handler)(int))
{
    int report[2];
    int cause = 0;
    pid_t pid;

    if (pipe2(report, O_CLOEXEC) < 0)
        return -errno;
    pid = fork();
    if (pid == 0) {
        signal(SIGCHLD, child_handler);
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(words[0], words);
        cause = errno;
        (void)!write(report[1], &cause, sizeof(cause));
        _exit(EXIT_NOT_FOUND);
    }
    cause = pid < 0 ? errno : 0;
    close(report[1]);
    if (pid > 0 && read(report[0], &cause, sizeof(cause)) > 0)
        waitpid(pid, NULL, 0);
    close(report[0]);
    return cause ? -cause : pid;
}

/* Lets the other ends of the pipes see when the command closes them. */
static void release_streams(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (null < 0)
        return;
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
}

static void pass_signals(struct session *session, pid_t child)
{
    struct signalfd_siginfo signal;

    while (read(session->signal_fd, &signal, sizeof(signal)) == sizeof(signal)) {
        /* The terminal signals the whole group, so the command has had those already. A hangup
         * is the exception: it goes to the session's leader alone. */
        bool is_from_terminal = signal.ssi_code == SI_KERNEL && signal.ssi_signo != SIGALRM &&
                                !(signal.ssi_signo == SIGHUP && getsid(0) == getpid());

        /* A batch scheduler follows it with SIGKILL, and may then wipe /dev/shm. */
        if (signal.ssi_signo == SIGTERM)
            collector_hurry(session->collector);
        if (signal.ssi_signo != SIGCHLD && (pid_t)signal.ssi_pid != child &&
            !(is_from_terminal && getpgid(child) == getpgrp()))
            kill(child, (int)signal.ssi_signo);
    }
}

static int collect_until_exit(struct session *session, pid_t child)
{
    bool has_warned = false;
    int status = 0;

    for (;;) {
        unsigned ready = collector_step(session->collector);

        if (!has_warned && collector_status(session->collector).lost_files) {
            console_say("warning: %s or its spool has been deleted or renamed", session->path.at);
            has_warned = true;
        }
        if (!(ready & session->signal_bit))
            continue;
        pass_signals(session, child);
        if (waitpid(child, &status, WNOHANG) == child)
            return status;
    }
}

/* A shell acts on how its child died: Ctrl-C ends a loop only if the child died of SIGINT. */
static int exit_as(int status)
{
    sigset_t one;

    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&one);
    sigaddset(&one, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static int inject_into_nvtx(void)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    const char *former = getenv(NVTX_VARIABLE);
    int error = nvtx_find_library(&path);

    if (error)
        return error;
    if (former && *former && strcmp(former, buffer_string(&path)) != 0)
        console_say("warning: NVTX serves one tool, so %s will hear nothing", former);
    setenv(NVTX_VARIABLE, buffer_string(&path), 1);
    return 0;
}

static int start(struct session *session, struct arguments *arguments)
{
    static char channel[HT_CHANNEL_NAME_MAX_BYTES + 1];
    uint64_t salt = (uint64_t)ht_clock_ns(CLOCK_REALTIME);
    sigset_t signals;

    (void)!getrandom(&salt, sizeof(salt), GRND_NONBLOCK);
    snprintf(channel, sizeof(channel), HT_PRIVATE_PREFIX "%016llx", (unsigned long long)salt);
    arguments->collector.channel = channel;
    setenv("HOPTRACE_CHANNEL", channel, 1);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        sigaddset(&signals, passed_signals[i]);
    return session_start(session, arguments, &signals);
}

/* A job that would run without hoptrace must not fail for want of room to record it. */
static int run_unrecorded(char **words, const sigset_t *mask, void (*child_handler)(int))
{
    console_say("warning: %s; the command runs unrecorded", failure_message());
    unsetenv("HOPTRACE_CHANNEL");
    signal(SIGCHLD, child_handler);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(words[0], words);
    return refuse_program(words[0], errno);
}

int command_record(struct arguments *arguments)
{
    CLEANUP(session_free) struct session session = {0};
    /* While SIGCHLD is ignored, a child leaves no status to wait for. */
    void (*child_handler)(int) = signal(SIGCHLD, SIG_DFL);
    char **words = arguments->operands;
    struct collector_status collected;
    int status = 0;
    pid_t child;
    int error;

    if (!words[0])
        return usage_error(arguments->command, "give the command to record, after --");
    if ((error = check_program(words[0])))
        return refuse_program(words[0], error);
    if (arguments->with_nvtx && (error = inject_into_nvtx()))
        return console_outcome(error);
    if ((error = start(&session, arguments)))
        return error == -ENOMEM ? run_unrecorded(words, &session.old_mask, child_handler)
                                : console_outcome(error);
    child = launch(words, &session.old_mask, child_handler);
    release_streams();
    if (child > 0)
        status = collect_until_exit(&session, child);
    error = session_finish(&session, &collected);
    console_outcome(error);
    if (child < 0)
        return refuse_program(words[0], -child);
    if (!error && !collected.joined)
        console_warn(
            collected.turned_away ? "the command uses a libhoptrace of another version"
            : arguments->with_nvtx && !collected.attached
                ? "nothing was recorded: the command made no NVTX call, and does not use hoptrace"
            : collected.attached ? "the command loaded hoptrace, but recorded nothing"
                                 : "nothing was recorded: the command must use hoptrace, "
                                   "keep HOPTRACE_CHANNEL, and run as this user");
    return error && !status ? EXIT_FAILED : exit_as(status);
}
