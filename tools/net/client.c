/* Runs one libcurl transfer at a time, beside a descriptor that signals wake. */
#include "tools/net/client.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <strings.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "proto/clock.h"
#include "storage/failure.h"
#include "tools/net/libcurl.h"
#include "tools/net/secrets.h"
#include "tools/net/url.h"

#define TIMEOUT_NS (60 * HT_SECOND)
#define BACK_OFF_MIN_NS (250 * HT_MS)
#define BACK_OFF_MAX_NS (30 * HT_SECOND)
/* A transfer may finish after a signal, so that the next shipper need not repeat it. */
#define GRACE_NS (2 * HT_SECOND)

enum {
    BODY_MAX_BYTES = 4 << 20,
    RETRY_AFTER_MAX_S = 3600,
};

struct client {
    struct client_options options;
    CURLM *multi;
    CURL *easy;
    struct url url;
    struct buffer headers; /* with a NUL after each */
    struct buffer secrets;
    struct buffer packed;
    struct buffer body;
    char problem[CURL_ERROR_SIZE];

    /* Of the attempt under way. */
    const struct client_request *request;
    struct client_reply *reply;
    bool has_streamed;
    int receive_error;
};

bool client_is_stopping(void)
{
    sigset_t pending;

    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1);
}

/* It is never read, so the signal stays pending for everybody to see. */
static int open_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

bool client_pause(int64_t ns)
{
    struct pollfd signals = {open_signals(), POLLIN, 0};

    ppoll(&signals, 1, &(struct timespec){ns / HT_SECOND, ns % HT_SECOND}, NULL);
    close(signals.fd);
    return !client_is_stopping();
}

static int64_t parse_retry_after(const char *value)
{
    int64_t seconds;

    value += strspn(value, " \t");
    if (isdigit((unsigned char)*value))
        seconds = strtoll(value, NULL, 10);
    else
        seconds = curl.getdate(value, NULL) - time(NULL);
    return seconds < 0 ? 0
                       : (seconds < RETRY_AFTER_MAX_S ? seconds : RETRY_AFTER_MAX_S) * HT_SECOND;
}

static size_t take_header(char *at, size_t one, size_t bytes, void *context)
{
    static const char name[] = "Retry-After:";
    struct client *client = context;

    if (bytes >= sizeof(name) && strncasecmp(at, name, strlen(name)) == 0) {
        char *line = text_copy((struct text){at, bytes});

        client->reply->retry_after_ns = parse_retry_after(line + strlen(name));
        free(line);
    }
    return one * bytes;
}

static int status_of(const struct client *client)
{
    long status = 0;

    curl.easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t take_body(char *at, size_t one, size_t bytes, void *context)
{
    struct client *client = context;
    const struct client_request *request = client->request;

    if (request->receive && status_of(client) / 100 == 2) {
        client->has_streamed = true;
        client->receive_error = request->receive((struct text){at, bytes}, request->context);
        return client->receive_error ? 0 : one * bytes;
    }
    if (client->body.count + bytes > BODY_MAX_BYTES)
        client->receive_error = fail(EIO, "%s: its answer is longer than %d MiB; check the URL",
                                     client->url.name.at, BODY_MAX_BYTES >> 20);
    else
        buffer_add(&client->body, (struct text){at, bytes});
    return client->receive_error ? 0 : one * bytes;
}

static int set_up(struct client *client)
{
    const struct client_options *options = &client->options;
    const struct {
        CURLoption option;
        const char *path;
    } files[] = {{CURLOPT_CAINFO, options->ca_file},
                 {CURLOPT_SSLCERT, options->certificate_file},
                 {CURLOPT_SSLKEY, options->key_file}};
    long timeout_ms = ((options->timeout_ns ? options->timeout_ns : TIMEOUT_NS) - 1) / HT_MS + 1;
    CURL *easy = client->easy = curl.easy_init();

    client->multi = curl.multi_init();
    if (!easy || !client->multi)
        return fail(EIO, "libcurl could not start");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i].path && access(files[i].path, R_OK) < 0)
            return fail_errno("%s", files[i].path);
        if (files[i].path)
            curl.easy_setopt(easy, files[i].option, files[i].path);
    }
    if (options->ca_file)
        curl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, timeout_ms);
    curl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl.easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl.easy_setopt(easy, CURLOPT_USERAGENT, "hoptrace/" HOPTRACE_VERSION);
    curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, client->problem);
    curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(easy, CURLOPT_HEADERDATA, client);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, client);
    return 0;
}

int client_open(struct client **result, const struct client_options *options)
{
    struct client *client;
    int error = libcurl_acquire();

    if (error)
        return error;
    client = allocate_zeroed(sizeof(*client));
    client->options = *options;
    error = url_read(&client->url, options->url, &client->secrets);
    if (!error)
        error = set_up(client);
    if (error)
        client_close(client);
    else
        *result = client;
    return error;
}

