/* Each question is about a concave function of the slope, which a search answers. */
#include "tools/align/corridor.h"

#include <math.h>

/* Slopes are below 1e-2 and times below 2e19, so these many steps leave well under 1 ns. */
enum {
    PEAK_STEPS = 110,
    EDGE_STEPS = 64,
};

/* Of lines with that slope, the highest that stays under the highs, at `time`. */
static double ceiling_at(const struct corridor *corridor, double slope, double time)
{
    double ceiling = INFINITY;

    for (size_t i = 0; i < corridor->count; i++) {
        double value = corridor->highs[i] + slope * (time - corridor->times[i]);

        ceiling = value < ceiling ? value : ceiling;
    }
    return ceiling;
}

/* Likewise for the lowest over the lows, but negated. */
static double depth_at(const struct corridor *corridor, double slope, double time)
{
    double depth = INFINITY;

    for (size_t i = 0; i < corridor->count; i++) {
        double value = -corridor->lows[i] - slope * (time - corridor->times[i]);

        depth = value < depth ? value : depth;
    }
    return depth;
}

static double room_at(const struct corridor *corridor, double slope, double time)
{
    return ceiling_at(corridor, slope, time) + depth_at(corridor, slope, time);
}

typedef double concave(const struct corridor *corridor, double slope, double time);

static double best_slope(const struct corridor *corridor, concave *function, double time,
                         double least, double most)
{
    for (int step = 0; step < PEAK_STEPS; step++) {
        double third = (most - least) / 3;

        if (function(corridor, least + third, time) < function(corridor, most - third, time))
            least += third;
        else
            most -= third;
    }
    return (least + most) / 2;
}

static double roomiest_slope(const struct corridor *corridor)
{
    return best_slope(corridor, room_at, 0, corridor->least_slope, corridor->most_slope);
}

/* Going from one slope towards another, where the room falls below `room`. */
static double last_slope(const struct corridor *corridor, double room, double inside,
                         double outside)
{
    for (int step = 0; step < EDGE_STEPS; step++) {
        double middle = (inside + outside) / 2;

        *(room_at(corridor, middle, 0) >= room ? &inside : &outside) = middle;
    }
    return outside;
}

bool corridor_has_line(const struct corridor *corridor)
{
    return room_at(corridor, 0, 0) >= 0 || room_at(corridor, roomiest_slope(corridor), 0) >= 0;
}

struct line corridor_middle(const struct corridor *corridor, double wished_slope)
{
    double slope = roomiest_slope(corridor);
    double room = room_at(corridor, slope, 0);

    room -= fabs(room) / 2;
    if (room_at(corridor, wished_slope, 0) >= room)
        slope = wished_slope;
    else
        slope = (last_slope(corridor, room, slope, corridor->least_slope) +
                 last_slope(corridor, room, slope, corridor->most_slope)) /
                2;
    return (struct line){(ceiling_at(corridor, slope, 0) - depth_at(corridor, slope, 0)) / 2,
                         slope};
}

double corridor_reach(const struct corridor *corridor, double first_time, double last_time)
{
    static concave *const sides[] = {ceiling_at, depth_at};
    double roomiest = roomiest_slope(corridor);
    double least = last_slope(corridor, 0, roomiest, corridor->least_slope);
    double most = last_slope(corridor, 0, roomiest, corridor->most_slope);
    double reach = 0;

    for (int i = 0; i < 4; i++) {
        concave *side = sides[i % 2];
        double time = i / 2 ? last_time : first_time;

        reach = fmax(reach, side(corridor, best_slope(corridor, side, time, least, most), time));
    }
    return reach;
}
