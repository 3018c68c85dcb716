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

/* A pid that the writer's trace has in one run both as recorded and from JSON Lines, or 0. Lines do
 * not say which recording they are of, so an export is not known for a copy. */
int64_t trace_copy_find_twin(struct writer *writer);
