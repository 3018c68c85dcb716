/* Estimates a group's clocks from the boldest evidence that its hops bear out, and bounds their
 * errors from safer evidence. */
#include "tools/align/group.h"

#include <math.h>

#include "tools/align/solver.h"

#define FIRST_SLACK_NS 1e3
#define SETTLED_NS 100.0

enum {
    /* Trimming, and the allowance for drift during a hop, go by the estimates so far. */
    ROUNDS = 3,
    SWEEPS_MAX = 16,
};

/* Makes a link that is part of a contradiction ask for less. Enough of it ends any. */
typedef void concession(const struct solver *solver, struct link *link);

static void drop_fastest_hops(const struct solver *solver, struct link *link)
{
    if (link->evidence < EVIDENCE_LAST)
        link_use(solver->traffic, link, link->evidence + 1);
    else
        link->slack_ns = fmax(2 * link->slack_ns, FIRST_SLACK_NS);
}

static void doubt_sends(const struct solver *solver, struct link *link)
{
    link_use(solver->traffic, link,
             link->evidence == EVIDENCE_PREVIOUS ? EVIDENCE_ARRIVAL : EVIDENCE_NONE);
}

static bool is_contradicted(const struct solver *solver, uint32_t host)
{
    return solver->members.at[host_at(solver, host)->member].is_contradicted;
}

/* Only the links of contradicted members give way, so that one bad clock spoils no other. */
static void end_contradictions(struct solver *solver, concession *concede)
{
    while (!solver_find_limits(solver)) {
        for (size_t i = 0; i < solver->links.count; i++) {
            struct link *link = link_at(solver, i);

            if (is_contradicted(solver, link->sender) || is_contradicted(solver, link->receiver))
                concede(solver, link);
        }
    }
}

static void find_sound_limits(struct solver *solver, enum evidence evidence, concession *concede)
{
    for (size_t i = 0; i < solver->links.count; i++) {
        link_use(solver->traffic, link_at(solver, i), evidence);
        link_at(solver, i)->slack_ns = 0;
    }
    end_contradictions(solver, concede);
}

/* The trimming that just ends a contradiction leaves some late stamps in, so it takes one more. */
static void find_likely_limits(struct solver *solver)
{
    find_sound_limits(solver, EVIDENCE_STAMPS, drop_fastest_hops);
    for (size_t i = 0; i < solver->links.count; i++) {
        struct link *link = link_at(solver, i);

        if (link->evidence > EVIDENCE_STAMPS && link->evidence < EVIDENCE_LAST)
            drop_fastest_hops(solver, link);
    }
    end_contradictions(solver, drop_fastest_hops);
}

static void correct(const struct solver *solver, struct host *host, struct line error)
{
    struct correction *correction = &host->clock.correction;
    int64_t time_ns = correction_apply(correction, correction->at_ns);
    double room_ns = (double)TIME_LIMIT_NS / 2;
    double shift_ns = line_at(error, (double)(time_ns - solver->origin_ns));
    double drift = 1 - (1 + error.slope) * (1 - (double)correction->drift_ppt / DRIFT_UNIT);

    time_ns += llround(fmax(-room_ns, fmin(shift_ns, room_ns)));
    if (time_is_storable(time_ns))
        correction->offset_ns = correction->at_ns - time_ns;
    correction->drift_ppt = llround(drift * DRIFT_UNIT);
}

static struct line middle_of(const struct solver *solver, const struct member *member)
{
    struct grid_values lows;
    struct corridor corridor = solver_corridor(solver, member, &lows);

    return corridor_middle(&corridor, slope_for(member->host, 0));
}

/* Puts each member in the middle of what its neighbours leave it, and returns the largest move. */
static double sweep(struct solver *solver)
{
    double most_ns = 0;

    for (uint32_t i = 1; i < solver->members.count; i++) {
        const struct member *member = &solver->members.at[i];
        const struct host *host = member->host;
        struct line middle;
        struct line move;

        solver_release(solver, i);
        middle = middle_of(solver, member);
        move =
            (struct line){middle.start - member->error.start, middle.slope - member->error.slope};
        most_ns = fmax(most_ns, fmax(fabs(line_at(move, time_of(solver, host, host->first_ns))),
                                     fabs(line_at(move, time_of(solver, host, host->last_ns)))));
        solver_fix(solver, i, middle);
    }
    return most_ns;
}

/* One member at a time, so that two which are close to each other and far from the leader agree.
 * That gives the first hop of a ring half of the round trip, the next a quarter, and may leave a
 * late member no straight line, so then they give way to each other. */
static void estimate(struct solver *solver)
{
    for (uint32_t i = 1; i < solver->members.count; i++)
        solver_fix(solver, i, middle_of(solver, &solver->members.at[i]));
    for (int count = 0; count < SWEEPS_MAX && sweep(solver) > SETTLED_NS;)
        count++;
    for (uint32_t i = 1; i < solver->members.count; i++)
        correct(solver, solver->members.at[i].host, solver->members.at[i].error);
}

