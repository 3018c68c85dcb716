/* The debt lists each half, since a late row or another --pair can change which events are halves.
 */
#include "tools/formats/otlp/halves.h"

enum {
    /* Of hops, and as many of intervals. A stream to another host has nothing but halves. */
    WAITING_MAX = 64
};

static void note_end(struct part *part, const struct event *end, const struct event *other,
                     bool is_hop)
{
    struct event_note *note;
    enum partner partner;

    if (!end || !part_belongs_to(part, end, is_hop))
        return;
    note = part_note_of(part, end);
    partner = !other                                  ? PARTNER_MISSING
              : part_age_of(part, other) == AGE_LATER ? PARTNER_LATER
                                                      : PARTNER_HERE;
    note->partner = partner > note->partner ? partner : note->partner;
}

static void note_pairs(struct part *part, const struct pair_list *pairs, bool is_hop)
{
    for (size_t i = 0; i < pairs->count; i++) {
        note_end(part, pairs->at[i].first, pairs->at[i].second, is_hop);
        note_end(part, pairs->at[i].second, pairs->at[i].first, is_hop);
    }
}

void halves_hold(struct part *part, const struct pair_list *hops, const struct pair_list *intervals,
                 int64_t given_up_ns)
{
    struct id_list *halves = &part->debt->halves;
    size_t waiting[2] = {0};

    note_pairs(part, hops, true);
    note_pairs(part, intervals, false);
    halves->count = 0;
    for (size_t i = part->request->event_count; i--;) {
        const struct event *event = &part->request->events[i];
        struct event_note *note = &part->events.at[i];
        bool is_hop = outline_meaning(&part->outline, event)->hop;
        bool is_lone = note->partner == PARTNER_MISSING || (is_hop && !note->is_paired_hop);

        if (note->age == AGE_NEW &&
            (note->partner == PARTNER_LATER ||
             (is_lone && event->time_ns > given_up_ns && waiting[is_hop]++ < WAITING_MAX))) {
            note->age = AGE_LATER;
            *array_push(halves) = event->id;
        }
    }
    array_sort(halves, backlog_compare_ids);
}
