/* How far a trace has been shipped to ClickHouse, as a bookmark keeps it. */
#pragma once

#include "storage/feed.h"
#include "tools/net/bookmark.h"

struct state {
    int64_t identity;  /* the same in every copy of the file */
    int64_t trace_key; /* its name in ClickHouse, which is mostly the same */
    struct feed_position position;
    int64_t before_chunk; /* the last event before those of the position's chunk */
    int64_t missed[FEED_KINDS];
    int64_t open_chunk; /* the open spans of earlier chunks have been sent */
    int64_t open_spans; /* how many spans it had then, plus its expired rows */
    int64_t shipped_ns;
};

void state_load(struct state *state, const struct bookmark *bookmark);
int state_save(const struct state *state, struct bookmark *bookmark);