/* Goes out from the leader, taking one hop for instant, which brings every clock near. */
static void guess(struct solver *solver)
{
    solver->members.at[0].is_fixed = true;
    *array_push(&solver->queue) = 0;
    for (size_t next = 0; next < solver->queue.count; next++) {
        const struct host *sender = solver->members.at[solver->queue.at[next]].host;

        for (size_t i = 0; i < sender->links.count; i++) {
            const struct link *link = &solver->traffic->links.at[sender->links.at[i]];
            struct host *receiver = host_at(solver, link->receiver);
            struct crossing hop = link->sample.at[link->sample.count / 2];

            if (!is_inside(solver, link) || solver->members.at[receiver->member].is_fixed)
                continue;
            receiver->clock.correction.offset_ns =
                hop.received_ns - correction_apply(&sender->clock.correction, hop.sent_ns);
            solver->members.at[receiver->member].is_fixed = true;
            *array_push(&solver->queue) = receiver->member;
        }
    }
}

static bool is_in_order(const struct crossings *hull)
{
    for (size_t i = 0; i < hull->count; i++) {
        if (hull->at[i].received_ns < hull->at[i].sent_ns)
            return false;
    }
    return true;
}

static bool raw_stamps_agree(const struct solver *solver)
{
    for (size_t i = 0; i < solver->links.count; i++) {
        const struct link *link = link_at(solver, i);

        if (!is_in_order(link_hull(link, link->evidence)) ||
            !is_in_order(link_hull(link, EVIDENCE_ARRIVAL)))
            return false;
    }
    return true;
}

/* HT_NO_VALUE if a side has no limit. */
static int64_t reach_of(const struct solver *solver, const struct member *member)
{
    const struct host *host = member->host;
    struct grid_values lows;
    struct corridor corridor = solver_corridor(solver, member, &lows);
    double reach_ns;

    if (isinf(member->limits[SIDE_HIGH].at[0]) || isinf(member->limits[SIDE_LOW].at[0]))
        return HT_NO_VALUE;
    reach_ns = corridor_reach(&corridor, time_of(solver, host, host->first_ns),
                              time_of(solver, host, host->last_ns));
    return (int64_t)fmin(ceil(reach_ns * (1 + 2 * RELATIVE_DRIFT_MAX)), (double)TIME_LIMIT_NS);
}

static void bound_errors(struct solver *solver)
{
    find_sound_limits(solver, EVIDENCE_STAMPS, doubt_sends);
    for (size_t i = 1; i < solver->members.count; i++)
        solver->members.at[i].host->clock.tight_error_ns = reach_of(solver, &solver->members.at[i]);
    find_sound_limits(solver, EVIDENCE_PREVIOUS, doubt_sends);
    for (size_t i = 1; i < solver->members.count; i++) {
        struct host_clock *clock = &solver->members.at[i].host->clock;

        clock->reference = solver->members.at[0].host->clock.host;
        clock->error_ns = reach_of(solver, &solver->members.at[i]);
        clock->status = clock->error_ns == HT_NO_VALUE ? HOST_IS_INCONSISTENT : HOST_IS_ALIGNED;
        if (clock->error_ns == HT_NO_VALUE)
            clock->tight_error_ns = HT_NO_VALUE;
        else if (clock->error_ns < clock->tight_error_ns)
            clock->error_ns = clock->tight_error_ns;
    }
}

static void enlist(struct solver *solver, uint32_t position)
{
    struct host *host = host_at(solver, position);

    *array_push(&solver->members) = (struct member){.host = host};
    host->clock.correction.at_ns = host->first_ns + (host->last_ns - host->first_ns) / 2;
    for (size_t i = 0; i < host->links.count; i++) {
        const struct link *link = &solver->traffic->links.at[host->links.at[i]];

        if (link->sender == position && is_inside(solver, link))
            *array_push(&solver->links) = host->links.at[i];
    }
}

void group_align(struct traffic *traffic, const struct group_of_hosts *group)
{
    struct solver solver = {.traffic = traffic};

    if (group->members.count < 2)
        return;
    for (size_t i = 0; i < group->members.count; i++)
        enlist(&solver, group->members.at[i]);
    array_reserve(&solver.lengths, traffic->links.count);
    solver.origin_ns = solver.members.at[0].host->clock.correction.at_ns;
    guess(&solver);
    for (int round = 0; round < ROUNDS; round++) {
        find_likely_limits(&solver);
        estimate(&solver);
    }
    /* Clocks that no hop contradicts are likely better than an estimate, which assumes that hops
     * take as long one way as the other. */
    if (raw_stamps_agree(&solver)) {
        for (size_t i = 1; i < solver.members.count; i++) {
            struct correction *correction = &solver.members.at[i].host->clock.correction;

            *correction = (struct correction){.at_ns = correction->at_ns};
        }
    }
    bound_errors(&solver);
    array_free(&solver.members);
    array_free(&solver.links);
    array_free(&solver.lengths);
    array_free(&solver.queue);
}
