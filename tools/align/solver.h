/* Limits on each member's remaining error: what must be added to its corrected stamps to give the
 * leader's time. */
#pragma once

#include "tools/align/corridor.h"
#include "tools/align/traffic.h"

/* NTP disciplines a clock by up to 500 ppm either way. */
#define RELATIVE_DRIFT_MAX 1e-3

enum {
    GRID_MAX = 64
};

enum limit_side {
    SIDE_HIGH,
    SIDE_LOW, /* held negated, so that both sides are distances */
};

struct grid_values {
    double at[GRID_MAX];
};

struct member {
    struct host *host;
    struct grid_values limits[2];
    struct line error; /* once it is fixed */
    size_t visits;
    bool is_fixed;
    bool is_queued;
    bool is_contradicted; /* no steady clock keeps within its limits */
};

struct solver {
    struct traffic *traffic;
    ARRAY(struct member) members;
    ARRAY(uint32_t) links; /* within the group */
    ARRAY(struct grid_values)
    lengths; /* by link: the sender's error less the receiver's, at most */
    ARRAY(uint32_t) queue;
    int64_t origin_ns;
    struct grid_values times;
    size_t time_count;
};

static inline struct host *host_at(const struct solver *solver, uint32_t position)
{
    return &solver->traffic->hosts.at[position];
}

static inline bool is_inside(const struct solver *solver, const struct link *link)
{
    return host_at(solver, link->sender)->group == host_at(solver, link->receiver)->group;
}

/* A reading of its clock, as corrected so far, on the grid's scale. */
static inline double time_of(const struct solver *solver, const struct host *host, int64_t raw_ns)
{
    return (double)(correction_apply(&host->clock.correction, raw_ns) - solver->origin_ns);
}

/* The slope of the error if the host's true drift is that. */
static inline double slope_for(const struct host *host, double drift)
{
    return (1 - drift) / (1 - (double)host->clock.correction.drift_ppt / DRIFT_UNIT) - 1;
}

static inline struct link *link_at(const struct solver *solver, size_t position)
{
    return &solver->traffic->links.at[solver->links.at[position]];
}

/* By the evidence that each link has in use. False if a member is contradicted. */
bool solver_find_limits(struct solver *solver);

/* Sets a member's error, and narrows the others' limits to suit. */
void solver_fix(struct solver *solver, uint32_t position, struct line error);

/* Once all are fixed: gives a member the limits that its neighbours' errors leave it. It must
 * then be fixed again. */
void solver_release(struct solver *solver, uint32_t position);

/* It lasts as long as `lows`, which is scratch. */
struct corridor solver_corridor(const struct solver *solver, const struct member *member,
                                struct grid_values *lows);
