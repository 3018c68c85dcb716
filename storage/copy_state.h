/* What the two halves of copying a trace share: its books, and its rows. */
#pragma once

#include "storage/trace_copy.h"
#include "storage/writer_state.h"

/* What one copy of a recording has. */
struct books {
    int64_t stored;
    int64_t expired;
    bool is_complete; /* its collector had finished */
};

struct copied_recording {
    struct recording target; /* its id is 0 if the source has nothing to add */
    struct books source_books;
    struct books target_books; /* before the copy */
    bool overlaps;             /* the target has some of its rows, or had */
};

struct copied_process {
    uint32_t target;    /* 0 if it is left out */
    int64_t known_rows; /* that the target had of it, stored or expired */
    int64_t deferred;   /* rows of the source that wait for a later copy */
    bool overlaps;
};

struct copy {
    struct trace *trace;
    struct writer *writer;
    const struct progress *progress;
    struct copy_counts *counts;
    struct copied_recording *recordings; /* by id in the source */
    struct copied_process *processes;    /* likewise */
};

/* Adds the rows that the target lacks, and ends the spans that it has as open. */
int copy_rows(struct copy *copy);
