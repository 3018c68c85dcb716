/* Anchors on a device that keeps them waiting, as when processes take turns on it, or when streams
 * share one hardware queue. Prints what is wrong. */
#include <errno.h>
#include <stdio.h>

#include "client/cuda/anchor.h"
#include "proto/clock.h"

#define EXPECT(condition) ((condition) ? (void)0 : (void)puts("expected " #condition))

static bool is_busy;

static unsigned record(struct CUevent_st *event, struct CUstream_st *stream)
{
    (void)event, (void)stream;
    return 0;
}

static unsigned query(struct CUevent_st *event)
{
    (void)event;
    return is_busy ? HT_CUDA_NOT_READY : 0;
}

/* The event that is placed coincides with the anchor. */
static unsigned elapsed(float *ms, struct CUevent_st *start, struct CUevent_st *end)
{
    (void)start, (void)end;
    *ms = 0;
    return 0;
}

static void expect_a_close_anchor(struct ht_placement former)
{
    static const struct ht_cuda_calls calls = {
        .event_record = record, .event_query = query, .event_elapsed = elapsed};
    void *handle = &is_busy;
    struct ht_anchors anchors = {handle, handle, handle, .placement = former};
    struct ht_placement placement = {0};
    int64_t still_busy_ns;

    is_busy = true;
    EXPECT(ht_anchors_place(&anchors, &calls, handle, &placement) == -EAGAIN);
    ht_clock_sleep(20 * HT_MS);
    still_busy_ns = ht_clock_ns(CLOCK_MONOTONIC);
    EXPECT(ht_anchors_place(&anchors, &calls, handle, &placement) == -EAGAIN);
    is_busy = false;
    EXPECT(ht_anchors_place(&anchors, &calls, handle, &placement) == 0);
    EXPECT(placement.time_ns - placement.error_ns > still_busy_ns - HT_MS);

    /* The next probe may never complete, and an anchor as good as this one soon gives up on it. */
    is_busy = true;
    anchors.placement = (struct ht_placement){ht_clock_ns(CLOCK_MONOTONIC), HT_US};
    anchors.renewal_ns = 0;
    ht_anchors_place(&anchors, &calls, handle, &placement);
    ht_clock_sleep(anchors.probed_ns - anchors.placement.time_ns);
    EXPECT(ht_anchors_place(&anchors, &calls, handle, &placement) == 0);
}

int main(void)
{
    expect_a_close_anchor((struct ht_placement){0});
    expect_a_close_anchor((struct ht_placement){-10000000 * HT_SECOND, HT_US}); /* months old */
    return 0;
}
