/* A collector's hold on a channel: its lock, its bell, and the terms that workers record on. */
#pragma once

#include "proto/channel.h"

struct lease_terms {
    uint32_t session;
    uint32_t clock;
    bool wait_when_full;
    uint64_t budget_bytes;
    struct ht_anchor origin;
};

struct lease {
    struct ht_channel channel;
    int lock_fd;
    int bell_fd;
    struct lease_terms terms;
    uint64_t next_span, next_serial; /* as last seen; they only rise */
};

#define NO_LEASE ((struct lease){.lock_fd = -1, .bell_fd = -1})

/* -EBUSY if the channel has a collector, and -ENOENT if it is not to be created and is missing.
 * A full /dev/shm is -ENOMEM. */
int lease_take(struct lease *lease, const char *name, bool create);

/* Removes the channel, unless it holds undrained events or workers still use it. */
void lease_release(struct lease *lease);

void lease_switch_on(struct lease *lease, const struct lease_terms *terms, const char *trace_path);

/* Ends the session and frees its memory. Close the gate, and spool everything, first. */
void lease_end_session(struct lease *lease);

/* Workers that start after that make a new control file, which is switched off. */
bool lease_channel_is_deleted(const struct lease *lease);

/* Puts back the terms if a worker has overwritten them, and says whether one had. */
bool lease_repair(struct lease *lease);
