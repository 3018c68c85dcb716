/* The serve command: reads what a trace gains, publishes its metrics, and serves its page. */
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/cli/command.h"
#include "tools/cli/console.h"
#include "tools/formats/prometheus.h"
#include "tools/formats/sources.h"
#include "tools/net/site.h"
#include "tools/views/stretch.h"

#define DEFAULT_ADDRESS "9471"
#define PAUSE_MIN_NS HT_SECOND
#define PAUSE_MAX_NS (3 * HT_SECOND)
/* A file's time is coarse, so only an older one proves that nothing was written since. */
#define SETTLED_NS (3 * HT_SECOND)

enum {
    SKIPPED_MAX = 10
};

/* All that changes when there is something to read. */
struct trace_state {
    int64_t changed_ns[2]; /* of the trace and its log */
    int64_t spool;
};

struct server {
    struct arguments *arguments;
    const char *path;
    struct prometheus prometheus;
    struct http_server *http;
    struct site site;
    struct buffer page;
    struct trace_state read_at;
    unsigned skipped;
    bool is_readable;
};

static int64_t changed_ns(const char *path, const char *suffix)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct stat status;

    buffer_printf(&name, "%s%s", path, suffix);
    if (stat(buffer_string(&name), &status) < 0)
        return 0;
    return status.st_mtim.tv_sec * HT_SECOND + status.st_mtim.tv_nsec;
}

static bool needs_reading(struct server *server)
{
    struct trace_state state = {{changed_ns(server->path, ""), changed_ns(server->path, "-wal")},
                                spool_state_of(server->path)};
    int64_t settled_ns = ht_clock_ns(CLOCK_REALTIME) - SETTLED_NS;
    bool is_same = memcmp(&state, &server->read_at, sizeof(state)) == 0;
    bool is_settled = state.changed_ns[0] < settled_ns && state.changed_ns[1] < settled_ns;

    server->read_at = is_settled ? state : (struct trace_state){.spool = -1};
    /* While loading is held up, only the spool grows. */
    return !is_same || !server->is_readable || server->prometheus.cursor.waiting.count ||
           (state.spool == SPOOL_LIVE && ++server->skipped % SKIPPED_MAX == 0);
}

/* Each reading has a connection of its own, which a collector's checkpoints need not wait for. */
static int read_trace(struct server *server)
{
    struct trace *trace = NULL;
    struct view view;
    int error;

    pthread_mutex_lock(&server->site.mutex);
    error = trace_open(&trace, server->path);
    if (!error) {
        view_init(&view, trace, &server->arguments->view, NULL);
        error = prometheus_update(&server->prometheus, &view, ht_clock_ns(CLOCK_MONOTONIC));
        view_free(&view);
        trace_close(trace);
    }
    pthread_mutex_unlock(&server->site.mutex);
    return error;
}

/* A name that a live trace has yet to get is no failure. */
static int check_stretch(const struct server *server)
{
    CLEANUP(stretches_free) struct stretches stretches = {0};
    struct trace *trace = NULL;
    struct view view;
    int error = trace_open(&trace, server->path);

    if (error)
        return error;
    view_init(&view, trace, &server->arguments->view, NULL);
    error = stretches_init(&stretches, &view);
    if (error == -ENOENT)
        console_say("warning: %s", failure_message());
    view_free(&view);
    trace_close(trace);
    return error == -ENOENT ? 0 : error;
}

static void publish(struct server *server)
{
    prometheus_write(&server->prometheus, server->is_readable, &server->page);
    http_publish(server->http, &server->page);
}

static void refresh(struct server *server)
{
    bool was_readable = server->is_readable;

    server->is_readable = read_trace(server) == 0;
    if (was_readable && !server->is_readable)
        console_say("warning: %s; the metrics stand still until it can be read", failure_message());
    else if (!was_readable && server->is_readable)
        console_say("%s can be read again", server->path);
    publish(server);
}

/* It rests four times as long as it has worked, within bounds. */
static void follow(struct server *server, const sigset_t *signals)
{
    int64_t pause_ns = PAUSE_MIN_NS;

    while (sigtimedwait(signals, NULL,
                        &(struct timespec){pause_ns / HT_SECOND, pause_ns % HT_SECOND}) < 0) {
        int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);

        if (needs_reading(server))
            refresh(server);
        pause_ns = 4 * (ht_clock_ns(CLOCK_MONOTONIC) - start_ns);
        pause_ns = pause_ns < PAUSE_MIN_NS ? PAUSE_MIN_NS : pause_ns;
        pause_ns = pause_ns > PAUSE_MAX_NS ? PAUSE_MAX_NS : pause_ns;
    }
}

static int serve(struct server *server)
{
    const char *address = server->arguments->address;
    bool has_page = !server->arguments->without_page;
    sigset_t signals;
    int error = prometheus_init(&server->prometheus, server->arguments->view.names);

    if (!error && access(server->path, R_OK) < 0)
        error = fail_errno("%s", server->path);
    if (!error && !is_database_file(server->path))
        error = fail(EINVAL, "%s: not a trace; `hoptrace import` makes one of JSON Lines",
                     server->path);
    if (!error && (server->arguments->view.from || server->arguments->view.to))
        error = check_stretch(server);
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* The server's thread inherits the mask. The first reading may be long, so a signal ends it. */
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    if (!error)
        error = http_start(&server->http, address ? address : DEFAULT_ADDRESS,
                           has_page ? site_answer : NULL, &server->site);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    if (!error)
        error = read_trace(server);
    if (error)
        return error;
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    server->is_readable = true;
    publish(server);
    console_end_progress();
    if (!server->arguments->quiet)
        console_say("serving %s: %s%s%sits metrics at %smetrics", server->path,
                    has_page ? "its page at " : "", has_page ? http_url(server->http) : "",
                    has_page ? " and " : "", http_url(server->http));
    follow(server, &signals);
    return 0;
}

int command_serve(struct arguments *arguments)
{
    struct server server = {
        .arguments = arguments, .path = arguments->operands[0], .read_at.spool = -1};
    int error;

    if (arguments->operand_count != 1)
        return usage_error(arguments->command, "give one trace");
    arguments->view.filter = (struct query_filter){.since_ns = INT64_MIN, .until_ns = INT64_MAX};
    arguments->view.progress = &console_progress;
    arguments->view.warn = console_warn;
    site_init(&server.site, server.path, &arguments->view);
    error = serve(&server);
    http_stop(server.http);
    site_free(&server.site);
    prometheus_free(&server.prometheus);
    buffer_free(&server.page);
    if (error == -EDOM)
        return usage_error(arguments->command, "%s", failure_message());
    return console_outcome(error);
}
