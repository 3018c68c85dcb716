/* No hop arrives before it is sent, so at any one time a link limits the difference of two errors,
 * and shortest paths from the leader limit each error. That is done at a grid of times, and a
 * steady clock's error is a straight line between those limits. */
#include "tools/align/solver.h"

#include <math.h>

#include "storage/statistics.h"

#define ROUNDING_NS 4.0

static double steepest(const struct host *host)
{
    return host->member
               ? fmax(slope_for(host, -RELATIVE_DRIFT_MAX), -slope_for(host, RELATIVE_DRIFT_MAX))
               : 0;
}

static int compare_times(const void *first, const void *second)
{
    return COMPARE(*(const double *)first, *(const double *)second);
}

/* The limits bend only at the hulls' corners. */
static void choose_times(struct solver *solver)
{
    CLEANUP(samples_free) struct samples times = {0};

    for (size_t i = 0; i < solver->links.count; i++) {
        struct link *link = link_at(solver, i);
        const struct crossings *hull = link_hull(link, link->evidence);

        for (size_t j = 0; j < hull->count; j++)
            samples_add(&times,
                        time_of(solver, host_at(solver, link->sender), hull->at[j].sent_ns));
    }
    array_sort(&times, compare_times);
    solver->time_count = times.count < GRID_MAX ? times.count : GRID_MAX;
    for (size_t i = 0; i < solver->time_count; i++)
        solver->times.at[i] = times.at[(2 * i + 1) * times.count / (2 * solver->time_count)];
}

/* The highest that a line under all of the link's hops can be, at each time. */
static void measure_link(struct solver *solver, uint32_t position)
{
    struct link *link = &solver->traffic->links.at[position];
    const struct crossings *hull = link_hull(link, link->evidence);
    const struct host *sender = host_at(solver, link->sender);
    const struct host *receiver = host_at(solver, link->receiver);
    double slope = steepest(sender) + steepest(receiver);
    double *lengths = solver->lengths.at[position].at;
    double last_time = INFINITY;
    double last_length = 0;

    for (size_t j = 0; j < solver->time_count; j++)
        lengths[j] = INFINITY;
    for (size_t i = 0; i < hull->count; i++) {
        double time = time_of(solver, sender, hull->at[i].sent_ns);
        double length = time_of(solver, receiver, hull->at[i].received_ns) - time;

        length += fabs(length) * steepest(receiver) + ROUNDING_NS + link->slack_ns;
        for (size_t j = 0; j < solver->time_count; j++) {
            double at = solver->times.at[j];

            lengths[j] = fmin(lengths[j], length + slope * fabs(at - time));
            if (last_time < at && at < time)
                lengths[j] =
                    fmin(lengths[j], last_length + (length - last_length) * (at - last_time) /
                                                       (time - last_time));
        }
        last_time = time;
        last_length = length;
    }
}

static bool shorten(struct grid_values *limits, const struct grid_values *from,
                    const struct grid_values *lengths, size_t count)
{
    bool has_changed = false;

    for (size_t i = 0; i < count; i++) {
        if (from->at[i] + lengths->at[i] < limits->at[i] - 1e-3) {
            limits->at[i] = from->at[i] + lengths->at[i];
            has_changed = true;
        }
    }
    return has_changed;
}

static void pass_on(struct solver *solver, const struct member *from, uint32_t position)
{
    const struct link *link = &solver->traffic->links.at[position];
    uint32_t own = (uint32_t)(from->host - solver->traffic->hosts.at);
    enum limit_side side = link->receiver == own ? SIDE_HIGH : SIDE_LOW;
    uint32_t peer = host_at(solver, link_peer(link, own))->member;
    struct member *to = &solver->members.at[peer];

    if (to->is_fixed || !shorten(&to->limits[side], &from->limits[side],
                                 &solver->lengths.at[position], solver->time_count))
        return;
    if (to->is_queued)
        return;
    /* Limits narrow without end around a round trip that takes less than no time. */
    if (++to->visits > solver->members.count) {
        to->is_contradicted = true;
        return;
    }
    to->is_queued = true;
    *array_push(&solver->queue) = peer;
}

void solver_fix(struct solver *solver, uint32_t position, struct line error)
{
    struct member *fixed = &solver->members.at[position];

    fixed->is_fixed = true;
    fixed->error = error;
    for (size_t i = 0; i < solver->time_count; i++) {
        fixed->limits[SIDE_HIGH].at[i] = line_at(error, solver->times.at[i]);
        fixed->limits[SIDE_LOW].at[i] = -fixed->limits[SIDE_HIGH].at[i];
    }
    solver->queue.count = 0;
    *array_push(&solver->queue) = position;
    for (size_t next = 0; next < solver->queue.count; next++) {
        struct member *from = &solver->members.at[solver->queue.at[next]];

        from->is_queued = false;
        for (size_t i = 0; i < from->host->links.count; i++) {
            if (is_inside(solver, &solver->traffic->links.at[from->host->links.at[i]]))
                pass_on(solver, from, from->host->links.at[i]);
        }
    }
    for (size_t i = 0; i < solver->queue.count; i++)
        solver->members.at[solver->queue.at[i]].visits = 0;
}

static void lift_limits(struct member *member)
{
    for (size_t i = 0; i < GRID_MAX; i++)
        member->limits[SIDE_HIGH].at[i] = member->limits[SIDE_LOW].at[i] = INFINITY;
}

void solver_release(struct solver *solver, uint32_t position)
{
    struct member *member = &solver->members.at[position];
    uint32_t own = (uint32_t)(member->host - solver->traffic->hosts.at);

    lift_limits(member);
    for (size_t i = 0; i < member->host->links.count; i++) {
        const struct link *link = &solver->traffic->links.at[member->host->links.at[i]];
        enum limit_side side = link->sender == own ? SIDE_HIGH : SIDE_LOW;

        if (is_inside(solver, link))
            shorten(&member->limits[side],
                    &solver->members.at[host_at(solver, link_peer(link, own))->member].limits[side],
                    &solver->lengths.at[member->host->links.at[i]], solver->time_count);
    }
}

struct corridor solver_corridor(const struct solver *solver, const struct member *member,
                                struct grid_values *lows)
{
    for (size_t i = 0; i < solver->time_count; i++)
        lows->at[i] = -member->limits[SIDE_LOW].at[i];
    return (struct corridor){solver->times.at,
                             lows->at,
                             member->limits[SIDE_HIGH].at,
                             solver->time_count,
                             slope_for(member->host, RELATIVE_DRIFT_MAX),
                             slope_for(member->host, -RELATIVE_DRIFT_MAX)};
}

bool solver_find_limits(struct solver *solver)
{
    struct grid_values lows;
    bool is_sound = true;

    choose_times(solver);
    for (size_t i = 0; i < solver->links.count; i++)
        measure_link(solver, solver->links.at[i]);
    for (size_t i = 0; i < solver->members.count; i++) {
        struct member *member = &solver->members.at[i];

        *member = (struct member){.host = member->host};
        lift_limits(member);
    }
    solver_fix(solver, 0, (struct line){0, 0});
    for (size_t i = 1; i < solver->members.count; i++) {
        struct member *member = &solver->members.at[i];
        struct corridor corridor = solver_corridor(solver, member, &lows);

        member->is_contradicted |= !corridor_has_line(&corridor);
        is_sound &= !member->is_contradicted;
    }
    return is_sound;
}
