/* Gathers a chunk's events into bundles, which become one row each, since a server's work goes with
 * rows. A bundle's events share their request, thread, stage and day.
 *
 * Where an event goes depends only on the events before it in its chunk. So whoever reads a chunk
 * from its start, however far, gets the same bundles or the beginnings of them. */
#pragma once

#include "storage/feed.h"

enum {
    /* A server holds thousands of rows at a time, whatever their size. */
    BUNDLE_EVENTS = 64,
    BUNDLE_METADATA_BYTES = 4096,
    BUNDLE_PEERS = 8, /* a query copies them all for each event */
};

struct bundled_event {
    int64_t id;
    int64_t time_ns;
    int64_t chunk_id;
    struct slice metadata;
    uint32_t shape;
    uint32_t next; /* in its bundle */
    uint8_t peer;  /* a place among its bundle's */
};

struct bundle {
    uint32_t group; /* its text is the request */
    uint32_t thread;
    uint32_t stage;
    uint32_t first, last, count;
    uint32_t peers[BUNDLE_PEERS]; /* symbols, or 0 for none */
    uint8_t peer_count;
    int64_t day;
    size_t metadata_bytes;
};

/* All zeros is empty. */
struct bundler {
    ARRAY(struct bundle) bundles; /* in the order of their first events */
    ARRAY(struct bundled_event) events;
    struct buffer metadata;
    struct dictionary groups; /* each with its newest bundle */
    size_t recent;            /* the last event's bundle */
};

void bundler_add(struct bundler *bundler, const struct feed_row *event, const struct shape *shape,
                 struct text metadata);
void bundler_clear(struct bundler *bundler);
void bundler_free(struct bundler *bundler);
