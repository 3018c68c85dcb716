/* Adds one trace to another. */
#pragma once

#include "storage/trace.h"
#include "storage/writer.h"

struct copy_counts {
    int64_t copied;
    int64_t known; /* the other trace had them already */
};

/* Brings losses and skipped lines along. A recording or imported file that the writer's trace has
 * is left out, and if it has only part of one, that is a failure. */
int trace_copy(struct trace *trace, struct writer *writer, const struct progress *progress,
               struct copy_counts *counts);
