/* Lays out what a monitor knows, as the user has chosen to see it. */
#pragma once

#include "tools/top/frame.h"
#include "tools/top/monitor.h"

enum sorting {
    SORT_BY_NAME,
    SORT_BY_P95,
    SORT_BY_RATE,
    SORT_BY_BUSY,
    SORTINGS
};

struct outlook {
    enum panel panel; /* the one that has the screen to itself, or PANELS */
    size_t scroll;    /* drawing keeps it within bounds */
    enum sorting sorting;
    struct buffer filter;
    bool is_typing;
    bool is_paused;
};

/* A frame of unbounded height gets every row, and no line of keys. */
void layout_draw(const struct monitor *monitor, struct outlook *outlook, struct frame *frame);
