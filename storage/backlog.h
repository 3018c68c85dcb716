/* What lies between two watermarks of a trace, for a reader that takes requests whole, and that
 * keeps its place from one run to the next. */
#pragma once

#include "storage/cursor.h"

/* All zeros stands before the start of any trace. An open span lies after a watermark until its
 * process has ended. */
struct watermark {
    struct position rows;
    int64_t ended_ns; /* the last end of a process */
};

/* Of one snapshot. */
struct backlog {
    struct trace *trace;
    struct watermark end;
    struct position expired;
    int64_t collected_ns; /* when the newest row left its ring */
    bool is_live;         /* more rows may be on their way */

    ARRAY(int64_t) ends; /* by process, as a watermark has them; INT64_MAX while it lives */
    struct dictionary finish_sets;
    ARRAY(struct id_range) finishes;
};

/* A process can be seen to end after another that has a later stamp. So `floors`, which the caller
 * keeps between snapshots, has for each living process, by tag, the least end that it can count as.
 */
void backlog_open(struct backlog *backlog, struct trace *trace, struct dictionary *floors);
void backlog_close(struct backlog *backlog);

static inline bool backlog_is_running(const struct backlog *backlog, uint32_t thread)
{
    return backlog->ends.at[backlog->trace->catalog.threads.at[thread].process] == INT64_MAX;
}

bool backlog_span_is_after(struct backlog *backlog, const struct span *span,
                           const struct watermark *watermark);

struct id_list {
    int64_t *at;
    size_t count;
    size_t capacity;
};

/* For qsort and bsearch, of ids or of structs that begin with one. */
static inline int backlog_compare_ids(const void *first, const void *second)
{
    return COMPARE(*(const int64_t *)first, *(const int64_t *)second);
}

/* The rest take what lies between the watermarks, in an order in which `after` is a place. */
struct backlog_range {
    const struct watermark *from, *to;
    int64_t after;
};

/* Appends the ids of up to `most` requests that have changed, and of a few that have not. */
void backlog_find_requests(struct backlog *backlog, struct backlog_range range, size_t most,
                           struct id_list *ids);

/* A loose span has no request, or a batch of them. The result asks for a pause. */
typedef bool loose_span_visitor(const struct span *span, struct text metadata, void *context);

/* These return true if they have paused, with `range->after` as the place to go on from. The second
 * may also hand over spans from outside the range. */
bool backlog_finished_spans(struct backlog *backlog, struct backlog_range *range,
                            loose_span_visitor *visit, void *context);
bool backlog_open_spans(struct backlog *backlog, struct backlog_range *range,
                        loose_span_visitor *visit, void *context);

struct span_place {
    struct span span;
    int64_t request; /* 0 if it is loose */
};

/* False if it was lost, or has expired. */
bool backlog_find_span(struct backlog *backlog, int64_t id, struct span_place *place);
