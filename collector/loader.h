/* The thread that follows the spool and loads it into the trace. */
#pragma once

#include "storage/spool.h"
#include "storage/writer.h"

/* Hears of trouble that does not end the recording. It may be called from any thread. */
typedef void notice_handler(const char *message);

struct loader_options {
    const char *trace_path;
    struct spool *spool;
    struct writer *writer; /* taken over */
    struct recording recording;
    struct spool_position written;
    struct retention retention;
    int64_t log_limit_bytes; /* of the write-ahead log, which a reader can keep from being reused */
    notice_handler *notice;
};

/* The loader makes way for the drain while rings fill, and frees the spool early if it is short. */
struct drain_state {
    bool rings_are_filling;
    bool spool_has_room;
};

struct loader;

int loader_start(struct loader **result, const struct loader_options *options);

/* Says how far the spool is whole. While rings are filling, the loader leaves the drain the CPU. */
void loader_announce(struct loader *loader, struct spool_position written,
                     struct drain_state drain);

/* Whether it is waiting for something that may never come, such as a lock or disk space. */
bool loader_is_stuck(const struct loader *loader);

/* Ways in which a recording can lose events that nobody could count. */
enum blind_spot {
    BLIND_RINGS_GONE,
    BLIND_SPOOL_GONE,
    BLIND_CHANNEL_GONE,
    BLIND_OTHER_VERSION,
    BLIND_CHANNEL_DAMAGED,
    BLIND_TRACE_GONE,
    BLIND_SPOTS,
};

/* Has the next commit store it as a loss. */
void loader_note(struct loader *loader, enum blind_spot spot);

/* Loads the rest and frees the loader. Unless ended_ns is 0, also finishes the trace and empties
 * the spool; HT_NO_VALUE stands for an end that is not known. */
int loader_finish(struct loader *loader, int64_t ended_ns, const struct progress *progress);
