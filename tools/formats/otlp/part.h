/* The part of a request that lies between two watermarks, as spans. */
#pragma once

#include "tools/formats/otlp/loose.h"

enum age {
    AGE_OLD, /* written before */
    AGE_NEW,
    AGE_LATER, /* to be written in another part */
};

/* What the parts so far have held back, since a span can be sent only once. */
struct debt {
    bool has_top;          /* of an unanswered last turn */
    struct id_list halves; /* events that wait for the other end of an interval or hop, by id */
};

static inline bool debt_is_open(const struct debt *debt)
{
    return debt->has_top || debt->halves.count;
}

/* The other end of an event's pair. If it has several, the one that comes last here. */
enum partner {
    PARTNER_NONE,
    PARTNER_MISSING,
    PARTNER_LATER,
    PARTNER_HERE,
};

/* Events are linked by their position plus one, so that 0 ends a list. */
struct mark_list {
    uint32_t first, last;
};

struct event_note {
    enum age age; /* its row's, but new if it was in the debt, and later if it is now */
    enum partner partner;
    uint32_t turn;
    uint32_t next_mark;
    uint64_t send_id;   /* of a send or receive whose other end is not here */
    bool is_in_a_span;  /* as the start or end of an interval or hop */
    bool is_paired_hop; /* both of its ends are here */
    bool lacks_send;    /* as the views would count it */
};

struct span_note {
    enum age age;
    uint32_t turn;
    uint32_t outer; /* the one before it in its process that may still be open, plus one */
    struct mark_list marks;
};

/* The span that stands for all of a turn on this host. */
struct top {
    uint64_t id;
    uint64_t parent;
    bool is_root;
    bool has_old, has_new;
    bool is_wanted;
    bool has_half_hops;
    struct mark_list marks;
};

/* All zeros but for the first two is ready. It serves one snapshot, and one request at a time. */
struct part {
    struct encoder *encoder;
    struct loose_spans *loose;

    const struct request *request;
    const struct watermark *from, *to;
    struct debt *debt;
    struct outline outline;
    int64_t oldest_new_ns;  /* INT64_MAX if nothing is new */
    int64_t oldest_half_ns; /* in the debt; likewise */
    int64_t latest_ns;      /* when it was last heard from */
    bool is_growing;        /* it has rows after `to`, other than open spans */
    bool has_running_span;

    ARRAY(struct event_note) events;
    ARRAY(struct span_note) spans;
    ARRAY(struct top) tops;
    ARRAY(uint32_t) innermost; /* by process: a span's position plus one */
    struct order spans_by_id;
    struct dictionary hop_counts;
    struct buffer name;
};

void part_begin(struct part *part, const struct request *request, const struct watermark *from,
                const struct watermark *to, struct debt *debt);

/* A part that goes ahead of the request's end brings the debt up to date, and leaves out of it the
 * halves that have waited since `given_up_ns`. The rest settles it. */
void part_write_ahead(struct part *part, int64_t given_up_ns);
void part_write_rest(struct part *part);
void part_free(struct part *part);

static inline enum age part_age_of(const struct part *part, const struct event *event)
{
    return event->id <= part->from->rows.event ? AGE_OLD
           : event->id <= part->to->rows.event ? AGE_NEW
                                               : AGE_LATER;
}

static inline struct event_note *part_note_of(const struct part *part, const struct event *event)
{
    return &part->events.at[event - part->request->events];
}

/* A send or receive may bound an interval too, but only its hop can put it in the debt. */
static inline bool part_belongs_to(const struct part *part, const struct event *event, bool is_hop)
{
    return is_hop || !outline_meaning(&part->outline, event)->hop;
}
