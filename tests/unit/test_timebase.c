/* Stamps to times of day. */
#include "tests/unit/unit.h"

#include "collector/timebase.h"

static struct timebase timebase;

static int64_t convert(uint64_t stamp)
{
    int64_t time_ns = 0;

    assert_true(timebase_convert(&timebase, stamp, &time_ns));
    return time_ns;
}

TEST(a_step_of_the_wall_clock_bends_nothing)
{
    int64_t time_ns;

    timebase_init(&timebase,
                  &(struct ht_spool_header){.wall_offset_ns = 5000, .origin = {1000, 100, 5100}});
    timebase_add(&timebase, (struct ht_anchor){3000, 1100, 6100});
    timebase_add(&timebase, (struct ht_anchor){7000, 2100, 999999});
    assert_int_equal(convert(5000), 6600);
    assert_int_equal(convert(2000), 5600);
    assert_int_equal(convert(3000), 6100);
    assert_int_equal(convert(7300), 7200);
    assert_false(timebase_convert(&timebase, UINT64_C(1) << 50, &time_ns));
}

TEST(order_holds_across_jittery_anchors_and_after_old_ones_are_dropped)
{
    uint64_t random = 5;
    int64_t last_ns = 0;

    timebase_init(&timebase, &(struct ht_spool_header){0});
    for (uint64_t i = 1; i < 3 * (uint64_t)TIMEBASE_ANCHORS; i++) {
        timebase_add(&timebase, (struct ht_anchor){
                                    3000 * i, (int64_t)(1000 * i + next_random(&random) % 50), 0});
        for (uint64_t stamp = 3000 * (i - 1); stamp < 3000 * i; stamp += 333) {
            assert_in_range(convert(stamp), last_ns, stamp / 3 + 51);
            last_ns = convert(stamp);
        }
    }
    assert_in_range(convert(30000), 10000, 10050);
}

RUN_TESTS(cmocka_unit_test(a_step_of_the_wall_clock_bends_nothing),
          cmocka_unit_test(order_holds_across_jittery_anchors_and_after_old_ones_are_dropped))
