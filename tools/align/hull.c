/* Keeps a hull up to date, a point at a time, in exact arithmetic. */
#include "tools/align/hull.h"

static bool is_below(struct crossing before, struct crossing middle, struct crossing after)
{
    return (__int128)(middle.received_ns - before.received_ns) * (after.sent_ns - before.sent_ns) <
           (__int128)(after.received_ns - before.received_ns) * (middle.sent_ns - before.sent_ns);
}

/* Of the first point that was not sent earlier. */
static size_t position_of(const struct crossings *hull, int64_t sent_ns)
{
    size_t low = 0;

    for (size_t high = hull->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (hull->at[middle].sent_ns < sent_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void hull_add(struct crossings *hull, struct crossing crossing)
{
    /* The new point replaces those from `first` up to `end`. */
    size_t first = position_of(hull, crossing.sent_ns);
    size_t end = first;

    if (end < hull->count && hull->at[end].sent_ns == crossing.sent_ns) {
        if (hull->at[end++].received_ns <= crossing.received_ns)
            return;
    } else if (first && end < hull->count &&
               !is_below(hull->at[first - 1], crossing, hull->at[end])) {
        return;
    }
    while (first > 1 && !is_below(hull->at[first - 2], hull->at[first - 1], crossing))
        first--;
    while (end + 1 < hull->count && !is_below(crossing, hull->at[end], hull->at[end + 1]))
        end++;
    array_reserve(hull, hull->count + 1);
    memmove(hull->at + first + 1, hull->at + end, (hull->count - end) * sizeof(*hull->at));
    hull->at[first] = crossing;
    hull->count = hull->count - (end - first) + 1;
}
