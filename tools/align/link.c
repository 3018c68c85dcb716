/* Gives a link's hops as one kind of evidence or another. */
#include "storage/order.h"
#include "tools/align/traffic.h"

enum {
    PERIODS_MAX = 8,
    PERIOD_MIN_HOPS = 4,
};

int64_t link_latency_ns(const struct traffic *traffic, const struct link *link, struct crossing hop)
{
    return correction_apply(&traffic->hosts.at[link->receiver].clock.correction, hop.received_ns) -
           correction_apply(&traffic->hosts.at[link->sender].clock.correction, hop.sent_ns);
}

/* Each period loses the same share, so that drift does not decide which hops go. */
static void trim(const struct traffic *traffic, struct link *link, enum evidence evidence)
{
    CLEANUP(order_free) struct order order = {0};
    size_t count = link->sample.count;
    size_t periods = (count + PERIOD_MIN_HOPS / 2) / PERIOD_MIN_HOPS;

    periods = periods > PERIODS_MAX ? PERIODS_MAX : periods + !periods;
    link->hulls[EVIDENCE_TRIMMED].count = 0;
    for (size_t period = 0; period < periods; period++) {
        order.count = 0;
        for (size_t i = count * period / periods; i < count * (period + 1) / periods; i++)
            order_add(&order, link_latency_ns(traffic, link, link->sample.at[i]), (int64_t)i);
        order_sort(&order);
        for (size_t i = order.count >> (EVIDENCE_LAST + 1 - evidence); i < order.count; i++)
            hull_add(&link->hulls[EVIDENCE_TRIMMED], link->sample.at[order.at[i].row]);
    }
}

void link_use(const struct traffic *traffic, struct link *link, enum evidence evidence)
{
    link->evidence = evidence;
    if (evidence >= EVIDENCE_TRIMMED && evidence <= EVIDENCE_LAST)
        trim(traffic, link, evidence);
}

const struct crossings *link_hull(const struct link *link, enum evidence evidence)
{
    static const struct crossings none;

    if (evidence == EVIDENCE_NONE)
        return &none;
    if (evidence >= EVIDENCE_TRIMMED)
        return &link->hulls[EVIDENCE_TRIMMED];
    return &link->hulls[link->hulls[evidence].count ? evidence : EVIDENCE_STAMPS];
}
