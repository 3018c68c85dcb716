/* Asks the driver, not the runtime, so that no context is made on any device. */
#include "tools/cli/gpu.h"

#include <stdlib.h>

#include "storage/failure.h"
#include "tools/dynamic/library.h"

#define DRIVER "libcuda.so.1"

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
