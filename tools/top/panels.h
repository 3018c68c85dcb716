/* The tables of workers and of series. */
#pragma once

#include "tools/top/layout.h"

/* Fills the frame up to that line. */
void panels_draw(const struct monitor *monitor, struct outlook *outlook, struct frame *frame,
                 size_t end_line);

/* Three digits and a unit, or nothing for NaN. They last until the end of the statement. */
struct figure {
    char text[32];
};
struct figure figure_of_duration(double ns);
