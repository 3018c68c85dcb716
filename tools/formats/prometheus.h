/* A trace's metrics for Prometheus, kept up as the trace grows. */
#pragma once

#include "storage/cursor.h"
#include "tools/formats/registry.h"
#include "tools/metrics/pools.h"
#include "tools/views/view.h"

struct prometheus {
    struct registry registry;
    struct cursor cursor;
    struct schedulers schedulers;
    struct dictionary totals; /* the trace's own counts, as they last stood */
    bool has_warned;
};

/* Fails with -EDOM if `names`, which may be NULL, has one that is unknown. */
int prometheus_init(struct prometheus *prometheus, const char *names);

/* Counts what the view's snapshot has gained on the last one. After a failure, nothing is counted
 * and it can be tried again. */
int prometheus_update(struct prometheus *prometheus, struct view *view, int64_t now_ns);
void prometheus_write(struct prometheus *prometheus, bool is_readable, struct buffer *out);
void prometheus_free(struct prometheus *prometheus);

view_function export_prometheus;
