/* How each host's clock relates to a merged trace's time. Rows hold the corrected stamps, so that
 * readers pay nothing, and the correction can be undone to the nanosecond. */
#pragma once

#include "storage/database.h"

/* Drift is in parts per 10^12, and integral so that every machine rounds alike. */
#define DRIFT_UNIT INT64_C(1000000000000)
#define DRIFT_MAX (DRIFT_UNIT / 100)

enum clock_status {
    HOST_IS_REFERENCE,
    HOST_IS_ALIGNED,
    HOST_IS_BOUNDED,      /* hops go one way only */
    HOST_IS_INCONSISTENT, /* no steady clock explains its hops */
    HOST_IS_UNALIGNED,    /* it has no hops with another host */
    HOST_IS_TRUSTED,      /* nobody looked */
};

/* The host's reading less the trace's time is offset + drift * (reading - at). */
struct correction {
    int64_t at_ns;
    int64_t offset_ns;
    int64_t drift_ppt;
};

/* Of one host in one run. The errors and limits are HT_NO_VALUE where there is none, and hold
 * against the corrected clock of `reference`. */
struct host_clock {
    uint32_t run;
    struct text host;
    enum clock_status status;
    struct text reference;
    int64_t hops;
    struct correction correction;
    int64_t error_ns;
    int64_t tight_error_ns; /* if no sender stamps after sending */
    int64_t min_offset_ns;  /* at `at_ns`, as is the next */
    int64_t max_offset_ns;
};

const char *clock_status_name(enum clock_status status);

static inline bool correction_moves(const struct correction *correction)
{
    return correction->offset_ns || correction->drift_ppt;
}

/* The trace's time at a reading of the host's clock. */
int64_t correction_apply(const struct correction *correction, int64_t raw_ns);

bool clocks_are_stored(struct database *database);

/* A row of SQL_READ_CLOCKS. The texts last as long as it does. */
struct host_clock clock_from_row(struct database *database, sqlite3_stmt *row);

/* These two run within a transaction, and return whether stamps changed, which leaves every request
 * to be paired again. The first needs raw stamps, which the second brings back. */
bool clocks_store(struct database *database, const struct host_clock *clocks, size_t count);
bool clocks_remove(struct database *database);
