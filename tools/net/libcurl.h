/* libcurl, loaded at run time so that only what talks to a server needs it and its TLS stack. */
#pragma once

#include <curl/curl.h>

#define LIBCURL_FUNCTIONS(X) \
    X(global_init)           \
    X(global_cleanup)        \
    X(easy_init)             \
    X(easy_setopt)           \
    X(easy_getinfo)          \
    X(easy_strerror)         \
    X(easy_cleanup)          \
    X(multi_init)            \
    X(multi_add_handle)      \
    X(multi_perform)         \
    X(multi_poll)            \
    X(multi_info_read)       \
    X(multi_remove_handle)   \
    X(multi_cleanup)         \
    X(slist_append)          \
    X(slist_free_all)        \
    X(url)                   \
    X(url_set)               \
    X(url_get)               \
    X(url_cleanup)           \
    X(getdate)               \
    X(free)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LIBCURL_DECLARE(name) __typeof__(curl_##name) *name;

extern struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_DECLARE)
} curl;

/* After each success, libcurl_release() is due. */
int libcurl_acquire(void);
void libcurl_release(void);
