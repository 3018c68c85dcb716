/* One request as points in time, with what each stands inside of and which send it answers. */
#pragma once

#include "storage/order.h"
#include "tools/views/view.h"

enum point_role {
    POINT_MARK,
    POINT_ADMISSION,
    POINT_RESPONSE,
    POINT_SEND,
    POINT_RECEIVE,
    POINT_OPENER, /* an X_start */
    POINT_SPAN_START,
    POINT_SPAN_END,
};

/* Links are a place plus one, so that 0 is none. */
struct point {
    int64_t time_ns;
    enum point_role role;
    uint32_t source; /* the place of its event or span in the request */
    uint32_t shape;
    uint32_t thread;
    uint32_t track;
    uint32_t send;  /* of a receive */
    uint32_t route; /* likewise */
    uint32_t cover; /* the innermost that was open just before it */
    uint32_t opens; /* the first of the covers that start here */
};

/* A span or an interval. */
struct cover {
    uint32_t start, end; /* places of points; an open span ends at UINT32_MAX */
    uint32_t kind;       /* a span's shape, or a lane */
    uint32_t parent;     /* of a span */
    uint32_t sibling;    /* the next that starts at the same point */
    uint32_t below;      /* in its track's stack */
    bool is_span;
    bool is_work; /* a span, or X_start to X_end: any other pair may well include waiting */
};

/* One stage in one process, or on one of its devices. */
struct track {
    uint32_t process, stage, device;
    uint32_t first_point;
    uint32_t stacks[2]; /* by is_work */
    bool has_hops, has_receives, process_has_hops;
};

/* All zeros but the view is an empty graph. A span's cover has the same place as the span. */
struct graph {
    struct view *view;
    const struct request *request;
    const struct pair_list *intervals, *hops;
    ARRAY(struct point) points; /* in time order */
    ARRAY(struct cover) covers;
    ARRAY(struct track) tracks;

    ARRAY(uint8_t) roles; /* by shape, plus one */
    ARRAY(bool) has_hops; /* by process; all false between requests */
    /* Places of tracks. They may be an earlier request's, so each is checked before use. */
    ARRAY(uint32_t) last_tracks;  /* by thread */
    ARRAY(uint32_t) first_tracks; /* by stage */
    struct dictionary track_places;
    ARRAY(uint32_t) event_points;
    struct order order;
};

/* The points alone, which is all that it takes to see when threads were busy. */
void graph_place(struct graph *graph, const struct request *request);

/* The points with their links. */
void graph_build(struct graph *graph, const struct request *request);
void graph_free(struct graph *graph);

/* The one that starts first; NULL if the request has none there. */
const struct track *graph_track_in(const struct graph *graph, uint32_t stage);

/* How many points there are up to and including that time. */
size_t graph_count_until(const struct graph *graph, int64_t time_ns);

static inline bool point_is_span(const struct point *point)
{
    return point->role >= POINT_SPAN_START;
}

static inline bool point_begins_work(const struct point *point)
{
    return point->role == POINT_OPENER || point->role == POINT_SPAN_START;
}

static inline const struct cover *graph_cover(const struct graph *graph, const struct point *point)
{
    return point->cover ? &graph->covers.at[point->cover - 1] : NULL;
}
