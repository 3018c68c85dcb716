/* Finds libcurl, in either of the builds that Debian has. */
#include "tools/net/libcurl.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/text.h"
#include "tools/dynamic/library.h"

struct libcurl curl;

static int load_library(void)
{
#define SYMBOL(name) {"curl_" #name, &curl.name},
    static const struct library_symbol symbols[] = {LIBCURL_FUNCTIONS(SYMBOL)};
    CLEANUP(buffer_free) struct buffer cause = {0};

    if (library_load("libcurl.so.4", symbols, COUNT_OF(symbols)) == 0)
        return 0;
    buffer_add(&cause, text_of(failure_message()));
    if (library_load("libcurl-gnutls.so.4", symbols, COUNT_OF(symbols)) == 0)
        return 0;
    return fail(ENOENT,
                "talking to a server needs libcurl 7.66 or later: %s; on Debian or Ubuntu: "
                "apt install libcurl4",
                buffer_string(&cause));
}

int libcurl_acquire(void)
{
    int error = load_library();

    if (error)
        return error;
    return curl.global_init(CURL_GLOBAL_DEFAULT) ? fail(EIO, "libcurl could not start") : 0;
}

void libcurl_release(void)
{
    curl.global_cleanup();
}
