/* The hosts of a trace's runs, and what the hops between them say about their clocks. */
#pragma once

#include "storage/trace.h"
#include "tools/align/hull.h"

/* What is taken to have come before a hop's receive, from the safest to the boldest. A sender may
 * stamp after sending, so its stamp need not have. */
enum evidence {
    EVIDENCE_ARRIVAL,  /* the sending process's first event of the request */
    EVIDENCE_PREVIOUS, /* the sending thread's last event of it that is no end of a hop */
    EVIDENCE_STAMPS,   /* the send's own stamp */
    /* The stamps again, without the fastest 1/256 of the hops, and so on up to half. */
    EVIDENCE_TRIMMED,
    EVIDENCE_LAST = EVIDENCE_TRIMMED + 7,
    EVIDENCE_NONE,
};

/* The hops from one host to another. Hosts and links are given by position. */
struct link {
    uint32_t sender;
    uint32_t receiver;
    int64_t hops;
    bool has_own_forerunners; /* a send has an event of its request before it */
    struct crossings sample;  /* spread evenly, in the order of sending */
    int64_t sample_stride;
    struct crossings hulls[EVIDENCE_TRIMMED + 1]; /* the last is of the latest trimming */
    enum evidence evidence;                       /* that is in use */
    double slack_ns;                              /* by which hops may seem to arrive early */
};

struct host {
    struct host_clock clock;
    int64_t first_ns; /* of its requests' events, by its own clock */
    int64_t last_ns;
    int64_t admissions;
    ARRAY(uint32_t) links; /* from it and to it */
    uint32_t group;        /* 0 until it is in one */
    uint32_t member;       /* its position there */
};

struct traffic {
    ARRAY(struct host) hosts; /* one for each run and name */
    ARRAY(struct link) links;
};

void traffic_find_hosts(struct traffic *traffic, const struct trace *trace);
bool traffic_shares_a_run(const struct traffic *traffic);

/* The trace must have raw stamps. */
int traffic_gather(struct traffic *traffic, struct trace *trace, const struct progress *progress);
void traffic_free(struct traffic *traffic);

/* By the hosts' corrections so far. */
int64_t link_latency_ns(const struct traffic *traffic, const struct link *link,
                        struct crossing hop);

/* Also makes its hull, if the evidence is trimmed. */
void link_use(const struct traffic *traffic, struct link *link, enum evidence evidence);

/* Where no send has such an event before it, the stamps stand in. */
const struct crossings *link_hull(const struct link *link, enum evidence evidence);

static inline uint32_t link_peer(const struct link *link, uint32_t host)
{
    return link->sender == host ? link->receiver : link->sender;
}
