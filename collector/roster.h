/* The workers and rings of a session, as the collector knows them. */
#pragma once

#include "proto/batch.h"
#include "proto/ring.h"
#include "storage/text.h"

struct worker {
    struct ht_slot *slot; /* NULL while the slot is free */
    uint64_t serial;
    int64_t gone_ns; /* when its lock was found released, or 0 */
    uint32_t damaged_rings;

    /* What the spool has been told, and what the round in progress will have told it. */
    struct ht_process_state spooled, sampled;
    uint32_t spooled_names_bytes, sampled_names_bytes;
    bool described; /* in the current segment */
    bool has_records;
    bool in_round;
    bool needs_state;
    struct buffer names;    /* its log so far; the file may be deleted before the next segment */
    bool has_old_ring_left; /* so its later rings must wait, or a thread's records change order */
    bool is_behind;         /* the spool had no room for all that its rings hold */
};

/* The generation and the tail are kept here, since a worker can overwrite the ring's copies. */
struct feed {
    struct ht_ring ring;
    struct worker *worker;
    union ht_ring_entry entry;
    uint64_t generation;
    uint64_t tail;
    struct ht_stretch taken; /* by the round in progress */
    uint16_t index;
    bool retired;
};

struct roster {
    const struct ht_channel *channel;
    uint32_t session;
    int lock_fd;
    uint32_t seen_changes;
    bool needs_scan;
    bool resumed; /* after a killed collector */
    bool closing;
    int64_t checked_ns;
    uint64_t joined;

    ARRAY(struct worker *) workers;
    ARRAY(struct feed) feeds; /* oldest first */
    struct worker by_slot[HT_PROCESSES_MAX];
    struct worker unseated;
    bool is_fed[HT_RINGS_MAX];
};

struct roster *roster_new(const struct ht_channel *channel, uint32_t session, int lock_fd);

/* Unmaps the rings, and leaves their segments. */
void roster_free(struct roster *roster);

/* Notices who has come, and if it is time to look, who has gone. */
void roster_update(struct roster *roster, int64_t now_ns, bool is_idle);

/* Puts back the slots and entries that a worker has overwritten, and says if there were any. */
bool roster_repair(struct roster *roster);

/* Whether the budget and /dev/shm would let any one ring double. */
bool roster_has_room(const struct roster *roster);

/* Whether nothing more will be read from a worker after the next round. */
static inline bool roster_is_last_round(const struct roster *roster, const struct worker *worker)
{
    return (worker->gone_ns && !worker->is_behind) || roster->closing;
}

/* After a round is spooled: frees the rings and slots that are done with. */
void roster_release(struct roster *roster);

/* Frees every slot and ring of a channel that nobody records on. */
void roster_sweep(const struct ht_channel *channel);
