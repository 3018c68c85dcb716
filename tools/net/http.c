/* libmicrohttpd is loaded at run time, so that only `serve` needs it and its TLS stack. */
#include "tools/net/http.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>
#include <unistd.h>

#include "storage/failure.h"
#include "tools/dynamic/library.h"

#define LIBRARY "libmicrohttpd.so.12"

enum {
    CONNECTIONS_MAX = 256,
    IDLE_MAX_S = 120,
};

#define FUNCTIONS(X)               \
    X(start_daemon)                \
    X(stop_daemon)                 \
    X(create_response_from_buffer) \
    X(add_response_header)         \
    X(lookup_connection_value)     \
    X(queue_response)              \
    X(destroy_response)

#define DECLARE(name) __typeof__(MHD_##name) *name; /* NOLINT(bugprone-macro-parentheses) */

static struct {
    FUNCTIONS(DECLARE)
} mhd;

struct http_server {
    struct MHD_Daemon *daemon;
    struct buffer url;
    bool is_on_loopback;
    http_site *site;
    void *context;
    pthread_mutex_t mutex;
    struct MHD_Response *page; /* the library counts its users, so scrapes share one copy */
};

static int load_library(void)
{
#define SYMBOL(name) {"MHD_" #name, &mhd.name},
    static const struct library_symbol symbols[] = {FUNCTIONS(SYMBOL)};

    if (library_load(LIBRARY, symbols, COUNT_OF(symbols)) == 0)
        return 0;
    return fail(ENOENT,
                "serve needs libmicrohttpd: %s; on Debian or Ubuntu: apt install "
                "libmicrohttpd12",
                failure_message());
}

static struct MHD_Response *new_response(struct text body, const char *type)
{
    struct MHD_Response *response =
        mhd.create_response_from_buffer(body.bytes, (void *)body.at, MHD_RESPMEM_MUST_COPY);

    if (response) {
        mhd.add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
        mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
    }
    return response;
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, struct text body,
                             const char *type)
{
    struct MHD_Response *response = new_response(body, type);
    enum MHD_Result result;

    if (!response)
        return MHD_NO;
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        mhd.add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    mhd.add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    result = mhd.queue_response(connection, status, response);
    mhd.destroy_response(response);
    return result;
}

static enum MHD_Result say(struct MHD_Connection *connection, unsigned status, const char *text)
{
    return reply(connection, status, text_of(text), "text/plain; charset=utf-8");
}

/* Any web site can point a name of its own at loopback, and a browser would then let it read. */
static bool names_no_other_site(const char *host)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct in_addr address;

    if (!host || host[0] == '[')
        return true;
    buffer_add(&name, (struct text){host, strcspn(host, ":")});
    return strcasecmp(buffer_string(&name), "localhost") == 0 ||
           inet_pton(AF_INET, name.at, &address) == 1;
}

