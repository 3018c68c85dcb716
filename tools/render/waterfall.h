/* Draws one request as a waterfall of text. */
#pragma once

#include "tools/render/output.h"

enum bar_style {
    BAR_MARK,
    BAR_INTERVAL,
    BAR_HOP,
    BAR_SPAN,
    BAR_UNFINISHED,
};

struct bar {
    int64_t start_ns;  /* from the start of the request */
    int64_t length_ns; /* negative for a hop that was received early */
    enum bar_style style;
    unsigned depth;
    int64_t pid;
    struct text stage;
    struct text name;
    struct text device; /* absent on the host */
    struct text peer;   /* the other end of a hop, or absent */
    bool is_send;
    int64_t chunk_id;
};

int waterfall_draw(struct output *output, struct text title, int64_t total_ns,
                   const struct bar *bars, size_t count);
