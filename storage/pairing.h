/* Pairs one request's events into intervals and hops, and splits it into occurrences. */
#pragma once

#include "storage/pair_rules.h"
#include "storage/requests.h"

/* One kind of interval in one stage. */
struct lane {
    uint32_t stage;
    char *open;
    char *close;
    bool is_start_end; /* X_start to X_end: worth a row even if it never closes */
};

/* One kind of hop between two stages. */
struct route {
    uint32_t src;
    uint32_t dst;
    const char *kind;
};

/* Of a lane, or of a route. An event that found no partner has NULL beside it. */
struct pair {
    const struct event *first;  /* opener or send */
    const struct event *second; /* closer or receive */
    uint32_t kind;
};

struct occurrence {
    int64_t start_ns;
    int64_t end_ns;
    int64_t answered_ns; /* of its last terminal response */
    size_t events;
    size_t spans;
    bool admitted;
    bool answered;
    bool lacks_rows; /* they have expired, or were not read */
};

/* Where its end-to-end time stops: nobody waits for what goes on after the response. */
static inline int64_t occurrence_until_ns(const struct occurrence *occurrence)
{
    return occurrence->answered ? occurrence->answered_ns : occurrence->end_ns;
}

struct pair_list {
    struct pair *at;
    size_t count;
    size_t capacity;
};

struct occurrence_list {
    struct occurrence *at;
    size_t count;
    size_t capacity;
};

struct pairing;

/* The catalog and the rules must outlive it. */
struct pairing *pairing_new(const struct catalog *catalog, const struct pair_rule *rules,
                            size_t rule_count);
void pairing_free(struct pairing *pairing);

/* Each result lasts until the same function is called again. */
const struct pair_list *pairing_intervals(struct pairing *pairing, const struct request *request);
const struct pair_list *pairing_hops(struct pairing *pairing, const struct request *request);
const struct occurrence_list *pairing_occurrences(struct pairing *pairing,
                                                  const struct request *request);

const struct lane *pairing_lane(const struct pairing *pairing, uint32_t kind);
const struct route *pairing_route(const struct pairing *pairing, uint32_t kind);
