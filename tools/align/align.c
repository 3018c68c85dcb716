/* Splits the hosts into groups with hops both ways, and joins the groups by their one-way links. */
#include "tools/align/align.h"

#include "tools/align/group.h"

enum direction {
    DOWNSTREAM = 1,
    UPSTREAM = 2,
};

struct alignment {
    struct traffic traffic;
    uint32_t groups;
    uint8_t *reached; /* by host: in which directions from the current leader */
    ARRAY(uint32_t) leaders;
};

/* The host that admits requests measures them from end to end, so its stamps had best stay. */
static int compare_claims(const void *first, const void *second)
{
    const struct host *a = *(const struct host *const *)first;
    const struct host *b = *(const struct host *const *)second;

    if (a->admissions != b->admissions)
        return COMPARE(b->admissions, a->admissions);
    if (a->clock.hops != b->clock.hops)
        return COMPARE(b->clock.hops, a->clock.hops);
    return text_compare(a->clock.host, b->clock.host);
}

static void reach(struct alignment *alignment, uint32_t leader, enum direction direction,
                  struct group_of_hosts *found)
{
    const struct traffic *traffic = &alignment->traffic;

    alignment->reached[leader] |= (uint8_t)direction;
    *array_push(&found->members) = leader;
    for (size_t next = 0; next < found->members.count; next++) {
        uint32_t position = found->members.at[next];
        const struct host *host = &traffic->hosts.at[position];

        for (size_t i = 0; i < host->links.count; i++) {
            const struct link *link = &traffic->links.at[host->links.at[i]];
            uint32_t peer = direction == DOWNSTREAM ? link->receiver : link->sender;

            if (alignment->reached[peer] & direction || traffic->hosts.at[peer].group ||
                (direction == UPSTREAM && !alignment->reached[peer]))
                continue;
            alignment->reached[peer] |= (uint8_t)direction;
            *array_push(&found->members) = peer;
        }
    }
}

static void find_group(struct alignment *alignment, uint32_t leader, struct group_of_hosts *group)
{
    struct group_of_hosts downstream = {0};

    reach(alignment, leader, DOWNSTREAM, &downstream);
    reach(alignment, leader, UPSTREAM, group);
    for (size_t i = 0; i < downstream.members.count; i++)
        alignment->reached[downstream.members.at[i]] = 0;
    array_free(&downstream.members);
    alignment->groups++;
    for (uint32_t i = 0; i < group->members.count; i++) {
        alignment->traffic.hosts.at[group->members.at[i]].group = alignment->groups;
        alignment->traffic.hosts.at[group->members.at[i]].member = i;
    }
}

static struct crossing fastest(const struct traffic *traffic, const struct link *link,
                               enum evidence evidence)
{
    const struct crossings *hull = link_hull(link, evidence);
    struct crossing best = hull->at[0];

    for (size_t i = 1; i < hull->count; i++) {
        if (link_latency_ns(traffic, link, hull->at[i]) < link_latency_ns(traffic, link, best))
            best = hull->at[i];
    }
    return best;
}

/* How much later the receiver's stamps should be. A few early hops may be just late stamps. */
static int64_t shortfall_ns(const struct traffic *traffic, const struct link *link)
{
    size_t early = 0;

    for (size_t i = 0; i < link->sample.count; i++)
        early += link_latency_ns(traffic, link, link->sample.at[i]) < 0;
    if (2 * early <= link->sample.count &&
        link_latency_ns(traffic, link, fastest(traffic, link, EVIDENCE_PREVIOUS)) >= 0)
        return 0;
    return -link_latency_ns(traffic, link, fastest(traffic, link, EVIDENCE_STAMPS));
}

static bool leads_to_earlier_group(const struct traffic *traffic, const struct link *link,
                                   uint32_t host)
{
    uint32_t group = traffic->hosts.at[link_peer(link, host)].group;

    return group && group != traffic->hosts.at[host].group;
}

/* Moves the group no further than its hops with the earlier groups demand. */
static void shift_group(struct traffic *traffic, const struct group_of_hosts *group)
{
    int64_t later_ns = 0;
    int64_t earlier_ns = 0;

    for (size_t i = 0; i < group->members.count; i++) {
        const struct host *host = &traffic->hosts.at[group->members.at[i]];

        for (size_t j = 0; j < host->links.count; j++) {
            const struct link *link = &traffic->links.at[host->links.at[j]];
            int64_t *most_ns = link->receiver == group->members.at[i] ? &later_ns : &earlier_ns;
            int64_t ns = leads_to_earlier_group(traffic, link, group->members.at[i])
                             ? shortfall_ns(traffic, link)
                             : 0;

            *most_ns = ns > *most_ns ? ns : *most_ns;
        }
    }
    for (size_t i = 0; i < group->members.count; i++) {
        int64_t *offset_ns = &traffic->hosts.at[group->members.at[i]].clock.correction.offset_ns;
        int64_t shifted_ns;

        if (!__builtin_add_overflow(*offset_ns, later_ns ? -later_ns : earlier_ns, &shifted_ns))
            *offset_ns = shifted_ns;
    }
}

