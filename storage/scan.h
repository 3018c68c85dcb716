/* Streams a whole trace: its spans with their self time, or every entry. */
#pragma once

#include "storage/trace.h"

struct scan {
    struct text request; /* absent for all */
    const struct progress *progress;
    bool in_time_order;  /* of entries; otherwise only each request's events keep their order */
    bool with_self_time; /* of spans, which takes a sort; otherwise they are given their duration */
};

/* A visitor's nonzero result ends the scan, and is returned. */

/* Self time is the duration less the part that finished child spans on its device cover. */
typedef int span_visitor(const struct span *span, int64_t self_ns, void *context);
int scan_spans(struct trace *trace, const struct scan *scan, span_visitor *visit, void *context);

typedef int entry_visitor(struct entry *entry, void *context);
int scan_entries(struct trace *trace, const struct scan *scan, entry_visitor *visit, void *context);

/* Oldest first, each with its request or the first of its batch. */
typedef void open_span_visitor(const struct span *span, struct text request, void *context);
int scan_open_spans(struct trace *trace, struct text request, open_span_visitor *visit,
                    void *context);

/* Each span of that name, oldest first and with its metadata, followed by its children. */
typedef void family_visitor(const struct span *span, bool is_child, struct text metadata,
                            void *context);
int scan_span_families(struct trace *trace, struct text name, struct text request,
                       family_visitor *visit, void *context);

/* The events and gauges whose names are in a JSON array, oldest first. Events lack their request.
 */
int scan_named_entries(struct trace *trace, struct text names, entry_visitor *visit, void *context);

struct later_rows {
    struct text
        name; /* of events, which come oldest first and lack their request; absent for all gauges */
    bool without_request; /* only those that have none, and in the order of storing */
    int64_t after;        /* a row id, as in a cursor's position */
};

int scan_later(struct trace *trace, struct later_rows rows, entry_visitor *visit, void *context);

bool scan_find_span(struct trace *trace, int64_t id, struct span *span);

/* Absent if it has none. The text is in scratch. */
struct text scan_request_of_span(struct trace *trace, int64_t span, struct buffer *scratch);

/* The events that belong to no request. */
int scan_loose_events(struct trace *trace, entry_visitor *visit, void *context);

/* Oldest first, and of those that start together the longest first. */
int scan_spans_by_start(struct trace *trace, struct text request, entry_visitor *visit,
                        void *context);
