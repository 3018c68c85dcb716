/* Bounds each member's remaining error: what must be added to its corrected stamps to give the
 * leader's time. No hop arrives before it is sent, so at any one time a link limits the difference
 * of two errors, and shortest paths from the leader limit each error. That is done at a grid of
 * times, and a steady clock's error is a straight line between those limits. */
#include "tools/align/group.h"

#include <math.h>

#include "storage/statistics.h"
#include "tools/align/corridor.h"

/* NTP disciplines a clock by up to 500 ppm either way. */
#define RELATIVE_DRIFT_MAX 1e-3
#define ROUNDING_NS 4.0
#define FIRST_SLACK_NS 1e3

enum {
    GRID_MAX = 64,
    /* Trimming, and the allowance for drift during a hop, go by the estimates so far. */
    ROUNDS = 3,
};

enum side {
    SIDE_HIGH,
    SIDE_LOW, /* held negated, so that both sides are distances */
};

struct grid_values {
    double at[GRID_MAX];
};

struct member {
    struct host *host;
    struct grid_values limits[2];
    size_t visits;
    bool is_fixed;
    bool is_queued;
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

static struct host *host_at(const struct solver *solver, uint32_t position)
{
    return &solver->traffic->hosts.at[position];
}

static bool is_inside(const struct solver *solver, const struct link *link)
{
    return host_at(solver, link->sender)->group == host_at(solver, link->receiver)->group;
}

static double time_of(const struct solver *solver, const struct host *host, int64_t raw_ns)
{
    return (double)(correction_apply(&host->clock.correction, raw_ns) - solver->origin_ns);
}

/* The slope of the error if the host's true drift is that. */
static double slope_for(const struct host *host, double drift)
{
    return (1 - drift) / (1 - (double)host->clock.correction.drift_ppt / DRIFT_UNIT) - 1;
}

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
static void choose_times(struct solver *solver, enum evidence evidence)
{
    CLEANUP(samples_free) struct samples times = {0};

    for (size_t i = 0; i < solver->links.count; i++) {
        struct link *link = &solver->traffic->links.at[solver->links.at[i]];
        const struct crossings *hull = link_hull(link, evidence);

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
static void measure_link(struct solver *solver, uint32_t position, enum evidence evidence,
                         double slack_ns)
{
    struct link *link = &solver->traffic->links.at[position];
    const struct crossings *hull = link_hull(link, evidence);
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

        length += fabs(length) * steepest(receiver) + ROUNDING_NS + slack_ns;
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

static bool pass_on(struct solver *solver, const struct member *from, uint32_t position)
{
    const struct link *link = &solver->traffic->links.at[position];
    uint32_t own = (uint32_t)(from->host - solver->traffic->hosts.at);
    enum side side = link->receiver == own ? SIDE_HIGH : SIDE_LOW;
    uint32_t peer = host_at(solver, link_peer(link, own))->member;
    struct member *to = &solver->members.at[peer];

    if (to->is_fixed || !shorten(&to->limits[side], &from->limits[side],
                                 &solver->lengths.at[position], solver->time_count))
        return true;
    if (!to->is_queued)
        *array_push(&solver->queue) = peer;
    to->visits += !to->is_queued;
    to->is_queued = true;
    return to->visits <= solver->members.count;
}

/* Sets a member's error, and narrows the others' limits. False if they narrow without end, as they
 * do around a round trip that takes less than no time. */
static bool fix(struct solver *solver, uint32_t position, struct line error)
{
    struct member *fixed = &solver->members.at[position];
    bool is_sound = true;

    fixed->is_fixed = true;
    for (size_t i = 0; i < solver->time_count; i++) {
        fixed->limits[SIDE_HIGH].at[i] = line_at(error, solver->times.at[i]);
        fixed->limits[SIDE_LOW].at[i] = -fixed->limits[SIDE_HIGH].at[i];
    }
    solver->queue.count = 0;
    *array_push(&solver->queue) = position;
    for (size_t next = 0; is_sound && next < solver->queue.count; next++) {
        struct member *from = &solver->members.at[solver->queue.at[next]];

        from->is_queued = false;
        for (size_t i = 0; is_sound && i < from->host->links.count; i++) {
            if (is_inside(solver, &solver->traffic->links.at[from->host->links.at[i]]))
                is_sound = pass_on(solver, from, from->host->links.at[i]);
        }
    }
    for (size_t i = 0; i < solver->queue.count; i++)
        solver->members.at[solver->queue.at[i]].visits = 0;
    return is_sound;
}

static struct corridor corridor_of(const struct solver *solver, const struct member *member,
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

/* Finds every member's limits. False if steady clocks cannot meet them. */
static bool find_limits(struct solver *solver, enum evidence evidence, double slack_ns)
{
    struct grid_values lows;
    bool is_sound;

    for (size_t i = 0; evidence >= EVIDENCE_TRIMMED && i < solver->links.count; i++)
        link_trim(solver->traffic, &solver->traffic->links.at[solver->links.at[i]], evidence);
    choose_times(solver, evidence);
    for (size_t i = 0; i < solver->links.count; i++)
        measure_link(solver, solver->links.at[i], evidence, slack_ns);
    for (size_t i = 0; i < solver->members.count; i++) {
        struct member *member = &solver->members.at[i];

        *member = (struct member){.host = member->host};
        for (size_t j = 0; j < solver->time_count; j++)
            member->limits[SIDE_HIGH].at[j] = member->limits[SIDE_LOW].at[j] = INFINITY;
    }
    is_sound = fix(solver, 0, (struct line){0, 0});
    for (size_t i = 1; is_sound && i < solver->members.count; i++) {
        struct corridor corridor = corridor_of(solver, &solver->members.at[i], &lows);

        is_sound = corridor_has_line(&corridor);
    }
    return is_sound;
}

/* Finds the limits to estimate from: by the stamps, less the fastest hops if those were stamped so
 * late that they contradict the rest. The first trimming that ends the contradiction leaves some
 * late stamps in, so it takes one more. */
static enum evidence find_likely_limits(struct solver *solver)
{
    enum evidence evidence = EVIDENCE_STAMPS;
    double slack_ns = 0;

    while (evidence < EVIDENCE_LAST && !find_limits(solver, evidence, 0))
        evidence++;
    if (evidence == EVIDENCE_STAMPS)
        return evidence;
    evidence += evidence < EVIDENCE_LAST;
    while (!find_limits(solver, evidence, slack_ns) && slack_ns < 0x1p66)
        slack_ns = slack_ns ? 2 * slack_ns : FIRST_SLACK_NS;
    return evidence;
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

/* One member at a time, so that two which are close to each other and far from the leader agree. */
static void estimate(struct solver *solver)
{
    struct grid_values lows;

    for (uint32_t i = 1; i < solver->members.count; i++) {
        struct host *host = solver->members.at[i].host;
        struct corridor corridor = corridor_of(solver, &solver->members.at[i], &lows);
        struct line error = corridor_middle(&corridor, slope_for(host, 0));

        fix(solver, i, error);
        correct(solver, host, error);
    }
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

static bool raw_stamps_agree(const struct solver *solver, enum evidence evidence)
{
    for (size_t i = 0; i < solver->links.count; i++) {
        const struct crossings *hull =
            link_hull(&solver->traffic->links.at[solver->links.at[i]], evidence);

        for (size_t j = 0; j < hull->count; j++) {
            if (hull->at[j].received_ns < hull->at[j].sent_ns)
                return false;
        }
    }
    return true;
}

static int64_t reach_of(const struct solver *solver, const struct member *member)
{
    const struct host *host = member->host;
    struct grid_values lows;
    struct corridor corridor = corridor_of(solver, member, &lows);
    double reach_ns = corridor_reach(&corridor, time_of(solver, host, host->first_ns),
                                     time_of(solver, host, host->last_ns));

    return (int64_t)fmin(ceil(reach_ns * (1 + 2 * RELATIVE_DRIFT_MAX)), (double)TIME_LIMIT_NS);
}

static void bound_errors(struct solver *solver)
{
    bool is_sound =
        find_limits(solver, EVIDENCE_PREVIOUS, 0) || find_limits(solver, EVIDENCE_ARRIVAL, 0);

    for (size_t i = 1; i < solver->members.count; i++) {
        struct host_clock *clock = &solver->members.at[i].host->clock;

        clock->status = is_sound ? HOST_IS_ALIGNED : HOST_IS_INCONSISTENT;
        clock->reference = solver->members.at[0].host->clock.host;
        if (is_sound)
            clock->error_ns = reach_of(solver, &solver->members.at[i]);
    }
    if (!is_sound || !find_limits(solver, EVIDENCE_STAMPS, 0))
        return;
    for (size_t i = 1; i < solver->members.count; i++) {
        struct host_clock *clock = &solver->members.at[i].host->clock;

        clock->tight_error_ns = reach_of(solver, &solver->members.at[i]);
        if (clock->error_ns < clock->tight_error_ns)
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
    enum evidence evidence = EVIDENCE_STAMPS;

    if (group->members.count < 2)
        return;
    for (size_t i = 0; i < group->members.count; i++)
        enlist(&solver, group->members.at[i]);
    array_reserve(&solver.lengths, traffic->links.count);
    solver.origin_ns = solver.members.at[0].host->clock.correction.at_ns;
    guess(&solver);
    for (int round = 0; round < ROUNDS; round++) {
        evidence = find_likely_limits(&solver);
        estimate(&solver);
    }
    /* Clocks that no hop contradicts are likely better than an estimate, which assumes that hops
     * take as long one way as the other. */
    if (raw_stamps_agree(&solver, evidence) && raw_stamps_agree(&solver, EVIDENCE_ARRIVAL)) {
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
