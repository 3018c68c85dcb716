/* Asks the driver, not the runtime, so that no context is made on any device. */
#include "tools/cli/gpu.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>

#include "storage/failure.h"
#include "tools/dynamic/library.h"

#define DRIVER "libcuda.so.1"
#define NVTX_LIBRARY "libhoptrace-nvtx.so"

enum {
    OLDEST_VERSION = 12000
};

struct driver {
    unsigned (*version)(int *version);
    unsigned (*start)(unsigned flags);
    unsigned (*explain)(unsigned error, const char **text);
    unsigned (*count)(int *count);
    unsigned (*device)(int *device, int ordinal);
    unsigned (*name)(char *name, int bytes, int device);
};

static int load_driver(struct driver *driver)
{
    const struct library_symbol symbols[] = {
        {"cuDriverGetVersion", &driver->version}, {"cuInit", &driver->start},
        {"cuGetErrorString", &driver->explain},   {"cuDeviceGetCount", &driver->count},
        {"cuDeviceGet", &driver->device},         {"cuDeviceGetName", &driver->name},
    };

    return library_load(DRIVER, symbols, COUNT_OF(symbols));
}

static void name_devices(const struct driver *driver, int count, struct buffer *out)
{
    for (int i = 0; i < count; i++) {
        char name[128] = "?";
        int device;

        if (driver->device(&device, i) == 0)
            driver->name(name, sizeof(name) - 1, device);
        buffer_printf(out, "%scuda:%d %s", i ? ", " : "", i, name);
    }
}

int gpu_describe(struct buffer *out)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const char *cause = "it has no device";
    struct driver driver;
    int version = 0;
    int count = 0;
    unsigned error;

    if (load_driver(&driver) != 0) {
        buffer_printf(out, "NVIDIA's driver is not installed (%s)", failure_message());
        return 0;
    }
    if (driver.version(&version) == 0 && version < OLDEST_VERSION) {
        buffer_printf(out, "the driver is for CUDA %d.%d, and 12 is needed", version / 1000,
                      version % 1000 / 10);
        return 0;
    }
    if ((error = driver.start(0)) || (error = driver.count(&count)) || count <= 0) {
        if (error && (driver.explain(error, &cause) || !cause))
            cause = "it cannot start";
        buffer_printf(out, "the driver says: %s%s", cause,
                      visible ? " (CUDA_VISIBLE_DEVICES is set)" : "");
        return 0;
    }
    name_devices(&driver, count, out);
    buffer_printf(out, "; the driver is for CUDA %d.%d", version / 1000, version % 1000 / 10);
    return count;
}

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

int gpu_find_nvtx_library(struct buffer *path)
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
