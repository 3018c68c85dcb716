/* Some requests, and the rows of _occurrence and _pairing that they come to. Only writing uses the
 * database, so one thread can pair a lot while another has the connection. */
#pragma once

#include "storage/pairing.h"

struct occurrence_row {
    int64_t request, number, start_ns, duration_ns, whole;
};

struct pairing_row {
    int64_t request, base;
    struct slice intervals, hops;
};

struct held_request {
    int64_t id;
    size_t first_event, event_count;
    size_t first_span, span_count;
};

struct pair_lot {
    struct pairing *pairing;

    ARRAY(struct held_request) held;
    ARRAY(struct event) events;
    ARRAY(struct span) spans;
    size_t paired; /* of those that are held */

    ARRAY(struct occurrence_row) occurrences;
    ARRAY(struct pairing_row) pairings;
    struct buffer lists;
};

/* The catalog must outlive it, and must not change while it pairs. */
void pair_lot_init(struct pair_lot *lot, const struct catalog *catalog);
void pair_lot_free(struct pair_lot *lot);

/* Adds the request's rows, and returns how many occurrences it has. */
size_t pair_lot_pair(struct pair_lot *lot, const struct request *request);

/* Copies a whole request, to be paired later. False if there is no room. */
bool pair_lot_hold(struct pair_lot *lot, const struct request *request);

/* Pairs one that is held. False if none is left. */
bool pair_lot_pair_next(struct pair_lot *lot);

bool pair_lot_has_many_rows(const struct pair_lot *lot);

/* Writes the rows so far, and forgets them. */
int pair_lot_write(struct pair_lot *lot, struct database *database);
