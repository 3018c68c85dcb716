/* The record of when threads were busy, past the number of spells that it keeps. */
#include "tests/unit/unit.h"

#include "tools/why/activity.h"

enum {
    REQUESTS = 3500000,
    BURST_REQUESTS = 10,
    BURST_NS = 1000000,
    STEP_NS = 5000,
    WORK_NS = 3000,
};

/* Each request is one span. They come in bursts, with short pauses within and long ones between. */
static void take_bursts(struct activity *activity)
{
    struct shape shape = {0};
    struct trace trace = {.catalog.shapes = {&shape, 1, 1}, .catalog.threads.count = 1};
    struct span span = {.duration_ns = WORK_NS};
    struct point point = {.role = POINT_SPAN_START};
    struct request request = {.spans = &span, .span_count = 1};
    struct pair_list none = {0};
    struct graph graph = {.view = &(struct view){.trace = &trace},
                          .request = &request,
                          .intervals = &none,
                          .hops = &none,
                          .points = {&point, 1, 1}};

    for (int64_t i = 0; i < REQUESTS; i++) {
        request.id = i + 1;
        span.start_ns = point.time_ns =
            i / BURST_REQUESTS * BURST_NS + i % BURST_REQUESTS * STEP_NS;
        activity_take(activity, &graph);
    }
    activity_finish(activity);
}

TEST(short_pauses_are_averaged_and_no_busy_time_is_lost_or_made_up)
{
    CLEANUP(activity_free) struct activity activity = {0};

    take_bursts(&activity);
    assert_int_equal(activity.threads.at->spells[BUSY_WORKING].count, REQUESTS / BURST_REQUESTS);
    assert_int_equal(activity_busy_ns(&activity, 0, BUSY_WORKING, 0, INT64_MAX),
                     (int64_t)REQUESTS * WORK_NS);
    for (int64_t burst = 0; burst < REQUESTS / BURST_REQUESTS; burst += 997) {
        int64_t start_ns = burst * BURST_NS;
        int64_t pause_ns = start_ns + (int64_t)BURST_REQUESTS * STEP_NS;

        assert_int_equal(activity_busy_ns(&activity, 0, BUSY_WORKING, start_ns, pause_ns),
                         BURST_REQUESTS * WORK_NS);
        assert_int_equal(
            activity_busy_ns(&activity, 0, BUSY_WORKING, pause_ns, start_ns + BURST_NS), 0);
        assert_in_range(activity_busy_ns(&activity, 0, BUSY_WORKING, start_ns, start_ns + STEP_NS),
                        WORK_NS, WORK_NS * 11 / 10);
    }
}

RUN_TESTS(cmocka_unit_test(short_pauses_are_averaged_and_no_busy_time_is_lost_or_made_up))
