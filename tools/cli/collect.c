/* The collect command: serves a named channel until it is told to stop. */
#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "collector/decoder.h"
#include "collector/survey.h"
#include "tools/cli/console.h"
#include "tools/cli/recording.h"
#include "tools/cli/shared.h"
#include "tools/views/totals.h"

#define PATIENCE_NS (5 * HT_SECOND)

enum {
    OTHER_CHANNELS_MAX = 5
};

static void add_other_channels(struct buffer *message, const char *own)
{
    struct survey survey;
    int count = 0;

    if (survey_take(&survey))
        return;
    for (size_t i = 0; i < survey.count && count < OTHER_CHANNELS_MAX; i++) {
        const struct sighting *channel = &survey.at[i];

        if (channel->state != CHANNEL_ORPHANED && !ht_channel_name_is_private(channel->name) &&
            strcmp(channel->name, own) != 0)
            buffer_printf(message, "%s%s",
                          count++ ? ", " : "; other channels here: ", channel->name);
    }
    survey_free(&survey);
}

/* Under systemd's Type=notify, this lets the units that are ordered after the collector start. */
static void tell_service_manager(void)
{
    static const char ready[] = "READY=1";
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t bytes = path ? strlen(path) : 0;
    int fd;

    if (!bytes || bytes >= sizeof(address.sun_path) ||
        (fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0)
        return;
    memcpy(address.sun_path, path, bytes);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    sendto(fd, ready, strlen(ready), MSG_NOSIGNAL | MSG_DONTWAIT, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + bytes));
    close(fd);
}

/* A service may run for months before its summary, so it says when each kind of loss begins. */
static void warn_of_new_losses(unsigned causes)
{
    for (enum ht_loss cause = 0; cause < HT_LOSS_CAUSES; cause++) {
        const char *name = decoder_loss_name(cause);

        /* The collector has warned of a full spool, and span ends go with the drops around them. */
        if (causes & 1U << cause && name && cause != HT_LOSS_SPOOL_FULL &&
            cause != HT_LOSS_SPAN_END)
            console_say("warning: losses have begun (%s): %s", name, totals_explain(name));
    }
}

static void explain_silence(const char *channel, struct collector_status status)
{
    CLEANUP(buffer_free) struct buffer message = {0};

    buffer_printf(&message, "no worker has joined channel '%s': ", channel);
    if (status.turned_away) {
        buffer_add(&message, TEXT("one tried, but has a libhoptrace of another version"));
    } else if (status.attached) {
        buffer_add(&message, TEXT("a program has attached to it, but has recorded nothing"));
    } else {
        buffer_printf(&message,
                      "workers must start with HOPTRACE_CHANNEL=%s, as this user, and "
                      "share this " HT_SHM_DIRECTORY,
                      channel);
        add_other_channels(&message, channel);
    }
    console_warn(buffer_string(&message));
}

/* Returns whether it has explained a silence. */
static bool serve(struct session *session, const struct arguments *arguments)
{
    int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);
    unsigned stop_bits = session->signal_bit;
    bool explained = arguments->control_fd >= 0;
    unsigned warned_causes = arguments->control_fd >= 0 ? ~0U : 0;

    if (arguments->control_fd < 0) {
        tell_service_manager();
    } else {
        stop_bits |= collector_watch(session->collector, arguments->control_fd);
        (void)!write(arguments->control_fd, "+", 1);
    }
    /* The time is from before the step, whose drain then has seen whoever joined by that time. */
    for (int64_t elapsed_ns = 0; !(collector_step(session->collector) & stop_bits);) {
        struct collector_status status = collector_status(session->collector);

        warn_of_new_losses(status.loss_causes & ~warned_causes);
        warned_causes |= status.loss_causes;
        if (!explained && !status.joined && elapsed_ns >= PATIENCE_NS) {
            explain_silence(session->options.channel, status);
            explained = true;
        }
        elapsed_ns = ht_clock_ns(CLOCK_MONOTONIC) - start_ns;
        if (status.lost_files || (arguments->duration_ns && elapsed_ns >= arguments->duration_ns))
            break;
    }
    return explained;
}

int command_collect(struct arguments *arguments)
{
    CLEANUP(session_free) struct session session = {0};
    const char **channel = &arguments->collector.channel;
    struct collector_status status;
    struct sigaction hangup;
    sigset_t signals;
    bool explained;
    int error;

    if (arguments->operand_count)
        return usage_error(arguments->command, "unexpected '%s'; to run a command, use record",
                           arguments->operands[0]);
    if (!*channel && !(*channel = getenv("HOPTRACE_CHANNEL")))
        return usage_error(arguments->command, "say which channel, with --channel NAME");
    if (!ht_channel_name_is_valid(*channel))
        return usage_error(arguments->command,
                           "--channel takes 1 to %d letters, digits, '.', '_' or '-', not '%s'",
                           HT_CHANNEL_NAME_MAX_BYTES, *channel);
    if (arguments->control_fd >= 0 && fcntl(arguments->control_fd, F_GETFD) < 0)
        return usage_error(arguments->command, "--control-fd %d is not open",
                           arguments->control_fd);
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Under nohup, a hangup is no reason to stop. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    if (arguments->shared_folder)
        return collect_for_members(arguments, &signals);
    error = session_start(&session, arguments, &signals);
    if (error)
        return console_outcome(error);
    if (!arguments->quiet)
        console_say("recording channel '%s' into %s", *channel, session.path.at);
    explained = serve(&session, arguments);
    error = session_finish(&session, &status);
    if (!error && !explained && !status.joined)
        explain_silence(*channel, status);
    return console_outcome(error);
}
