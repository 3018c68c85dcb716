/* Series of counters, gauges and histograms, and Prometheus's text format for them. */
#pragma once

#include "tools/metrics/observer.h"

struct series {
    uint32_t family;
    uint32_t first_value; /* a histogram has its buckets, then its sum */
};

struct route_to_series {
    uint32_t series[4]; /* plus one; 0 ends them */
    bool is_folded;
};

/* All zeros, but for the names. */
struct registry {
    unsigned name_sets;
    struct dictionary keys; /* a family and its labels as text; a gauge's value is its time */
    ARRAY(struct series) series;
    ARRAY(uint32_t) family_sizes;
    ARRAY(double) values;
    int64_t folded;

    /* From an observer's facets to their series. */
    struct dictionary facets;
    ARRAY(struct route_to_series) routes;

    ARRAY(double) kept_values;
};

/* Adds to a counter or histogram, or sets a gauge unless it has a later value. */
void registry_add(struct registry *registry, const struct observer *observer,
                  const struct observation *observation);

/* Call it before taking another observer's facets. */
void registry_forget_facets(struct registry *registry);

/* Keeps the counts as they are, or goes back to those that were last kept. */
void registry_keep(struct registry *registry);
void registry_undo(struct registry *registry);

/* Lets the next value replace a gauge's whatever its time, if that has one after `after_ns`. */
void registry_forget_times(struct registry *registry, int64_t after_ns);

void registry_write(const struct registry *registry, struct buffer *out);
void registry_free(struct registry *registry);
