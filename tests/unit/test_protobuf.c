/* The wire format, against the examples of its specification, and a reader given every prefix. */
#include "tests/unit/unit.h"

#include "tools/formats/protobuf.h"

TEST(fields_are_spelled_as_the_specification_has_them)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    size_t message = protobuf_begin(&out, 3);

    protobuf_add_varint(&out, 1, 150);
    protobuf_end(&out, message);
    protobuf_add_bytes(&out, 2, TEXT("hi"));
    protobuf_add_double(&out, 16, 1);
    protobuf_add_fixed32(&out, 1, 2);
    assert_true(text_equals(buffer_text(&out), TEXT("\x1a\x03\x08\x96\x01\x12\x02hi"
                                                    "\x81\x01\0\0\0\0\0\0\xf0\x3f\x0d\x02\0\0\0")));
}

TEST(a_message_of_any_length_is_read_back_whole_or_not_at_all)
{
    static const size_t lengths[] = {0, 127, 128, 16383, 16384};

    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        CLEANUP(buffer_free) struct buffer out = {0};
        size_t message = protobuf_begin(&out, 300);
        struct protobuf_field field;
        struct text rest;

        buffer_add_repeated(&out, TEXT("x"), lengths[i]);
        protobuf_end(&out, message);
        for (size_t cut = 0; cut < out.count; cut++)
            assert_false(protobuf_next(&(struct text){out.at, cut}, &field));
        protobuf_add_varint(&out, 1, UINT64_MAX);
        rest = buffer_text(&out);
        assert_true(protobuf_next(&rest, &field) && field.number == 300);
        assert_int_equal(field.bytes.bytes, lengths[i]);
        assert_true(protobuf_next(&rest, &field) && field.value == UINT64_MAX && !rest.bytes);
    }
}

TEST(malformed_fields_are_refused)
{
    const struct text wrong[] = {TEXT("\x00\x01"), TEXT("\x0b"), TEXT("\x09\x01"),
                                 TEXT("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01x"),
                                 TEXT("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01")};

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct text rest = wrong[i];

        assert_false(protobuf_next(&rest, &(struct protobuf_field){0}));
        assert_int_equal(rest.bytes, wrong[i].bytes);
    }
}

RUN_TESTS(cmocka_unit_test(fields_are_spelled_as_the_specification_has_them),
          cmocka_unit_test(a_message_of_any_length_is_read_back_whole_or_not_at_all),
          cmocka_unit_test(malformed_fields_are_refused))
