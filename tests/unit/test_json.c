/* Stored JSON. The scanner is held against Python's in tests/cli/test_scanner.py. */
#include "tests/unit/unit.h"

#include <math.h>

#include "storage/json.h"
#include "storage/json_scan.h"

TEST(what_is_not_finite_is_stored_as_null_and_comes_back)
{
    CLEANUP(buffer_free) struct buffer stored = {0};
    CLEANUP(buffer_free) struct buffer restored = {0};
    struct json_scanner scanner =
        json_scanner_of(TEXT("[ NaN, Infinity , -Infinity, null , \"null \"]"));
    struct text source;

    assert_true(json_scan_value(&scanner, &source, &stored));
    assert_text(buffer_text(&stored), "[null ,null  ,null   ,null,\"null \"]");
    json_add_for_python(&restored, buffer_text(&stored));
    assert_text(buffer_text(&restored), "[NaN,Infinity,-Infinity,null,\"null \"]");
}

TEST(a_double_keeps_its_value_and_stays_a_double)
{
    static const double values[] = {1, 0.1, 0.1 + 0.2, -0.0, 1e300, -INFINITY};
    CLEANUP(buffer_free) struct buffer out = {0};

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        json_add_double(&out, values[i]);
        buffer_add_byte(&out, ',');
    }
    assert_text(buffer_text(&out), "1.0,0.1,0.30000000000000004,-0.0,1e+300,null   ,");
}

TEST(a_member_is_found_only_at_the_top_level)
{
    struct text object =
        TEXT("{\"a\":{\"b\":1},\"s\":\"\\\",\\\"b\\\":2\",\"l\":[{},\"]\"],\"c\":3,\"c\":4}");

    assert_null(json_member(object, TEXT("b")).at);
    assert_text(json_member(object, TEXT("l")), "[{},\"]\"]");
    assert_text(json_member(object, TEXT("c")), "4");
    assert_null(json_member(TEXT("[\"c\",3]"), TEXT("c")).at);
}

TEST(in_a_merge_the_newer_key_wins)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    json_add_merged(&out, TEXT("{\"a\":1,\"b\":[2,3]}"), TEXT("{\"a\":{},\"c\":null }"));
    json_add_merged(&out, NO_TEXT, TEXT("{}"));
    assert_text(buffer_text(&out), "{\"b\":[2,3],\"a\":{},\"c\":null }{}");
}

/* Each prefix is in memory of just its size, so a sanitizer sees any read past the end. */
TEST(no_prefix_of_a_value_is_taken_for_whole_or_overrun)
{
    struct text whole =
        TEXT("{\"k\\u00e9\\n\":[-1.5e+3,true,-Infinity,\"\xe4\xbd\xa0 and some more\"]}");

    for (size_t bytes = 1; bytes < whole.bytes; bytes++) {
        char *prefix = memcpy(allocate_zeroed(bytes), whole.at, bytes);
        struct json_scanner scanner = json_scanner_of((struct text){prefix, bytes});
        struct text source;

        assert_false(json_scan_value(&scanner, &source, NULL));
        assert_non_null(scanner.problem);
        assert_null(json_member((struct text){prefix, bytes}, TEXT("k")).at);
        free(prefix);
    }
}

RUN_TESTS(cmocka_unit_test(what_is_not_finite_is_stored_as_null_and_comes_back),
          cmocka_unit_test(a_double_keeps_its_value_and_stays_a_double),
          cmocka_unit_test(a_member_is_found_only_at_the_top_level),
          cmocka_unit_test(in_a_merge_the_newer_key_wins),
          cmocka_unit_test(no_prefix_of_a_value_is_taken_for_whole_or_overrun))
