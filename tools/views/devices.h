/* Views say where spans ran only when some did not run on the host. */
#pragma once

#include "storage/trace.h"

static inline bool trace_has_devices(const struct trace *trace)
{
    for (size_t i = 0; i < trace->catalog.shapes.count; i++) {
        if (trace->catalog.shapes.at[i].device)
            return true;
    }
    return false;
}
