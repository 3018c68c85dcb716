/* The checking decoder of records. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "collector/details.h"
#include "storage/json_scan.h"

/* msgpack-c asks malloc for as many items as a container claims, and copes with a refusal. */
#define ALLOW_REFUSALS(options)                                         \
    const char *options(void);                                          \
    const char *options(void)                                           \
    {                                                                   \
        return "allocator_may_return_null=1:max_allocation_size_mb=16"; \
    }
ALLOW_REFUSALS(__asan_default_options)
ALLOW_REFUSALS(__tsan_default_options)

static size_t encode(unsigned char *at)
{
    struct ht_record header = {.type = HT_RECORD_SENT, .tid = 7, .name = 1, .request_bytes = 2};
    unsigned char *end = mempcpy(mempcpy(at + sizeof(header), &(int64_t){5}, 8), "r1", 2);

    end = ht_detail_put(end, HT_DETAIL_INT, 1, &(int64_t){-3}, 8);
    end = ht_detail_put(end, HT_DETAIL_MSGPACK, 0, "\x81\xa1k\x92\xc3\xa1v", 7);
    header.bytes = (uint32_t)(end - at);
    memcpy(at, &header, sizeof(header));
    return ht_record_padded(header.bytes);
}

static int decode(const unsigned char *at, size_t bytes, struct buffer *metadata)
{
    struct ht_reader reader = {at, at + bytes};
    struct name_table names = {0};
    struct ht_decoded record;
    struct details details;
    struct entry entry = {0};
    int result = ht_record_next(&reader, &record);

    assert_true(reader.at <= reader.end);
    if (result <= 0)
        return result ? result : -ENODATA;
    assert_true(name_table_extend(&names, 0, TEXT("\1\0\1\0n")));
    details_init(&details);
    result =
        details_decode(&details, &names, &record, hop_event_for(true, true), TEXT("b"), &entry);
    metadata->count = 0;
    buffer_add(metadata, entry.metadata);
    details_free(&details);
    name_table_free(&names);
    return result;
}

TEST(a_record_becomes_its_metadata)
{
    CLEANUP(buffer_free) struct buffer metadata = {0};
    unsigned char record[128] = {0};

    assert_int_equal(decode(record, encode(record), &metadata), 0);
    assert_text(buffer_text(&metadata),
                "{\"to_stage\":\"b\",\"chunk_id\":5,\"n\":-3,\"k\":[true,\"v\"]}");
}

TEST(a_cut_record_is_refused)
{
    CLEANUP(buffer_free) struct buffer metadata = {0};
    unsigned char record[128] = {0};

    for (size_t bytes = encode(record) - 1; bytes > 0; bytes--)
        assert_int_equal(decode(record, bytes, &metadata), -EBADMSG);
}

TEST(a_scribbled_record_is_refused_or_gives_valid_json)
{
    CLEANUP(buffer_free) struct buffer metadata = {0};
    unsigned char record[128] = {0};
    size_t bytes = encode(record);
    uint64_t random = 3;
    int refused = 0;

    for (int round = 0; round < 50000; round++) {
        unsigned char *copy = memcpy(allocate_zeroed(bytes), record, bytes);
        struct json_scanner scanner;
        struct text source;

        for (int i = 0; i < 2; i++)
            copy[next_random(&random) % bytes] = (unsigned char)next_random(&random);
        if (decode(copy, bytes, &metadata)) {
            refused++;
        } else {
            scanner = json_scanner_of(buffer_text(&metadata));
            assert_true(json_scan_value(&scanner, &source, NULL));
            assert_int_equal(source.bytes, metadata.count);
        }
        free(copy);
    }
    assert_in_range(refused, 5000, 45000);
}

RUN_TESTS(cmocka_unit_test(a_record_becomes_its_metadata),
          cmocka_unit_test(a_cut_record_is_refused),
          cmocka_unit_test(a_scribbled_record_is_refused_or_gives_valid_json))
