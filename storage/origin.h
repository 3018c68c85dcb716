/* Where a trace's rows come from: recordings, processes and files, and what each lost. */
#pragma once

#include "proto/record.h"
#include "storage/text.h"

/* In these, an unknown integer is HT_NO_VALUE and unknown text is absent. */

struct spool_position {
    int64_t segment;
    int64_t offset;
};

/* How much of a trace to keep; 0 is no bound. */
struct retention {
    int64_t age_ns;
    int64_t max_bytes;
};

#define RETENTION_MIN_BYTES (INT64_C(4) << 20)

struct recording {
    int64_t id;
    uint32_t run;
    struct text run_name;
    struct text host;
    int64_t started_ns;
    int64_t ended_ns;
    struct text channel; /* absent for an import */
    struct text io;
    struct text on_full;
    struct text clock;
    struct retention retention;
    int64_t span_base;
    int64_t unpaired_chunk;
    struct spool_position loaded;
    bool finished;
};

/* Rows that stand for no one process. */
enum {
    SERIAL_UNKNOWN = 0, /* losses that belong to none */
    SERIAL_FOLDED = -1, /* the counts of those that have expired altogether */
};

struct process {
    int64_t recording;
    int64_t serial;
    int64_t pid;
    int64_t ppid;
    struct text command;
    struct text labels;
    int64_t started_ns;
    int64_t ended_ns;
    int64_t events;
    int64_t spans;
    int64_t gauges;
    int64_t expired;
    bool exited;
    struct {
        int64_t time_ns;
        struct text stage, name, request;
    } last; /* its newest entry; only read */
};

#define UNKNOWN_PROCESS                          \
    ((struct process){.serial = HT_NO_VALUE,     \
                      .pid = HT_NO_VALUE,        \
                      .ppid = HT_NO_VALUE,       \
                      .started_ns = HT_NO_VALUE, \
                      .ended_ns = HT_NO_VALUE})

struct loss {
    uint32_t process;
    struct text cause;
    int64_t count;
    bool is_drop; /* whole events, rather than span ends or labels */
};

struct skipped_line {
    int64_t line;
    struct text reason;
};

/* Tells a file that was imported before, also once it has grown. */
struct fingerprint {
    int64_t first_hash;
    int64_t lines;
    int64_t hash;
};

struct source {
    struct text path;
    int64_t lines;
    int64_t skipped_lines;
    struct fingerprint fingerprint;
    bool is_cut; /* its last line, which is left out of the fingerprint */
    ARRAY(struct skipped_line) first_skipped;
};
