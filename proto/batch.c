/* Checksums spool batches. */
#include "proto/batch.h"

#include <string.h>

uint32_t ht_checksum_portable(const void *data, size_t bytes)
{
    static _Thread_local uint32_t table[256];
    const unsigned char *at = data;
    uint32_t crc = UINT32_MAX;

    for (uint32_t i = table[255] ? 256 : 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? UINT32_C(0x82f63b78) : 0);
    }
    for (size_t i = 0; i < bytes; i++)
        crc = crc >> 8 ^ table[(crc ^ at[i]) & 255];
    return ~crc;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t checksum_sse42(const unsigned char *at,
                                                                 size_t bytes)
{
    uint64_t crc = UINT32_MAX;
    uint64_t word;

    for (; bytes >= 8; bytes -= 8, at += 8) {
        memcpy(&word, at, 8);
        crc = __builtin_ia32_crc32di(crc, word);
    }
    for (; bytes > 0; bytes--, at++)
        crc = __builtin_ia32_crc32qi((uint32_t)crc, *at);
    return ~(uint32_t)crc;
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
