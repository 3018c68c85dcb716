/* Requests ranked by their end-to-end time. */
#pragma once

#include "storage/sorting.h"
#include "tools/views/stretch.h"

struct ranking {
    size_t limit;               /* 0 keeps all */
    struct stretches stretches; /* left all zeros, they go end to end */
    struct sorting requests;
    size_t count;   /* of those */
    bool is_pruned; /* then none that is quicker than `least_ns` can be within the limit */
    int64_t least_ns;
    struct distribution complete_durations;
    size_t incomplete;
};

/* Returns whether any occurrence of the request passed the filters. */
bool ranking_take(struct ranking *ranking, struct view *view, const struct request *request);

/* Only once. */
int ranking_render(struct ranking *ranking, struct view *view, const struct sheet_style *style);
void ranking_free(struct ranking *ranking);
