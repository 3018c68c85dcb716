/* Derives the workload metrics from a request's events. */
#pragma once

#include "tools/metrics/streams.h"

/* All zeros, but for the observer. */
struct workload {
    struct observer *observer;
    struct works works;
    struct streams streams;
};

/* One occurrence of a request. */
struct episode {
    struct request request; /* with that occurrence's events only */
    const struct occurrence *occurrence;
    uint32_t number;
    bool is_last;
};

typedef void episode_visitor(const struct episode *episode, void *context);
void episodes_visit(struct pairing *pairing, const struct request *request, episode_visitor *visit,
                    void *context);

/* Adds to the observer's list. Returns false if the request has yet to end, so that these figures
 * may still change. */
bool workload_observe(struct workload *workload, const struct episode *episode);

/* Whether events from that id on bear on figures of an occurrence whose start is missing. */
bool workload_needs_start(struct workload *workload, const struct request *request,
                          int64_t first_new_event);

/* A workload mark outside any request stands alone. */
void workload_observe_entry(struct workload *workload, const struct entry *entry);
void workload_free(struct workload *workload);
