/* A server of one page, at /metrics, on a thread of its own. */
#pragma once

#include "storage/text.h"

struct http_server;

/* `address` is PORT, HOST:PORT or [IPV6]:PORT; the host is loopback unless it is given, and port 0
 * is any free one. Fails with -EDOM if it is none of these. Until there is a page, the answer is
 * 503. */
int http_start(struct http_server **result, const char *address);

/* As http://HOST:PORT/metrics. */
const char *http_url(const struct http_server *server);

/* Takes the buffer's bytes as the page, and leaves it empty. */
void http_publish(struct http_server *server, struct buffer *page);
void http_stop(struct http_server *server);
