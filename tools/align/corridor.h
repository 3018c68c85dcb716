/* Limits on a quantity at a number of times, and the straight lines that keep within them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct corridor {
    const double *times;
    const double *lows;
    const double *highs;
    size_t count;
    double least_slope;
    double most_slope;
};

struct line {
    double start; /* at time 0 */
    double slope;
};

static inline double line_at(struct line line, double time)
{
    return line.start + line.slope * time;
}

bool corridor_has_line(const struct corridor *corridor);

/* A line along the middle, or the one that strays least if none fits. It has the wished-for slope
 * unless another leaves twice the room. */
struct line corridor_middle(const struct corridor *corridor, double wished_slope);

/* How far from 0 a line that fits can be between two times. One must fit. */
double corridor_reach(const struct corridor *corridor, double first_time, double last_time);