static enum MHD_Result ask_site(const struct http_server *server, struct MHD_Connection *connection,
                                const char *path)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    struct http_question question = {
        path, text_of(mhd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "id"))};
    const char *type = NULL;
    int error;

    if (!server->site)
        return say(connection, strcmp(path, "/") ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK,
                   "hoptrace serves /metrics.\n");
    if (server->is_on_loopback && !names_no_other_site(mhd.lookup_connection_value(
                                      connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST)))
        return say(connection, MHD_HTTP_FORBIDDEN,
                   "On loopback, the page is served only as localhost or by its address.\n");
    error = server->site(&question, &body, &type, server->context);
    if (error)
        return say(connection, error == -ENOENT ? MHD_HTTP_NOT_FOUND : MHD_HTTP_SERVICE_UNAVAILABLE,
                   failure_message());
    return reply(connection, MHD_HTTP_OK, buffer_text(&body), type);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **request)
{
    struct http_server *server = context;
    enum MHD_Result result;

    (void)version;
    (void)upload;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return say(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are served.\n");
    /* The first call has only the headers; an answer then would close the connection. */
    if (!*request || *upload_bytes) {
        *request = server;
        *upload_bytes = 0;
        return MHD_YES;
    }
    if (strcmp(path, "/metrics") != 0)
        return ask_site(server, connection, path);
    pthread_mutex_lock(&server->mutex);
    result = server->page ? mhd.queue_response(connection, MHD_HTTP_OK, server->page)
                          : say(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                                "The trace is being read for the first time.\n");
    pthread_mutex_unlock(&server->mutex);
    return result;
}

static int resolve(const char *address, struct addrinfo **found)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    struct text host = {address, colon ? (size_t)(colon - address) : 0};
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    bool has_brackets = host.bytes > 2 && host.at[0] == '[' && host.at[host.bytes - 1] == ']';
    int64_t number;
    int code;

    if (!text_to_integer(text_of(port), &number) || number < 0 || number > UINT16_MAX ||
        (!has_brackets && memchr(host.at, ':', host.bytes)))
        return fail(EDOM, "--listen takes PORT, HOST:PORT or [IPV6]:PORT, not '%s'", address);
    if (has_brackets)
        host = (struct text){host.at + 1, host.bytes - 2};
    buffer_add(&name, host.bytes ? host : TEXT("127.0.0.1"));
    code = getaddrinfo(buffer_string(&name), port, &hints, found);
    return code ? fail(EINVAL, "cannot listen on %s: %s", address, gai_strerror(code)) : 0;
}

/* Returns the socket, which the library cannot be left to make: it would not say why it failed. */
static int listen_on(const char *address, struct http_server *server)
{
    struct sockaddr_storage bound = {0};
    socklen_t bytes = sizeof(bound);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    struct addrinfo *found = NULL;
    int error = resolve(address, &found);
    int fd;

    if (error || !found)
        return error;
    fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &bytes) < 0)
        error =
            fail(errno, "cannot listen on %s: %s; give another --listen", address, strerror(errno));
    freeaddrinfo(found);
    if (error && fd >= 0)
        close(fd);
    if (error)
        return error;
    getnameinfo((struct sockaddr *)&bound, bytes, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    buffer_printf(&server->url, bound.ss_family == AF_INET6 ? "http://[%s]:%s/" : "http://%s:%s/",
                  host, port);
    buffer_string(&server->url);
    server->is_on_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    return fd;
}

int http_start(struct http_server **result, const char *address, http_site *site, void *context)
{
    struct http_server *server = allocate_zeroed(sizeof(*server));
    int fd = listen_on(address, server);
    int error = fd < 0 ? fd : load_library();

    pthread_mutex_init(&server->mutex, NULL);
    server->site = site;
    server->context = context;
    /* A thread for each connection, so that no scrape waits while a page is made. */
    if (!error)
        server->daemon = mhd.start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL,
            NULL, answer, server, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
            (unsigned)CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_MAX_S,
            MHD_OPTION_END);
    else if (fd >= 0)
        close(fd);
    if (!error && !server->daemon)
        error = fail(EIO, "libmicrohttpd could not start serving on %s", address);
    if (error)
        http_stop(server);
    else
        *result = server;
    return error;
}

const char *http_url(const struct http_server *server)
{
    return server->url.at;
}

void http_publish(struct http_server *server, struct buffer *page)
{
    struct MHD_Response *fresh =
        new_response(buffer_text(page), "text/plain; version=0.0.4; charset=utf-8");
    struct MHD_Response *stale;

    page->count = 0;
    pthread_mutex_lock(&server->mutex);
    stale = server->page;
    server->page = fresh;
    pthread_mutex_unlock(&server->mutex);
    if (stale)
        mhd.destroy_response(stale);
}

void http_stop(struct http_server *server)
{
    if (!server)
        return;
    if (server->daemon)
        mhd.stop_daemon(server->daemon);
    if (server->page)
        mhd.destroy_response(server->page);
    pthread_mutex_destroy(&server->mutex);
    buffer_free(&server->url);
    free(server);
}
