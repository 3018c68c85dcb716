/* A single-producer ring in shared memory, with its data mapped twice so that no record wraps. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HT_RING_MAGIC UINT64_C(0x0001676e72706f68)   /* "hoprng", version 1 */
#define HT_RING_RETIRED UINT64_C(0x6465726974657221) /* a value that no stray write leaves */

/* A position is the origin plus all that was written before it: 1 for every 8 bytes, and 2^24 for
 * every record that counts in the books, which all but span ends do. So one store publishes both
 * how far the ring is filled and how many records that is, whatever becomes of their bytes. */
#define HT_RING_ORIGIN (UINT64_C(1) << 63)
#define HT_RING_RECORD_SHIFT 24

/* The difference of two positions. */
struct ht_stretch {
    uint32_t bytes;
    uint32_t records;
};

/* Generation, head and tail are sealed. */
struct ht_ring_header {
    uint64_t magic;
    uint32_t data_offset;
    uint32_t data_bytes;
    uint64_t process;    /* the serial in its slot */
    uint64_t generation; /* unique on the channel, and rising */

    /* Released by the producer after it writes a record; acquired by the drain before it reads. */
    _Alignas(128) _Atomic uint64_t head;
    /* Released by the producer after its last head; acquired by the drain before the head. */
    _Atomic uint64_t retired;

    /* Released by the drain once the bytes are spooled; acquired by the producer before it
     * overwrites them. */
    _Alignas(128) _Atomic uint64_t tail;
};

_Static_assert(offsetof(struct ht_ring_header, head) == 128, "the ring layout is fixed");
_Static_assert(offsetof(struct ht_ring_header, tail) == 256, "the ring layout is fixed");

/* A mapping. Sizes are kept here because the other side can overwrite the header. */
struct ht_ring {
    struct ht_ring_header *header;
    unsigned char *data;
    uint64_t data_bytes;
};

/* Reserves every page, since touching an unreserved one in a full /dev/shm raises SIGBUS. */
int ht_ring_create(struct ht_ring *ring, const char *name, uint32_t data_bytes);

/* Fails with -EBADMSG if the segment is not of that size. */
int ht_ring_open(struct ht_ring *ring, const char *name, uint32_t data_bytes);
void ht_ring_unmap(struct ht_ring *ring);

/* Sealing multiplies by an odd number, and unsealing by its inverse. Changing any bit of a sealed
 * value moves it far away, so an overwritten head is not taken for one a few records on. */
static inline uint64_t ht_seal(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t ht_unseal(uint64_t word)
{
    return word * UINT64_C(0xf1de83e19937733d);
}

static inline uint64_t ht_ring_after(uint64_t position, struct ht_stretch stretch)
{
    return position + stretch.bytes / 8 + ((uint64_t)stretch.records << HT_RING_RECORD_SHIFT);
}

/* False, with an empty stretch, if the ring cannot hold what lies between the two. */
bool ht_ring_stretch(const struct ht_ring *ring, uint64_t from, uint64_t to,
                     struct ht_stretch *stretch);

static inline unsigned char *ht_ring_at(const struct ht_ring *ring, uint64_t position)
{
    return ring->data + (position * 8 & (ring->data_bytes - 1));
}