void client_close(struct client *client)
{
    if (!client)
        return;
    curl.easy_cleanup(client->easy);
    curl.multi_cleanup(client->multi);
    libcurl_release();
    url_free(&client->url);
    buffer_free(&client->headers);
    buffer_free(&client->secrets);
    buffer_free(&client->packed);
    buffer_free(&client->body);
    free(client);
}

const char *client_name(const struct client *client)
{
    return client->url.name.at;
}

int client_add_header(struct client *client, struct text name, struct text value, bool is_secret)
{
    bool is_good = name.bytes > 0;

    for (size_t i = 0; i < name.bytes; i++)
        is_good &= isgraph((unsigned char)name.at[i]) && !strchr("\"(),/:;<=>?@[\\]{}", name.at[i]);
    if (!is_good)
        return fail(EINVAL, "a header's name is empty, or has a space or a separator in it");
    for (size_t i = 0; i < value.bytes; i++) {
        if (iscntrl((unsigned char)value.at[i]) && value.at[i] != '\t')
            return fail(EINVAL, "the value for the header %.*s has a control character in it",
                        (int)name.bytes, name.at);
    }
    buffer_add(&client->headers, name);
    /* libcurl takes "Name:" as a wish to leave the header out. */
    buffer_add(&client->headers, value.bytes ? TEXT(": ") : TEXT(";"));
    buffer_add(&client->headers, value);
    buffer_add_byte(&client->headers, '\0');
    if (is_secret)
        secrets_add(&client->secrets, value);
    return 0;
}

void client_add_reason(const struct client *client, struct text said, struct buffer *out)
{
    secrets_blot(&client->secrets, said, out);
}

static struct text pack(struct buffer *packed, struct text body)
{
    z_stream stream = {.next_in = (const Bytef *)body.at, .avail_in = (uInt)body.bytes};

    /* It can fail only for lack of memory. The 16 asks for gzip's wrapper. */
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY))
        abort();
    stream.avail_out = (uInt)deflateBound(&stream, body.bytes);
    stream.next_out = (Bytef *)buffer_room(packed, stream.avail_out);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return (struct text){packed->at, stream.total_out};
}

/* Returns the headers, to be freed after the request. */
static struct curl_slist *prepare(struct client *client, const struct client_request *request)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    struct text body = request->gzip ? pack(&client->packed, request->body) : request->body;
    /* Asking leave to send the body would cost a round trip. */
    struct curl_slist *headers = curl.slist_append(NULL, "Expect:");

    buffer_printf(&line, "Content-Type: %s", request->type ? request->type : "text/plain");
    headers = curl.slist_append(headers, buffer_string(&line));
    if (request->gzip)
        headers = curl.slist_append(headers, "Content-Encoding: gzip");
    for (size_t at = 0; at < client->headers.count; at += strlen(client->headers.at + at) + 1)
        headers = curl.slist_append(headers, client->headers.at + at);
    line.count = 0;
    buffer_add(&line, buffer_text(&client->url.whole));
    if (request->query)
        buffer_printf(&line, "%c%s", strchr(client->url.whole.at, '?') ? '&' : '?', request->query);
    curl.easy_setopt(client->easy, CURLOPT_URL, buffer_string(&line));
    curl.easy_setopt(client->easy, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(client->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.bytes);
    curl.easy_setopt(client->easy, CURLOPT_POSTFIELDS, body.at ? body.at : "");
    return headers;
}

static CURLcode transfer(struct client *client)
{
    struct curl_waitfd signals = {open_signals(), CURL_WAIT_POLLIN, 0};
    int64_t deadline_ns = INT64_MAX;
    CURLcode code = CURLE_ABORTED_BY_CALLBACK;
    const CURLMsg *message;
    int running = 1;

    curl.multi_add_handle(client->multi, client->easy);
    while (curl.multi_perform(client->multi, &running) == CURLM_OK && running &&
           ht_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        if (deadline_ns == INT64_MAX && client_is_stopping())
            deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + GRACE_NS;
        curl.multi_poll(client->multi, &signals, deadline_ns == INT64_MAX, 200, NULL);
    }
    message = curl.multi_info_read(client->multi, &running);
    if (message)
        code = message->data.result;
    curl.multi_remove_handle(client->multi, client->easy);
    close(signals.fd);
    return code;
}

