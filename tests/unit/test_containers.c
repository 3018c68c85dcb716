/* The dictionary, the filter, the sort and text. */
#include "tests/unit/unit.h"

#include "proto/hash.h"
#include "storage/dictionary.h"
#include "storage/order.h"
#include "storage/request_filter.h"

TEST(a_dictionary_numbers_each_key_once_as_it_grows)
{
    CLEANUP(dictionary_free) struct dictionary dictionary = {0};
    CLEANUP(buffer_free) struct buffer key = {0};

    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < 5000; i++) {
            key.count = 0;
            buffer_add_integer(&key, i / 2);
            assert_int_equal(dictionary_add(&dictionary, i % 2, buffer_text(&key)), i + 1);
        }
    }
    assert_text(dictionary_text(&dictionary, 5000), "2499");
    assert_int_equal(dictionary_find(&dictionary, 2, TEXT("0")), 0);
    dictionary_clear(&dictionary);
    assert_int_equal(dictionary_find(&dictionary, 0, TEXT("0")), 0);
    assert_int_equal(dictionary_add(&dictionary, 0, TEXT("")), 1);
}

static uint64_t hash_of(uint64_t column, uint64_t number)
{
    return ht_hash(column, &number, sizeof(number));
}

TEST(the_filter_loses_nothing_as_it_widens_and_seldom_errs)
{
    CLEANUP(request_filter_free) struct request_filter filter = {0};
    const size_t columns = 130, full = 1 << COHORT_BITS;
    size_t false_yeses = 0;

    for (size_t column = 0; column < columns; column++) {
        assert_int_equal(request_filter_widen(&filter, (int64_t)column), column);
        for (size_t i = 0; i < (column ? 10 : full); i++)
            request_filter_add(&filter, column, hash_of(column, i));
    }
    request_filter_reuse(&filter, 70, 1000);
    for (size_t i = 0; i < full; i++) {
        assert_int_equal(request_filter_next(&filter, 0, hash_of(0, i)), 0);
        false_yeses += request_filter_next(&filter, 0, hash_of(columns, i)) < columns;
    }
    assert_in_range(false_yeses, 0, full / 500);
    for (size_t column = 1; column < columns; column++) {
        assert_int_equal(request_filter_next(&filter, 1, hash_of(column, 9)),
                         column == 70 ? columns : column);
        assert_int_equal(request_filter_next(&filter, column + 1, hash_of(column, 9)), columns);
    }
}

TEST(the_sort_is_stable_over_the_whole_range_of_keys)
{
    static const int64_t keys[] = {INT64_MAX, -1, 0, INT64_MIN, 2048, 1, INT64_C(1) << 40};
    uint64_t random = 2;

    for (int64_t count = 0; count < 300; count += 13) {
        CLEANUP(order_free) struct order order = {0};
        int64_t row_sum = 0;

        for (int64_t row = 0; row < count; row++)
            order_add(&order, keys[next_random(&random) % COUNT_OF(keys)], row);
        order_sort(&order);
        for (size_t i = 0; i < order.count; i++) {
            row_sum += order.at[i].row;
            assert_true(
                i == 0 || order.at[i - 1].key < order.at[i].key ||
                (order.at[i - 1].key == order.at[i].key && order.at[i - 1].row < order.at[i].row));
        }
        assert_int_equal(row_sum, count * (count - 1) / 2);
    }
}

TEST(integers_are_read_and_written_to_their_limits)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    int64_t value;

    buffer_add_integer(&out, INT64_MIN);
    assert_text(buffer_text(&out), "-9223372036854775808");
    assert_true(text_to_integer(buffer_text(&out), &value) && value == INT64_MIN);
    assert_true(text_to_integer(TEXT("9223372036854775807"), &value) && value == INT64_MAX);
    assert_false(text_to_integer(TEXT("9223372036854775808"), &value));
    assert_false(text_to_integer(TEXT("-"), &value));
    assert_false(text_to_integer(TEXT(""), &value));
    assert_false(text_to_integer(TEXT("1.0"), &value));
}

TEST(bytes_that_are_not_utf8_are_spelled_out)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};

    assert_text(text_sanitize(TEXT("caf\xc3\xa9 \xf0\x9f\x99\x82"), &scratch),
                "caf\xc3\xa9 \xf0\x9f\x99\x82");
    assert_text(text_sanitize(TEXT("a\0b"), &scratch), "a\\x00b");
    assert_text(text_sanitize(TEXT("0123456789\0"), &scratch), "0123456789\\x00");
    assert_text(text_sanitize(TEXT("\xc0\x80"), &scratch), "\\xc0\\x80");
    assert_text(text_sanitize(TEXT("\xed\xa0\x80"), &scratch), "\\xed\\xa0\\x80");
    assert_text(text_sanitize(TEXT("cut \xe2\x82"), &scratch), "cut \\xe2\\x82");
}

RUN_TESTS(cmocka_unit_test(a_dictionary_numbers_each_key_once_as_it_grows),
          cmocka_unit_test(the_filter_loses_nothing_as_it_widens_and_seldom_errs),
          cmocka_unit_test(the_sort_is_stable_over_the_whole_range_of_keys),
          cmocka_unit_test(integers_are_read_and_written_to_their_limits),
          cmocka_unit_test(bytes_that_are_not_utf8_are_spelled_out))
