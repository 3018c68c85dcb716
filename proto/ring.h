/* A single-producer ring in shared memory, with its data mapped twice so that no record wraps. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define HT_RING_MAGIC UINT64_C(0x0001676e72706f68) /* "hoprng", version 1 */

/* Head and tail count bytes since the ring was made; a byte's place is its count mod data_bytes. */
struct ht_ring_header {
    uint64_t magic;
    uint32_t data_offset;
    uint32_t data_bytes;
    uint64_t process;    /* the serial in its slot */
    uint64_t generation; /* unique on the channel, and rising */

    /* Released by the producer after it writes a record; acquired by the drain before it reads. */
    _Alignas(128) _Atomic uint64_t head;
    /* Released by the producer after its last head; acquired by the drain before the head. */
    _Atomic uint32_t retired;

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

/* Fails with -EBADMSG if the segment is not a ring of that size. */
int ht_ring_open(struct ht_ring *ring, const char *name, uint32_t data_bytes);
void ht_ring_unmap(struct ht_ring *ring);

static inline unsigned char *ht_ring_at(const struct ht_ring *ring, uint64_t offset)
{
    return ring->data + (offset & (ring->data_bytes - 1));
}
