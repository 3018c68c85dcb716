/* Looks beside the program first, so that a wheel or a build uses its own. */
#include "tools/cli/nvtx.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>

#include "storage/failure.h"

#define NVTX_LIBRARY "libhoptrace-nvtx.so"

static bool find_match(struct text folder, const char *place, struct buffer *path)
{
    CLEANUP(buffer_free) struct buffer pattern = {0};
    char *whole = NULL;
    glob_t matches;

    for (size_t i = 0; i < folder.bytes; i++) {
        buffer_add(&pattern, strchr("*?[\\", folder.at[i]) ? TEXT("\\") : TEXT(""));
        buffer_add_byte(&pattern, folder.at[i]);
    }
    buffer_printf(&pattern, "/%s/" NVTX_LIBRARY, place);
    if (glob(buffer_string(&pattern), 0, NULL, &matches) == 0)
        whole = realpath(matches.gl_pathv[0], NULL);
    globfree(&matches);
    if (whole)
        buffer_add(path, text_of(whole));
    free(whole);
    return path->count;
}

int nvtx_find_library(struct buffer *path)
{
    /* From the program's folder: in a wheel's package, in a build and in its package, and where
     * pip puts programs. */
    static const char *const places[] = {".", "../client", "../..",
                                         "../lib*/python3*/*-packages/hoptrace", "../hoptrace"};
    char *program = realpath("/proc/self/exe", NULL);
    struct text folder = {program, program ? (size_t)(strrchr(program, '/') - program) : 0};
    bool is_found = false;

    for (size_t i = 0; program && !is_found && i < COUNT_OF(places); i++)
        is_found = find_match(folder, places[i], path);
    free(program);
    if (is_found || find_match(TEXT(HOPTRACE_LIBDIR), ".", path))
        return 0;
    return fail(ENOENT, NVTX_LIBRARY " is neither beside this program nor in " HOPTRACE_LIBDIR
                                     "; install hoptrace again");
}
