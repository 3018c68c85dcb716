/* The event names and metadata keys by which sends and receives are known. */
#pragma once

#include "storage/text.h"

struct hop_event {
    const char *name;
    const char *peer_key;
    const char *kind;
    bool is_send;
    bool is_chunk;
};

/* NULL unless an event of this name is a send or a receive. */
const struct hop_event *hop_event_named(struct text name);
const struct hop_event *hop_event_for(bool is_send, bool is_chunk);

/* The other stage, "?" if the metadata does not say, or absent if this event is no hop at all. */
struct text hop_event_peer(const struct hop_event *hop, struct text metadata,
                           struct buffer *scratch);
