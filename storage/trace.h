/* A trace opened for reading: one snapshot, with its small tables in memory. */
#pragma once

#include "storage/clocks.h"
#include "storage/origin.h"
#include "storage/requests.h"
#include "storage/spool_lock.h"

struct run {
    struct text name;
    bool has_lifecycle; /* it has both admissions and terminal responses */
    bool has_admissions;
};

/* The arrays "by id" have an unused element 0. */
struct trace {
    struct database *database;
    struct catalog catalog;
    ARRAY(struct run) runs;             /* by id */
    ARRAY(struct recording) recordings; /* by id */
    ARRAY(struct process) processes;    /* likewise, but renumbered in order of arrival */
    ARRAY(uint32_t) process_numbers;    /* by the id in the file */
    ARRAY(struct source) sources;       /* by id */
    ARRAY(struct loss) losses;
    ARRAY(struct host_clock) clocks; /* by run and host; none unless it has merged several hosts */
    int64_t earliest_ns;             /* HT_NO_VALUE if it is empty */
    int64_t latest_ns;
    int64_t last_span;
    int64_t expired_until_ns; /* HT_NO_VALUE if nothing has */
    int64_t long_requests;    /* of which the SQL views have only the first pairs */
    enum spool_state spool;
    int64_t waiting_bytes; /* in a live spool, and not yet loaded */
    ARRAY(char *) strings;
    bool borrows_database;
};

int trace_open(struct trace **result, const char *path);

/* Takes over the connection, even on failure. */
int trace_adopt(struct trace **result, struct database *database);

/* Reads within the connection's open transaction, and leaves the connection to its owner. */
int trace_borrow(struct trace **result, struct database *database);

/* A temporary copy with the stamps as they were recorded, and no pairs for the SQL views. */
int trace_copy_raw(struct trace **result, struct trace *trace);
void trace_close(struct trace *trace);

/* Whether aligning clocks has changed any of its stamps. */
bool trace_is_corrected(const struct trace *trace);

static inline const struct process *trace_process(const struct trace *trace, uint32_t thread)
{
    return &trace->processes.at[trace->catalog.threads.at[thread].process];
}

static inline const struct recording *trace_recording(const struct trace *trace,
                                                      const struct process *process)
{
    return &trace->recordings.at[process->recording];
}

static inline const struct shape *trace_shape(const struct trace *trace, uint32_t shape)
{
    return &trace->catalog.shapes.at[shape];
}

static inline struct text trace_text(const struct trace *trace, uint32_t symbol)
{
    return catalog_text(&trace->catalog, symbol);
}

static inline bool process_is_real(const struct process *process)
{
    return process->serial != SERIAL_UNKNOWN && process->serial != SERIAL_FOLDED;
}

/* Narrows a range of times to those of the run's recordings. */
void trace_run_extent(const struct trace *trace, uint32_t run, int64_t *start_ns, int64_t *end_ns);

bool trace_has_several_hosts(const struct trace *trace);
bool trace_has_request(struct trace *trace, struct text name);
int64_t trace_events_without_request(struct trace *trace, uint32_t run);

/* Adds the sum of losses to *total, which becomes HT_NO_VALUE if one could not be counted. */
static inline void loss_add_to(const struct loss *loss, int64_t *total)
{
    *total =
        *total == HT_NO_VALUE || loss->count == HT_NO_VALUE ? HT_NO_VALUE : *total + loss->count;
}
