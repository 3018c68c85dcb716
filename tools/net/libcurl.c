/* Finds libcurl, in either of the builds that Debian has. */
#include "tools/net/libcurl.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

#include "storage/failure.h"

struct libcurl curl;

int libcurl_acquire(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    bool is_whole;

    if (!library) {
        fail(ENOENT, "%s", dlerror());
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
    }
    is_whole = library;
#define LOAD(name) is_whole = is_whole && (curl.name = dlsym(library, "curl_" #name));
    LIBCURL_FUNCTIONS(LOAD)
    if (!is_whole)
        return fail(ENOENT,
                    "talking to a server needs libcurl 7.66 or later: %s; on Debian or Ubuntu: "
                    "apt install libcurl4",
                    library ? dlerror() : failure_message());
    return curl.global_init(CURL_GLOBAL_DEFAULT) ? fail(EIO, "libcurl could not start") : 0;
}

void libcurl_release(void)
{
    curl.global_cleanup();
}
