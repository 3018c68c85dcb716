/* A page's figures over time and by size: latency, gauges and histograms. */
#pragma once

#include "tools/page/slices.h"
#include "tools/views/breakdown.h"
#include "tools/why/levels.h"

struct gauge_slice {
    size_t count;
    double total, least, most;
};

struct gauge_series {
    struct extent extent;
    ARRAY(struct gauge_slice *) slices; /* by level; NULL if it has no value in the extent */
};

/* For struct levels' `on_value`. */
void gauge_series_take(size_t number, const struct entry *gauge, void *context);
void gauge_series_add_json(const struct gauge_series *series, const struct levels *levels,
                           const struct trace *trace, struct buffer *out);
void gauge_series_free(struct gauge_series *series);

void latency_add_json(const struct causes *causes, struct extent extent, struct buffer *out);

/* Of the first `limit` rows of a breakdown that has been rendered. */
void histograms_add_json(const struct breakdown *breakdown, size_t limit, struct buffer *out);
