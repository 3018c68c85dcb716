/* The parts of a report, for the page, which reads the trace itself. */
#pragma once

#include "tools/views/breakdown.h"
#include "tools/views/ranking.h"
#include "tools/views/totals.h"
#include "tools/views/unfinished.h"

struct report {
    struct view *view;
    struct totals totals;
    struct ranking ranking;
    struct breakdown stages, hops, spans;
    struct breakdown end_to_end;
    struct unfinished unfinished;
    size_t request_count;
};

void report_take(struct report *report, const struct request *request,
                 const struct pair_list *intervals);

/* Once it has all the requests, and `spans` all the spans. */
int report_finish(struct report *report);

/* An object that is left open, with all but the timelines and the count of requests. */
int report_begin_json(struct report *report, const struct sheet_style *nested);
void report_free(struct report *report);
