/* Follows a trace for `top`, and keeps all that a screen shows, so that drawing needs no trace. */
#pragma once

#include "tools/top/workers.h"
#include "tools/views/totals.h"

#define END_TO_END "end to end"
#define ADMITTED "admitted"

enum trace_status {
    TRACE_UNREAD,
    TRACE_LIVE,
    TRACE_BEHIND, /* live, but the newest events wait in the spool */
    TRACE_FINISHED,
    TRACE_ABANDONED,
};

/* All zeros but the first three at first. */
struct monitor {
    const char *path;
    struct view_options options;
    int64_t window_ns;

    enum trace_status status;
    struct buffer run;
    struct buffer notes; /* lines on losses, or on why it could not be read */
    struct totals totals;
    struct series_set series;
    struct workers workers;
    struct cursor cursor;
};

/* Reads what the trace has gained. After a failure it knows nothing but the cause. */
int monitor_update(struct monitor *monitor);

/* Also makes it ready to start over, with other options. */
void monitor_free(struct monitor *monitor);
