/* Takes anchors. An anchor is an event that the host saw unfinished and then complete, so it lies
 * between the two. Elapsed times are floats and the clocks drift, so an anchor serves for about a
 * second. */
#include "client/cuda/anchor.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/clock.h"

#define RENEWAL_NS HT_SECOND
#define EARLY_RENEWAL_NS (50 * HT_MS) /* after a poor anchor */
#define SPIN_NS (200 * HT_US)
#define GOOD_ERROR_NS (20 * HT_US)
#define RESOLUTION_NS HT_US
#define VISIBLE_NS (20 * HT_US) /* ample for a finished event to show on the host */

enum {
    TRIES = 3,
    /* 100 ppm: the tolerances of two ordinary crystals, and far more than a float's rounding. */
    DRIFT_DIVISOR = 10000,
};

static int64_t error_at(const struct ht_anchors *anchors, int64_t time_ns)
{
    return anchors->placement.error_ns + RESOLUTION_NS +
           llabs(time_ns - anchors->placement.time_ns) / DRIFT_DIVISOR;
}

/* The probe becomes the anchor if it is the better of the two by now. */
static int check_probe(struct ht_anchors *anchors, const struct ht_cuda_calls *calls)
{
    int64_t asked_ns = ht_clock_ns(CLOCK_MONOTONIC);
    unsigned result = calls->event_query(anchors->probe);
    int64_t half_ns = (ht_clock_ns(CLOCK_MONOTONIC) - anchors->earliest_ns + 1) / 2;
    struct ht_placement placement = {anchors->earliest_ns + half_ns, half_ns};
    struct CUevent_st *former = anchors->current;

    if (result == HT_CUDA_NOT_READY) {
        if (anchors->earliest_ns < asked_ns - VISIBLE_NS)
            anchors->earliest_ns = asked_ns - VISIBLE_NS;
        return -EAGAIN;
    }
    anchors->probed_ns = 0;
    if (result)
        return -EIO;
    if (!anchors->placement.time_ns ||
        half_ns + RESOLUTION_NS < error_at(anchors, placement.time_ns)) {
        anchors->current = anchors->probe;
        anchors->probe = former;
        anchors->placement = placement;
    }
    return 0;
}

/* A busy device may keep the probe waiting; it is then looked at again later. */
static int probe(struct ht_anchors *anchors, const struct ht_cuda_calls *calls)
{
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int error;

    if (calls->event_record(anchors->probe, anchors->stream))
        return -EIO;
    anchors->probed_ns = anchors->earliest_ns = now_ns;
    do
        error = check_probe(anchors, calls);
    while (error == -EAGAIN && ht_clock_ns(CLOCK_MONOTONIC) < now_ns + SPIN_NS);
    return error;
}

static int renew(struct ht_anchors *anchors, const struct ht_cuda_calls *calls, int64_t now_ns)
{
    bool is_good = false;
    int error = 0;

    if ((!anchors->stream && calls->stream_create(&anchors->stream, HT_CUDA_STREAM_NON_BLOCKING)) ||
        (!anchors->current && calls->event_create(&anchors->current, 0)) ||
        (!anchors->probe && calls->event_create(&anchors->probe, 0)))
        return -EIO;
    for (int i = 0; !error && !is_good && i < TRIES; i++) {
        error = anchors->probed_ns ? check_probe(anchors, calls) : probe(anchors, calls);
        is_good = anchors->placement.time_ns && error_at(anchors, now_ns) <= GOOD_ERROR_NS;
    }
    if (anchors->placement.time_ns)
        anchors->renewal_ns = now_ns + (is_good ? RENEWAL_NS : EARLY_RENEWAL_NS);
    return error;
}

int ht_anchors_place(struct ht_anchors *anchors, const struct ht_cuda_calls *calls,
                     struct CUevent_st *event, struct ht_placement *placement)
{
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int error = 0;
    float ms;

    if (now_ns >= anchors->renewal_ns)
        error = renew(anchors, calls, now_ns);
    else if (anchors->probed_ns)
        error = check_probe(anchors, calls);
    if (!anchors->placement.time_ns)
        return error;
    /* After an idle hour the old anchor is far off. The wait is never longer than its drift. */
    if (error == -EAGAIN && ht_clock_ns(CLOCK_MONOTONIC) - anchors->probed_ns <
                                (now_ns - anchors->placement.time_ns) / DRIFT_DIVISOR)
        return error;
    if (calls->event_elapsed(&ms, anchors->current, event))
        return -EIO;
    placement->time_ns = anchors->placement.time_ns + (int64_t)((double)ms * HT_MS);
    placement->error_ns = error_at(anchors, placement->time_ns);
    return 0;
}

void ht_anchors_destroy(struct ht_anchors *anchors, const struct ht_cuda_calls *calls)
{
    if (anchors->current)
        calls->event_destroy(anchors->current);
    if (anchors->probe)
        calls->event_destroy(anchors->probe);
    if (anchors->stream)
        calls->stream_destroy(anchors->stream);
    *anchors = (struct ht_anchors){0};
}
