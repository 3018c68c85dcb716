/* A channel's control segment: where workers and one collector meet. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/clock.h"
#include "proto/limits.h"

#define HT_SHM_DIRECTORY "/dev/shm"

/* "hopchn" and the version of everything in shared memory: control, rings, records and names. */
#define HT_CHANNEL_MAGIC UINT64_C(0x00016e6863706f68)

/* Only a collector creates a channel of such a name, so a lingering worker cannot revive it. */
#define HT_PRIVATE_PREFIX "private-"

enum ht_loss {
    HT_LOSS_RING_FULL,
    HT_LOSS_NO_MEMORY,
    HT_LOSS_REENTRY,
    HT_LOSS_BAD_CALL,
    HT_LOSS_SPAN_END, /* the span itself is stored, as unfinished */
    HT_LOSS_LABEL,
    HT_LOSS_SHM_FULL,
    HT_LOSS_SPOOL_FULL,
    HT_LOSS_GPU_POOL_FULL,
    HT_LOSS_GPU_CAPTURE,
    HT_LOSS_GPU_ERROR,
    HT_LOSS_CAUSES,
};

/* One recording process. It fills the slot in while it holds the slot's lock. */
struct ht_slot {
    /* 0 while free. Released by the worker when it has joined; acquired by the collector. */
    _Atomic uint32_t session;
    /* Length of the name log. Released after the write to its segment; acquired by the drain. */
    _Atomic uint32_t names_bytes;
    int32_t pid;
    int32_t ppid;
    uint64_t serial; /* tells apart processes that share a pid or a slot */
    int64_t started_ns;
    _Atomic int64_t exited_ns; /* 0 unless it ran its exit handlers */
    _Atomic uint64_t lost[HT_LOSS_CAUSES];
};

enum ht_ring_state {
    HT_RING_FREE,
    HT_RING_CLAIMED,
    HT_RING_READY,
};

/* A ring's entry in the directory. It is one word, so a kill never leaves half of one. */
union ht_ring_entry {
    uint64_t word;
    struct {
        uint32_t session;
        uint16_t slot;
        uint8_t log2_bytes;
        uint8_t state;
    };
};

/* All zeros is a valid, switched-off channel, so whoever comes first only has to size the file. */
struct ht_control {
    _Atomic uint64_t magic;
    uint16_t header_bytes;
    uint16_t features;
    _Atomic uint32_t turned_away; /* set by a client of another version */
    /* Nonzero while recording. The collector releases it after writing the settings below;
     * a worker acquires it when it joins. */
    _Atomic uint32_t gate;
    uint32_t session; /* outlives the gate until every ring is drained; 0 after a clean end */
    uint32_t clock;
    uint32_t wait_when_full;
    uint64_t budget_bytes;
    struct ht_anchor origin; /* when the session began */

    _Alignas(64) _Atomic uint64_t next_span;

    _Alignas(64) _Atomic uint64_t next_serial;
    /* Released after a slot or ring is published; the drain acquires it, then rescans. */
    _Atomic uint32_t changes;
    _Atomic uint32_t asleep; /* the first producer to clear it rings the bell */
    _Atomic uint64_t heartbeat;
    _Atomic uint32_t stalled;     /* the spool has no room, which is then why rings are full */
    _Atomic uint32_t attachments; /* by programs, whether or not they went on to record */

    _Alignas(64) struct ht_slot unseated; /* losses of processes that found no slot */
    char trace_path[4096 - 320];
    struct ht_slot slots[HT_PROCESSES_MAX];
    _Atomic uint64_t rings[HT_RINGS_MAX];
};

_Static_assert(sizeof(struct ht_slot) == 128, "the slot layout is fixed");
_Static_assert(sizeof(union ht_ring_entry) == 8, "a directory entry is one word");
_Static_assert(offsetof(struct ht_control, gate) == 16, "the control layout is fixed");
_Static_assert(offsetof(struct ht_control, turned_away) == 12, "fixed in every version");
_Static_assert(offsetof(struct ht_control, slots) == 4096, "the control layout is fixed");

/* Bytes of the control file that carry open-file-description locks. The kernel drops such a lock
 * when its holder dies, whatever its PID namespace, and anyone can test it without taking it. */
enum {
    HT_LOCK_PRESENCE, /* shared by everyone who maps the channel */
    HT_LOCK_COLLECTOR,
    HT_LOCK_FIRST_SLOT,
};

struct ht_channel {
    struct ht_control *control;
    char name[HT_CHANNEL_NAME_MAX_BYTES + 1];
};

/* A name for shm_open, or for the bell a path. */
struct ht_segment_name {
    char text[128];
};

enum ht_segment {
    HT_SEGMENT_NAMES = 'n',
    HT_SEGMENT_RING = 'r',
};

bool ht_channel_name_is_valid(const char *name);
bool ht_channel_name_is_private(const char *name);

/* Fails with -EINVAL for a bad name, -EACCES for another user's segment and -EPROTO for another
 * version's. The mapping holds the presence lock, and no descriptor stays open. */
int ht_channel_map(struct ht_channel *channel, const char *name, bool create);

/* Turns the mapping into private zeros, so that threads still reading the gate see "off". */
void ht_channel_abandon(struct ht_channel *channel);

/* Removes the channel's files unless someone maps it or it holds undrained events. */
void ht_channel_remove_if_unused(const struct ht_channel *channel);
void ht_channel_remove(const struct ht_channel *channel);

/* Opens the control file anew, for taking or testing locks. */
int ht_channel_open(const struct ht_channel *channel);
int ht_channel_lock(int fd, int byte, short type);
bool ht_channel_is_locked(int fd, int byte);

/* The FIFO that wakes the collector. */
struct ht_segment_name ht_channel_bell(const struct ht_channel *channel);
void ht_channel_ring_bell(const struct ht_channel *channel);

struct ht_segment_name ht_channel_segment(const struct ht_channel *channel, uint32_t session,
                                          enum ht_segment kind, uint32_t index);

/* Like shm_open with mode 0600, but refuses another user's segment. Returns -errno. */
int ht_segment_open(const char *name, int flags);

/* False if `ulimit -f` forbids a segment of this size: trying would raise SIGXFSZ. */
bool ht_segment_may_reach(uint64_t bytes);

/* The size of /dev/shm and what is free of it; both 0 if it has no limit. */
struct ht_shm_space {
    uint64_t total_bytes;
    uint64_t free_bytes;
};
struct ht_shm_space ht_shm_space(void);

/* The program's own use of /dev/shm comes first, so some of it is left free: a quarter, or as much
 * as the budget. */
static inline bool ht_shm_crowds_program(struct ht_shm_space space, uint64_t budget_bytes,
                                         uint64_t bytes)
{
    uint64_t spare_bytes =
        space.total_bytes / 4 < budget_bytes ? space.total_bytes / 4 : budget_bytes;

    return space.total_bytes && space.free_bytes < spare_bytes + bytes;
}

/* Half the budget is kept for threads that have no ring that their record fits in, so that a few
 * busy ones cannot shut the others out. */
static inline uint64_t ht_growth_allowance_bytes(uint64_t budget_bytes)
{
    return budget_bytes / 2;
}

/* Shared memory that the channel's segments take now. */
uint64_t ht_channel_used_bytes(const struct ht_control *control);
