/* Adds one trace to another. */
#pragma once

#include "storage/trace.h"
#include "storage/writer.h"

struct copy_counts {
    int64_t copied;
    int64_t known;      /* the other trace had them already */
    bool has_grown_run; /* and it had part of a recording */
};

/* Adds the rows that the writer's trace lacks, with their raw stamps, and brings losses and skipped
 * lines along. The writer's trace is left with raw stamps too. */
int trace_copy(struct trace *trace, struct writer *writer, const struct progress *progress,
               struct copy_counts *counts);
