/* Checksums spool batches. */
#include "proto/batch.h"

#include <string.h>

enum {
    LANES = 4
};

static uint32_t crc_by_table(const unsigned char *at, size_t bytes, uint32_t crc)
{
    static _Thread_local uint32_t table[256];

    for (uint32_t i = table[255] ? 256 : 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? UINT32_C(0x82f63b78) : 0);
    }
    for (size_t i = 0; i < bytes; i++)
        crc = crc >> 8 ^ table[(crc ^ at[i]) & 255];
    return crc;
}

static size_t lane_bytes_of(size_t bytes)
{
    return bytes / LANES / 8 * 8;
}

static uint32_t join_lanes(const uint32_t lanes[LANES], const unsigned char *data, size_t bytes)
{
    size_t done = LANES * lane_bytes_of(bytes);
    uint32_t crc = crc_by_table((const unsigned char *)lanes, LANES * sizeof(*lanes), UINT32_MAX);

    return ~crc_by_table(data + done, bytes - done, crc);
}

uint32_t ht_checksum_portable(const void *data, size_t bytes)
{
    size_t lane_bytes = lane_bytes_of(bytes);
    uint32_t lanes[LANES];

    for (size_t lane = 0; lane < LANES; lane++)
        lanes[lane] =
            ~crc_by_table((const unsigned char *)data + lane * lane_bytes, lane_bytes, UINT32_MAX);
    return join_lanes(lanes, data, bytes);
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t checksum_sse42(const unsigned char *data,
                                                                 size_t bytes)
{
    uint64_t crcs[LANES] = {UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};
    size_t lane_bytes = lane_bytes_of(bytes);

    for (size_t at = 0; at < lane_bytes; at += 8) {
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LANES; lane++) {
            uint64_t word;

            memcpy(&word, data + lane * lane_bytes + at, 8);
            crcs[lane] = __builtin_ia32_crc32di(crcs[lane], word);
        }
    }
    return join_lanes((uint32_t[]){~(uint32_t)crcs[0], ~(uint32_t)crcs[1], ~(uint32_t)crcs[2],
                                   ~(uint32_t)crcs[3]},
                      data, bytes);
}
#endif

uint32_t ht_checksum(const void *data, size_t bytes)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2"))
        return checksum_sse42(data, bytes);
#endif
    return ht_checksum_portable(data, bytes);
}

void ht_batch_seal(struct ht_batch *batch, const void *payload)
{
    batch->payload_checksum = ht_checksum(payload, batch->bytes);
    batch->header_checksum = ht_checksum(batch, offsetof(struct ht_batch, header_checksum));
}

bool ht_batch_header_is_sound(const struct ht_batch *batch)
{
    return batch->header_checksum ==
               ht_checksum(batch, offsetof(struct ht_batch, header_checksum)) &&
           batch->type >= HT_BATCH_ANCHORS && batch->type <= HT_BATCH_END &&
           batch->ring < HT_RINGS_MAX && batch->bytes <= HT_RING_MAX_BYTES;
}
