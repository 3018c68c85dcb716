/* The table of sends and receives. */
#include "storage/hop_events.h"

#include "storage/json.h"

static const struct hop_event hop_events[] = {
    {"stage_input_received", "from_stage", "payload", false, false},
    {"stage_hop_sent", "to_stage", "payload", true, false},
    {"stage_stream_chunk_received", "from_stage", "stream_chunk", false, true},
    {"stage_stream_chunk_sent", "to_stage", "stream_chunk", true, true},
    {"cuda_ipc_received", "from_stage", "cuda_ipc", false, true},
    {"cuda_ipc_sent", "to_stage", "cuda_ipc", true, true},
};

const struct hop_event *hop_event_named(struct text name)
{
    for (size_t i = 0; i < COUNT_OF(hop_events); i++) {
        if (text_equals(name, text_of(hop_events[i].name)))
            return &hop_events[i];
    }
    return NULL;
}

const struct hop_event *hop_event_for(bool is_send, bool is_chunk)
{
    return &hop_events[2 * is_chunk + is_send];
}

struct text hop_event_peer(const struct hop_event *hop, struct text metadata,
                           struct buffer *scratch)
{
    struct text peer;

    if (!hop)
        return NO_TEXT;
    peer = json_as_text(json_member(metadata, text_of(hop->peer_key)), scratch);
    if (peer.bytes)
        return peer;
    /* Without a source, stage_input_received only opens its stage's interval. */
    return hop->is_send || hop->is_chunk ? TEXT("?") : NO_TEXT;
}