/* Returns -EAGAIN if waiting may help. */
static int fail_unanswered(const struct client *client, CURLcode code)
{
    static const struct {
        CURLcode code;
        const char *advice;
    } lasting[] = {
        {CURLE_PEER_FAILED_VERIFICATION,
         "check the host's name, or give the authority's certificate with --ca-file"},
        {CURLE_SSL_CACERT_BADFILE, "--ca-file takes certificates as PEM"},
        {CURLE_SSL_CERTPROBLEM, "check the client's certificate and key"},
        {CURLE_UNSUPPORTED_PROTOCOL, "check that the port is one for HTTP"},
        {CURLE_WEIRD_SERVER_REPLY, "check that the port is one for HTTP"},
        {CURLE_BAD_CONTENT_ENCODING, "check the URL"},
        {CURLE_URL_MALFORMAT, "check the URL"},
    };
    static const char bad_proxy[] = "Unsupported proxy";
    CLEANUP(buffer_free) struct buffer cause = {0};

    /* libcurl goes on to quote the proxy's URL, password and all. */
    if (strncmp(client->problem, bad_proxy, strlen(bad_proxy)) == 0)
        return fail(EIO,
                    "%s: libcurl cannot use the proxy in http_proxy, https_proxy or all_proxy; "
                    "write it as http://HOST:PORT",
                    client->url.name.at);
    client_add_reason(
        client, text_of(*client->problem ? client->problem : curl.easy_strerror(code)), &cause);
    for (size_t i = 0; i < COUNT_OF(lasting); i++) {
        if (lasting[i].code == code)
            return fail(EIO, "%s: %s; %s", client->url.name.at, buffer_string(&cause),
                        lasting[i].advice);
    }
    return fail(client->has_streamed ? EIO : EAGAIN, "%s: %s", client->url.name.at,
                buffer_string(&cause));
}

static int fail_refused(const struct client *client)
{
    CLEANUP(buffer_free) struct buffer said = {0};
    CLEANUP(buffer_free) struct buffer reason = {0};
    const struct client_request *request = client->request;
    const struct client_reply *reply = client->reply;
    int status = reply->status;
    bool is_transient = request->is_transient ? request->is_transient(reply)
                                              : status == 429 || (status >= 502 && status <= 504);

    if (status / 100 == 3)
        buffer_add(&said, TEXT("a redirect, which is not followed; give the final URL"));
    else if (request->explain)
        request->explain(reply, &said);
    else
        buffer_add(&said, reply->body);
    client_add_reason(client, buffer_text(&said), &reason);
    return fail(is_transient ? EAGAIN : EPROTO, "%s: HTTP %d%s%s", client->url.name.at, status,
                reason.count ? ": " : "", buffer_string(&reason));
}

static int attempt(struct client *client)
{
    struct client_reply *reply = client->reply;
    const char *type = NULL;
    CURLcode code;

    *reply = (struct client_reply){0};
    client->body.count = 0;
    client->has_streamed = false;
    client->receive_error = 0;
    code = client_is_stopping() ? CURLE_ABORTED_BY_CALLBACK : transfer(client);
    if (client->receive_error)
        return client->receive_error;
    if (code && client_is_stopping())
        return fail(EINTR, "interrupted");
    if (code)
        return fail_unanswered(client, code);
    curl.easy_getinfo(client->easy, CURLINFO_CONTENT_TYPE, &type);
    reply->status = status_of(client);
    reply->type = text_of(type ? type : "");
    reply->body = (struct text){buffer_string(&client->body), client->body.count};
    return reply->status / 100 == 2 ? 0 : fail_refused(client);
}

/* From a half to the whole of it, so that a fleet does not come back all at once. */
static int64_t with_jitter(int64_t ns)
{
    uint64_t chance = 0;

    if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
        chance = (uint64_t)ht_clock_ns(CLOCK_MONOTONIC);
    return ns - (int64_t)(chance % (uint64_t)(ns / 2));
}

static void warn(const struct client *client, const char *subject, const char *news)
{
    CLEANUP(buffer_free) struct buffer message = {0};

    buffer_printf(&message, "%s%s", subject, news);
    if (client->options.warn)
        client->options.warn(buffer_string(&message));
}

static int try_again(struct client *client, int64_t start_ns)
{
    int64_t give_up_ns = client->options.give_up_ns ? client->options.give_up_ns : INT64_MAX;
    int64_t back_off_ns = BACK_OFF_MIN_NS;
    int error = -EAGAIN;

    while (error == -EAGAIN) {
        int64_t left_ns = give_up_ns - (ht_clock_ns(CLOCK_MONOTONIC) - start_ns);
        int64_t pause_ns = client->reply->retry_after_ns + with_jitter(back_off_ns);

        if (left_ns <= client->reply->retry_after_ns)
            return fail(ETIMEDOUT, "%s; gave up, and --give-up says how long to keep trying",
                        failure_message());
        if (back_off_ns == BACK_OFF_MIN_NS)
            warn(client, failure_message(), "; trying again");
        client_pause(pause_ns < left_ns ? pause_ns : left_ns);
        back_off_ns = 2 * back_off_ns < BACK_OFF_MAX_NS ? 2 * back_off_ns : BACK_OFF_MAX_NS;
        error = attempt(client);
    }
    if (!error)
        warn(client, client->url.name.at, " answers again");
    return error;
}

int client_post(struct client *client, const struct client_request *request,
                struct client_reply *reply)
{
    struct curl_slist *headers = prepare(client, request);
    int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int error;

    client->request = request;
    client->reply = reply;
    error = attempt(client);
    if (error == -EAGAIN && !client->receive_error)
        error =
            request->once ? (reply->status ? -EPROTO : -ETIMEDOUT) : try_again(client, start_ns);
    curl.slist_free_all(headers);
    return error;
}
