/* One piecewise-linear map serves all processes, so their order survives the conversion. */
#include "collector/timebase.h"

#include <math.h>
#include <string.h>

/* How far outside the anchors a stamp may lie. */
#define SLACK_NS 1e9

void timebase_init(struct timebase *timebase, const struct ht_spool_header *header)
{
    timebase->wall_offset_ns = header->wall_offset_ns;
    timebase->anchors[0] = header->origin;
    timebase->count = 1;
    timebase->interval = 0;
    timebase->ns_per_tick = 0;
}

void timebase_add(struct timebase *timebase, struct ht_anchor anchor)
{
    struct ht_anchor *anchors = timebase->anchors;

    if (anchor.stamp <= anchors[timebase->count - 1].stamp ||
        anchor.monotonic_ns < anchors[timebase->count - 1].monotonic_ns)
        return;
    if (timebase->count == TIMEBASE_ANCHORS) {
        /* The origin stays, for a record that was published long after it was stamped. */
        timebase->count = TIMEBASE_ANCHORS / 2 + 1;
        memmove(anchors + 1, anchors + TIMEBASE_ANCHORS / 2,
                TIMEBASE_ANCHORS / 2 * sizeof(*anchors));
        timebase->interval = 0;
        timebase->ns_per_tick = 0;
    }
    anchors[timebase->count++] = anchor;
}

static double slope(const struct ht_anchor *from, const struct ht_anchor *to)
{
    return (double)(to->monotonic_ns - from->monotonic_ns) / (double)(to->stamp - from->stamp);
}

static bool extrapolate(const struct timebase *timebase, uint64_t stamp, int64_t *time_ns)
{
    const struct ht_anchor *first = timebase->anchors;
    const struct ht_anchor *last = first + timebase->count - 1;
    const struct ht_anchor *nearest = stamp < first->stamp ? first : last;
    double distance_ns = (double)(int64_t)(stamp - nearest->stamp) * slope(first, last);

    if (!(fabs(distance_ns) <= SLACK_NS))
        return false;
    *time_ns = nearest->monotonic_ns + (int64_t)distance_ns + timebase->wall_offset_ns;
    return true;
}

bool timebase_convert(struct timebase *timebase, uint64_t stamp, int64_t *time_ns)
{
    const struct ht_anchor *from = &timebase->anchors[timebase->interval];

    if (timebase->ns_per_tick == 0 || stamp < from[0].stamp || stamp >= from[1].stamp) {
        if (stamp < timebase->anchors[0].stamp ||
            stamp >= timebase->anchors[timebase->count - 1].stamp)
            return extrapolate(timebase, stamp, time_ns);
        for (from = &timebase->anchors[timebase->count - 2]; from->stamp > stamp;)
            from--;
        timebase->interval = (size_t)(from - timebase->anchors);
        timebase->ns_per_tick = slope(from, from + 1);
    }
    *time_ns = from->monotonic_ns +
               (int64_t)((double)(stamp - from->stamp) * timebase->ns_per_tick) +
               timebase->wall_offset_ns;
    return true;
}
