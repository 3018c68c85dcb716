/* The spool's format: a segment header, then checksummed batches. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/channel.h"
#include "proto/clock.h"

#define HT_SPOOL_MAGIC UINT64_C(0x00016c7073706f68) /* "hopspl", version 1 */

/* Everything needed to load a segment, or to find its rings, with no other segment at hand. */
struct ht_spool_header {
    uint64_t magic;
    uint32_t header_bytes;
    uint32_t features;
    int64_t recording; /* its row in the trace */
    int64_t wall_offset_ns;
    struct ht_anchor origin;
    uint32_t session;
    uint32_t clock;
    char boot_id[40];
    char channel[88];
};

enum ht_batch_type {
    HT_BATCH_ANCHORS = 1, /* struct ht_anchor, oldest first */
    HT_BATCH_PROCESS,     /* struct ht_process_state */
    HT_BATCH_NAMES,       /* the name log, from `offset` */
    HT_BATCH_RECORDS,     /* a ring's bytes, from the position `offset` */
    HT_BATCH_END,         /* every ring has been drained for the last time */
};

struct ht_batch {
    uint16_t type;
    uint16_t ring; /* its index in the directory */
    uint32_t bytes;
    uint64_t process; /* its serial; 0 stands for those that found no slot */
    uint64_t generation;
    uint64_t offset;
    uint32_t records; /* that count in the books, by the ring's head */
    uint32_t reserved;
    uint32_t payload_checksum;
    uint32_t header_checksum; /* of the bytes before it */
};

/* Totals, never increments, so that loading one twice changes nothing. */
struct ht_process_state {
    int32_t pid;
    int32_t ppid;
    int64_t started_ns;
    int64_t ended_ns; /* 0 while it lives */
    uint16_t last;    /* nothing more of this process follows */
    uint16_t exited;  /* it ran its exit handlers */
    uint32_t damaged_rings;
    uint64_t lost[HT_LOSS_CAUSES];
};

_Static_assert(sizeof(struct ht_spool_header) == 192, "the spool layout is fixed");
_Static_assert(sizeof(struct ht_batch) == 48, "the spool layout is fixed");
_Static_assert(sizeof(struct ht_process_state) == 120, "the spool layout is fixed");

/* The CRC-32C of the CRC-32Cs of four equal parts, followed by the 0 to 31 bytes left over. One
 * CRC of the whole would wait on each instruction's result, at a third of the speed. */
uint32_t ht_checksum(const void *data, size_t bytes);
uint32_t ht_checksum_portable(const void *data, size_t bytes);

void ht_batch_seal(struct ht_batch *batch, const void *payload);
bool ht_batch_header_is_sound(const struct ht_batch *batch);
