/* What the tables of the workload view share: one pass over the observations that pass the filters.
 */
#pragma once

#include "tools/metrics/workload.h"
#include "tools/views/breakdown.h"
#include "tools/views/tables.h"

struct workload_view {
    struct view *view;
    struct observer observer;
    struct row row;
};

/* Gets the observer's list for one occurrence, or with NULL for one mark outside any request. */
typedef int workload_taker(const struct episode *episode, void *context);

int workload_gather(struct workload_view *workload, workload_taker *take, void *context);

static inline struct cell workload_text(const struct workload_view *workload, uint32_t word)
{
    return cell_text(observer_text(&workload->observer, word));
}

static inline bool is_transfer(uint32_t metric)
{
    return metric >= METRIC_TRANSFERS && metric <= METRIC_TRANSFER_RATE;
}

/* A transfer's rate follows its time in the list; rates are averaged by that. */
static inline double weight_of(const struct observation *observation)
{
    return observation->facet.metric == METRIC_TRANSFER_RATE ? observation[-1].value : 1;
}

/* The tables that list requests; each takes a struct workload_view. */
int workload_render_fields(void *gathered, const struct sheet_style *style);
int workload_render_requests(void *gathered, const struct sheet_style *style);
