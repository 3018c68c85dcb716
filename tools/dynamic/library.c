/* A library stays loaded, since it may have started threads or registered exit handlers. */
#include "tools/dynamic/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "storage/failure.h"

int library_load(const char *file, const struct library_symbol *symbols, size_t count)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return fail(ENOENT, "%s", dlerror());
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);

        if (!address)
            return fail(ENOENT, "%s has no %s", file, symbols[i].name);
        memcpy(symbols[i].pointer, &address, sizeof(address));
    }
    return 0;
}
