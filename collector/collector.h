/* The collector: serves one channel, and fills one trace. */
#pragma once

#include "collector/io.h"
#include "collector/loader.h"

struct collector_options {
    const char *trace_path;
    const char *channel;
    const char *run;
    bool may_join_run; /* otherwise a run id that the trace has already gets a suffix */
    bool wait_when_full;
    uint64_t budget_bytes;
    int64_t spool_limit_bytes; /* 0 for the default */
    struct retention retention;
    enum io_choice io;
    bool avoid_tsc;
    notice_handler *notice;
    const struct progress *progress;
};

struct collector_status {
    int64_t recording;
    unsigned loss_causes; /* a bit for each enum ht_loss that a worker has counted */
    bool joined;          /* a process has recorded */
    bool lost_files;      /* the trace or its spool was deleted or renamed; finish the collector */
    bool attached;        /* a program has mapped the channel */
    bool turned_away;     /* a client of another version has tried */
};

struct collector;

/* Switches recording on. Takes over what a killed collector left of this trace. */
int collector_start(struct collector **result, const struct collector_options *options);

/* Returns the descriptor's bit in the result of collector_step. */
unsigned collector_watch(struct collector *collector, int fd);

/* Drains once, then sleeps a tick at most. Returns the watched descriptors that may be readable. */
unsigned collector_step(struct collector *collector);

/* A kill may follow: from now on, leave events in the rings for as short a time as can be. */
void collector_hurry(struct collector *collector);

struct collector_status collector_status(const struct collector *collector);

/* Switches recording off, stores what is left, and frees the collector. */
int collector_finish(struct collector *collector, struct collector_status *status);

/* Finishes the trace that a killed collector left. Uses the path, io, notice and progress options.
 * Leaves status->recording 0 if there was nothing to do. */
int collector_recover(const struct collector_options *options, struct collector_status *status);
