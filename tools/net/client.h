/* An HTTP client for one destination, which keeps its connection and tries again. */
#pragma once

#include "storage/text.h"

struct client_options {
    const char *url;              /* http or https; one with a user name or password is refused */
    const char *ca_file;          /* NULL for the system's authorities */
    const char *certificate_file; /* the client's own, if the server wants one; with the next */
    const char *key_file;
    int64_t timeout_ns;                /* of one attempt; 0 for a minute */
    int64_t give_up_ns;                /* how long to keep trying one request; 0 for ever */
    void (*warn)(const char *message); /* hears when an outage begins and ends; may be NULL */
};

/* It lasts until the client's next request. */
struct client_reply {
    int status;
    struct text type;       /* the Content-Type */
    struct text body;       /* decompressed */
    int64_t retry_after_ns; /* 0 if it does not say */
};

struct client_request {
    const char *query; /* added to the URL's own; already escaped; may be NULL */
    const char *type;  /* the Content-Type; may be NULL */
    struct text body;
    bool gzip;
    bool once; /* no second attempt, whatever happens */

    /* Of a status outside 2xx. NULL tries again after 429, 502, 503 and 504. */
    bool (*is_transient)(const struct client_reply *reply);

    /* Appends the reason for a refusal. NULL takes the body as it is. */
    void (*explain)(const struct client_reply *reply, struct buffer *reason);

    /* If set, takes the body of a 2xx reply piece by piece, however long it is. After the first
     * piece there is no second attempt. A nonzero result ends the request, and is returned. */
    int (*receive)(struct text piece, void *context);
    void *context;
};

struct client;

/* Fails with -EDOM if the URL is no good, and names the package if libcurl is missing. */
int client_open(struct client **result, const struct client_options *options);
void client_close(struct client *client);

/* The URL without its query, which is safe to show and to store. */
const char *client_name(const struct client *client);

/* For every later request. A secret's value is blotted out of whatever the server says. */
int client_add_header(struct client *client, struct text name, struct text value, bool is_secret);

/* Returns 0 after a 2xx. Otherwise the message has the cause or the server's reason, and the
 * result is -EPROTO for a refusal, which is in `reply`; -ETIMEDOUT once it gives up; -EINTR if
 * client_is_stopping(); or -EIO for what waiting cannot cure, such as an untrusted certificate.
 * A request that failed may still have been carried out. Redirects are refusals. */
int client_post(struct client *client, const struct client_request *request,
                struct client_reply *reply);

/* Appends what a server said as one short line without secrets. */
void client_add_reason(const struct client *client, struct text said, struct buffer *out);

/* Appends text escaped for a query. */
void client_add_escaped(struct buffer *out, struct text text);

/* Whether SIGINT or SIGTERM is pending, which takes a caller that has blocked them. */
bool client_is_stopping(void);

/* Returns false, at once, if it is stopping. */
bool client_pause(int64_t ns);
