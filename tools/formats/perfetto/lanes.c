/* Memory follows how much is open at once, not how long the trace is. */
#include "tools/formats/perfetto/lanes.h"

enum {
    BUCKETS = 1 << 16,
    LANES_KEPT_MAX = 1 << 14, /* slices out of order may each need a new one */
    DEPTH_MAX = 200,          /* Perfetto drops slices that nest much deeper */
};

static void heap_push(struct order *heap, int64_t key, int64_t row)
{
    size_t at = heap->count;

    order_add(heap, key, row);
    for (; at && heap->at[(at - 1) / 2].key > key; at = (at - 1) / 2)
        heap->at[at] = heap->at[(at - 1) / 2];
    heap->at[at] = (struct order_item){key, row};
}

static int64_t heap_pop(struct order *heap)
{
    struct order_item last = heap->at[--heap->count];
    int64_t row = heap->at[0].row;
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && heap->at[child + 1].key < heap->at[child].key;
        if (heap->at[child].key >= last.key)
            break;
        heap->at[at] = heap->at[child];
    }
    heap->at[at] = last;
    return row;
}

uint32_t lanes_group(struct lanes *lanes, uint64_t parent, struct text name, bool uses_parent)
{
    uint32_t group = dictionary_add(&lanes->names, parent, name);

    if (group >= lanes->groups.count) {
        array_extend(&lanes->groups, (size_t)group + 1);
        lanes->groups.at[group].own_track = uses_parent ? parent : 0;
    }
    return group;
}

static uint64_t parent_of(const struct lanes *lanes, uint32_t group)
{
    return lanes->names.entries.at[group - 1].tag;
}

static uint64_t take_lane(struct lanes *lanes, uint32_t number, int64_t start_ns)
{
    struct lane_group *group = &lanes->groups.at[number];
    uint64_t own_track = group->own_track;

    group->own_track = 0;
    if (own_track)
        return own_track;
    if (group->tracks.count && group->tracks.at[0].key <= start_ns)
        return (uint64_t)heap_pop(&group->tracks);
    return packets_add_track(lanes->packets, parent_of(lanes, number),
                             dictionary_text(&lanes->names, number));
}

static void give_back_lane(struct lanes *lanes, uint32_t number, uint64_t track, int64_t end_ns)
{
    struct lane_group *group = &lanes->groups.at[number];

    if (track == parent_of(lanes, number)) {
        group->own_track = track;
        return;
    }
    group->tracks.count -= group->tracks.count == LANES_KEPT_MAX;
    heap_push(&group->tracks, end_ns, (int64_t)track);
}

void lanes_put(struct lanes *lanes, uint32_t group, int64_t start_ns, int64_t end_ns)
{
    uint64_t track = take_lane(lanes, group, start_ns);

    packets_put_event(lanes->packets, TRACK_EVENT_BEGIN, track, start_ns);
    packets_put_event(lanes->packets, TRACK_EVENT_END, track, end_ns);
    give_back_lane(lanes, group, track, end_ns);
}

/* What refers to the span's slice; it holds 0 if that is not open. */
static uint32_t *link_to(struct lanes *lanes, int64_t span)
{
    uint32_t *link;

    array_extend(&lanes->buckets, BUCKETS);
    link = &lanes->buckets.at[(uint64_t)span % BUCKETS];
    while (*link && lanes->slices.at[*link].span != span)
        link = &lanes->slices.at[*link].next;
    return link;
}

/* Slices that end together may come in any order, since an end names only its track. */
void lanes_close_spans(struct lanes *lanes, int64_t until_ns)
{
    while (lanes->ends.count && lanes->ends.at[0].key <= until_ns) {
        uint32_t number = (uint32_t)heap_pop(&lanes->ends);
        struct open_slice *slice = &lanes->slices.at[number];

        packets_put_event(lanes->packets, TRACK_EVENT_END, slice->track, slice->end_ns);
        if (slice->outer)
            lanes->slices.at[slice->outer].has_inner = false;
        else
            give_back_lane(lanes, slice->group, slice->track, slice->end_ns);
        *link_to(lanes, slice->span) = slice->next;
        slice->next = lanes->unused;
        lanes->unused = number;
    }
}

static uint32_t new_slice(struct lanes *lanes)
{
    uint32_t number = lanes->unused;

    if (number) {
        lanes->unused = lanes->slices.at[number].next;
        return number;
    }
    number = lanes->slices.count ? (uint32_t)lanes->slices.count : 1;
    array_extend(&lanes->slices, (size_t)number + 1);
    return number;
}

/* An unfinished span gets no end, which Perfetto shows as such. */
void lanes_put_span(struct lanes *lanes, uint32_t group, const struct entry *span)
{
    bool is_open = span->duration_ns == HT_NO_VALUE;
    uint32_t number = new_slice(lanes);
    uint32_t parent = span->parent ? *link_to(lanes, span->parent) : 0;
    struct open_slice *outer = &lanes->slices.at[parent];
    struct open_slice slice = {.span = span->span,
                               .end_ns = is_open ? INT64_MAX : span->time_ns + span->duration_ns,
                               .group = group};

    if (parent && outer->group == group && !outer->has_inner && slice.end_ns <= outer->end_ns &&
        outer->depth < DEPTH_MAX) {
        outer->has_inner = true;
        slice.outer = parent;
        slice.depth = outer->depth + 1;
        slice.track = outer->track;
    } else {
        slice.track = take_lane(lanes, group, span->time_ns);
    }
    lanes->slices.at[number] = slice;
    *link_to(lanes, span->span) = number;
    if (!is_open)
        heap_push(&lanes->ends, slice.end_ns, number);
    packets_put_event(lanes->packets, TRACK_EVENT_BEGIN, slice.track, span->time_ns);
}

void lanes_free(struct lanes *lanes)
{
    for (size_t i = 0; i < lanes->groups.count; i++)
        order_free(&lanes->groups.at[i].tracks);
    dictionary_free(&lanes->names);
    array_free(&lanes->groups);
    array_free(&lanes->slices);
    array_free(&lanes->buckets);
    order_free(&lanes->ends);
}
