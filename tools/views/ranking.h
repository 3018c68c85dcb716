/* Requests ranked by their end-to-end time. */
#pragma once

#include "tools/views/stretch.h"

struct ranked_request {
    int64_t start_ns;
    int64_t duration_ns;
    size_t name_offset;
    uint32_t name_bytes;
    uint32_t run;
    uint32_t occurrence;
    uint32_t events;
    uint32_t spans;
    bool complete;
};

struct ranking {
    size_t limit;               /* 0 keeps all */
    struct stretches stretches; /* left all zeros, they go end to end */
    ARRAY(struct ranked_request) requests;
    struct buffer names;
    struct samples complete_durations;
    size_t incomplete;
};

/* Returns whether any occurrence of the request passed the filters. */
bool ranking_take(struct ranking *ranking, struct view *view, const struct request *request);
int ranking_render(struct ranking *ranking, struct view *view, const struct sheet_style *style);
void ranking_free(struct ranking *ranking);
