/* A server of /metrics, and of a site beside it, on threads of its own. */
#pragma once

#include "storage/text.h"

struct http_server;

struct http_question {
    const char *path;
    struct text id; /* the parameter of that name, or absent */
};

/* Appends the body and gives its type, or fails; -ENOENT is a 404. Calls may come at once. */
typedef int http_site(const struct http_question *question, struct buffer *body, const char **type,
                      void *context);

/* `address` is PORT, HOST:PORT or [IPV6]:PORT; the host is loopback unless it is given, and port 0
 * is any free one. Fails with -EDOM if it is none of these. Until there is a page, the answer is
 * 503. The site may be NULL. */
int http_start(struct http_server **result, const char *address, http_site *site, void *context);

/* As http://HOST:PORT/. */
const char *http_url(const struct http_server *server);

/* Takes the buffer's bytes as the page, and leaves it empty. */
void http_publish(struct http_server *server, struct buffer *page);
void http_stop(struct http_server *server);