/* States the one limit that the leader's busiest link with an earlier group gives. */
static void bound_leader(struct traffic *traffic, uint32_t leader, const struct link *link)
{
    struct host *host = &traffic->hosts.at[leader];
    const struct host *peer;
    struct crossing hop;

    for (size_t i = 0; i < host->links.count; i++) {
        const struct link *other = &traffic->links.at[host->links.at[i]];

        if (leads_to_earlier_group(traffic, other, leader) && other->hops > link->hops)
            link = other;
    }
    peer = &traffic->hosts.at[link_peer(link, leader)];
    hop = fastest(traffic, link, EVIDENCE_PREVIOUS);
    host->clock.status = HOST_IS_BOUNDED;
    host->clock.reference = peer->clock.host;
    host->clock.correction.at_ns = link->receiver == leader ? hop.received_ns : hop.sent_ns;
    if (link->receiver == leader)
        host->clock.max_offset_ns =
            hop.received_ns - correction_apply(&peer->clock.correction, hop.sent_ns);
    else
        host->clock.min_offset_ns =
            hop.sent_ns - correction_apply(&peer->clock.correction, hop.received_ns);
}

static const struct link *link_to_earlier_group(struct traffic *traffic, uint32_t position)
{
    const struct host *host = &traffic->hosts.at[position];

    for (size_t i = 0; i < host->links.count; i++) {
        if (leads_to_earlier_group(traffic, &traffic->links.at[host->links.at[i]], position))
            return &traffic->links.at[host->links.at[i]];
    }
    return NULL;
}

static void place_group(struct alignment *alignment, uint32_t leader)
{
    struct traffic *traffic = &alignment->traffic;
    struct group_of_hosts group = {0};
    const struct link *link;

    find_group(alignment, leader, &group);
    group_align(traffic, &group);
    link = link_to_earlier_group(traffic, leader);
    if (link) {
        shift_group(traffic, &group);
        bound_leader(traffic, leader, link);
    } else {
        traffic->hosts.at[leader].clock.status = HOST_IS_REFERENCE;
    }
    for (size_t i = 0; i < group.members.count; i++) {
        const struct host *host = &traffic->hosts.at[group.members.at[i]];

        for (size_t j = 0; j < host->links.count; j++)
            *array_push(&alignment->leaders) =
                link_peer(&traffic->links.at[host->links.at[j]], group.members.at[i]);
    }
    array_free(&group.members);
}

static void place_hosts(struct alignment *alignment)
{
    struct traffic *traffic = &alignment->traffic;
    ARRAY(const struct host *) claims = {0};

    alignment->reached = allocate_zeroed(traffic->hosts.count);
    for (size_t i = 0; i < traffic->hosts.count; i++) {
        if (traffic->hosts.at[i].links.count)
            *array_push(&claims) = &traffic->hosts.at[i];
    }
    array_sort(&claims, compare_claims);
    for (size_t i = 0; i < claims.count; i++) {
        alignment->leaders.count = 0;
        *array_push(&alignment->leaders) = (uint32_t)(claims.at[i] - traffic->hosts.at);
        for (size_t next = 0; next < alignment->leaders.count; next++) {
            if (!traffic->hosts.at[alignment->leaders.at[next]].group)
                place_group(alignment, alignment->leaders.at[next]);
        }
    }
    array_free(&claims);
    array_free(&alignment->leaders);
    free(alignment->reached);
}

int align_clocks(struct writer *writer, bool trusts_clocks, const struct progress *progress)
{
    struct alignment alignment = {0};
    ARRAY(struct host_clock) clocks = {0};
    struct trace *trace = NULL;
    int error = writer_has_several_hosts(writer) ? writer_read(writer, &trace) : 0;

    if (!trace)
        return error;
    traffic_find_hosts(&alignment.traffic, trace);
    if (!trusts_clocks && traffic_shares_a_run(&alignment.traffic))
        error = traffic_gather(&alignment.traffic, trace, progress);
    if (!error) {
        progress_update(progress, "aligning clocks", 0, 0);
        place_hosts(&alignment);
        for (size_t i = 0; i < alignment.traffic.hosts.count; i++) {
            *array_push(&clocks) = alignment.traffic.hosts.at[i].clock;
            if (trusts_clocks)
                clocks.at[i].status = HOST_IS_TRUSTED;
        }
        error = writer_store_clocks(writer, clocks.at, clocks.count);
    }
    array_free(&clocks);
    traffic_free(&alignment.traffic);
    trace_close(trace);
    return error;
}

bool align_is_due(const struct trace *trace)
{
    CLEANUP(traffic_free) struct traffic traffic = {0};

    traffic_find_hosts(&traffic, trace);
    return traffic.hosts.count > trace->clocks.count && traffic_shares_a_run(&traffic);
}
