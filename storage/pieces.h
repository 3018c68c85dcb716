/* Fetches the events of many requests at once, in as few scans as their pieces allow. */
#pragma once

#include "storage/catalog.h"
#include "storage/order.h"
#include "storage/recent.h"

struct event {
    int64_t id;
    int64_t time_ns;
    int64_t chunk_id;
    uint32_t shape;
    uint32_t thread;
    struct slice metadata;
};

struct piece {
    int64_t first_id;
    int64_t events;
    size_t destination;
};

struct pieces {
    const struct catalog *catalog;
    const struct recent_events *recent; /* may be NULL; has no metadata */
    bool with_metadata;

    ARRAY(struct piece) list;
    struct order order;
    bool is_ordered;
    size_t fetched;             /* of `order` */
    ARRAY(struct event) events; /* in the order of `list`; only counted until they are fetched */
    struct buffer metadata;
};

/* Once for a connection, before it fetches. */
void pieces_set_up(struct database *database);

static inline void pieces_add(struct pieces *pieces, int64_t first_id, int64_t events)
{
    *array_push(&pieces->list) = (struct piece){first_id, events, pieces->events.count};
    pieces->events.count += (size_t)events;
}

/* Fetches further pieces until they hold that many events, and says whether any are left and all is
 * well. Each call may use another connection. No piece may be added after the first. */
bool pieces_fetch_some(struct pieces *pieces, struct database *database, int64_t events);

static inline int pieces_fetch(struct pieces *pieces, struct database *database)
{
    pieces_fetch_some(pieces, database, INT64_MAX);
    return database->error;
}

static inline void pieces_clear(struct pieces *pieces)
{
    pieces->list.count = pieces->events.count = pieces->metadata.count = 0;
    pieces->is_ordered = false;
}

void pieces_free(struct pieces *pieces);
