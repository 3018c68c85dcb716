/* Checksums of spool batches. */
#include "tests/unit/unit.h"

#include "proto/batch.h"

TEST(the_checksum_is_the_documented_one)
{
    unsigned char data[100];

    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (unsigned char)i;
    assert_int_equal(ht_checksum(data, sizeof(data)), 0xbf409536);
}

TEST(every_processor_gives_the_same_checksum)
{
    unsigned char data[700];
    uint64_t random = 1;

    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (unsigned char)next_random(&random);
    for (size_t bytes = 0; bytes + 7 < sizeof(data); bytes++)
        assert_int_equal(ht_checksum(data + bytes % 7, bytes),
                         ht_checksum_portable(data + bytes % 7, bytes));
}

TEST(any_flipped_bit_is_noticed)
{
    unsigned char payload[75] = "some records";
    struct ht_batch batch = {.type = HT_BATCH_RECORDS, .bytes = sizeof(payload), .offset = 64};

    ht_batch_seal(&batch, payload);
    assert_true(ht_batch_header_is_sound(&batch));
    for (size_t bit = 0; bit < 8 * sizeof(batch); bit++) {
        struct ht_batch damaged = batch;

        ((unsigned char *)&damaged)[bit / 8] ^= (unsigned char)(1U << bit % 8);
        assert_false(ht_batch_header_is_sound(&damaged));
    }
    for (size_t bit = 0; bit < 8 * sizeof(payload); bit++) {
        payload[bit / 8] ^= (unsigned char)(1U << bit % 8);
        assert_int_not_equal(ht_checksum(payload, sizeof(payload)), batch.payload_checksum);
        payload[bit / 8] ^= (unsigned char)(1U << bit % 8);
    }
}

RUN_TESTS(cmocka_unit_test(the_checksum_is_the_documented_one),
          cmocka_unit_test(every_processor_gives_the_same_checksum),
          cmocka_unit_test(any_flipped_bit_is_noticed))
