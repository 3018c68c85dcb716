/* What the collector's start and its loop share. */
#pragma once

#include <sys/stat.h>

#include "collector/collector.h"
#include "collector/drain.h"
#include "collector/lease.h"

struct collector {
    struct collector_options options;
    struct lease lease;
    struct spool spool;
    struct io io;
    struct drain drain;
    struct loader_options loading;
    struct loader *loader;
    bool is_on;
    bool resumed_after_end;

    unsigned bell_bit;
    int64_t active_ns;  /* when the spool last grew */
    int64_t checked_ns; /* when the channel was last looked over */
    int64_t stalled_ns; /* when the spool last had no room */
    int64_t drained_ns; /* when the last round began */
    bool is_hurried;
    bool lost_channel;
    bool lost_files;
    struct stat trace_file;
};

/* Takes over what a killed collector left. There is no loader afterwards if it left nothing. */
int collector_resume(struct collector *collector);

/* After that: whether the killed collector's session is on the channel that was asked for. */
bool collector_can_go_on(const struct collector *collector);

/* Begins a new recording, short of switching it on. */
int collector_begin(struct collector *collector);

void collector_leave_channel(struct collector *collector);
