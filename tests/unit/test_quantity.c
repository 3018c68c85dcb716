/* Sizes, durations and times on the command line. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "proto/clock.h"
#include "storage/array.h"
#include "tools/cli/quantity.h"

TEST(sizes_and_durations_take_units)
{
    static const char *const wrong[] = {
        "", "x", "-1", "1e3", "1..2", "5 parsecs", "99999999999999999999"};
    uint64_t bytes;
    int64_t ns;

    assert_true(parse_size("64M", &bytes) && bytes == 64 << 20);
    assert_true(parse_size("1.5gib", &bytes) && bytes == 3 << 29);
    assert_true(parse_duration("0.25", &ns) && ns == 250 * HT_MS);
    assert_true(parse_duration("2h", &ns) && ns == 7200 * HT_SECOND);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(parse_size(wrong[i], &bytes) || parse_duration(wrong[i], &ns));
}

TEST(a_moment_is_a_date_a_count_or_an_offset)
{
    static const struct {
        const char *text;
        unsigned kind;
        int64_t ns;
    } cases[] = {
        {"2001-09-09T01:46:40Z", MOMENT_ABSOLUTE, 1000000000 * HT_SECOND},
        {"2001-09-09 03:46:40.25+02:00", MOMENT_ABSOLUTE, 1000000000 * HT_SECOND + 250 * HT_MS},
        {"2001-09-09T04:46", MOMENT_ABSOLUTE, 999999960 * HT_SECOND},
        {"1790000000000000001", MOMENT_ABSOLUTE, 1790000000000000001},
        {"1790000000.5", MOMENT_ABSOLUTE, 1790000000500000000},
        {"1790000000001", MOMENT_ABSOLUTE, 1790000000001000000},
        {"1790000000000001", MOMENT_ABSOLUTE, 1790000000000001000},
        {"+5s", MOMENT_AFTER_START, 5 * HT_SECOND},
        {"5m", MOMENT_BEFORE_END, 300 * HT_SECOND},
        {"-10ms", MOMENT_BEFORE_END, 10 * HT_MS},
    };
    struct moment moment;

    setenv("TZ", "EAT-3", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(parse_moment(cases[i].text, &moment));
        assert_int_equal(moment.kind, cases[i].kind);
        assert_int_equal(moment.ns, cases[i].ns);
    }
    assert_false(parse_moment("yesterday", &moment));
    assert_false(parse_moment("2001-13-09", &moment));
    assert_false(parse_moment("2026-02-31", &moment));
    assert_false(parse_moment("9999-01-01", &moment));
}

RUN_TESTS(cmocka_unit_test(sizes_and_durations_take_units),
          cmocka_unit_test(a_moment_is_a_date_a_count_or_an_offset))
