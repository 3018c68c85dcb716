/* The names of the state's fields in the file. */
#include "tools/net/clickhouse/state.h"

#include <stddef.h>

#define FIELD(name, member) {name, offsetof(struct state, member)}

static const struct {
    const char *name;
    size_t offset;
} fields[] = {
    FIELD("identity", identity),
    FIELD("trace", trace_key),
    FIELD("chunk", position.chunk),
    FIELD("event", position.last[FEED_EVENTS]),
    FIELD("gauge", position.last[FEED_GAUGES]),
    FIELD("finish", position.last[FEED_FINISHES]),
    FIELD("event_ns", position.last_ns[FEED_EVENTS]),
    FIELD("gauge_ns", position.last_ns[FEED_GAUGES]),
    FIELD("finish_ns", position.last_ns[FEED_FINISHES]),
    FIELD("before_chunk", before_chunk),
    FIELD("sources", position.sources),
    FIELD("sources_hash", position.sources_hash),
    FIELD("missed_events", missed[FEED_EVENTS]),
    FIELD("missed_gauges", missed[FEED_GAUGES]),
    FIELD("missed_finishes", missed[FEED_FINISHES]),
    FIELD("open_chunk", open_chunk),
    FIELD("open_spans", open_spans),
    FIELD("shipped_ns", shipped_ns),
};

void state_load(struct state *state, const struct bookmark *bookmark)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *(int64_t *)((char *)state + fields[i].offset) = bookmark_get(bookmark, fields[i].name);
}

int state_save(const struct state *state, struct bookmark *bookmark)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        bookmark_set(bookmark, fields[i].name,
                     *(const int64_t *)((const char *)state + fields[i].offset));
    return bookmark_save(bookmark);
}
