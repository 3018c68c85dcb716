/* What a request's hops say: the size and rate of transfers, and how evenly chunks arrive. */
#pragma once

#include "tools/metrics/works.h"

struct stream_chunk {
    struct observation where; /* at its arrival, with its modality as the detail */
    uint32_t route;
    bool was_sent;
    bool was_received;
    double audio_s;
    double frames;
};

struct streams {
    struct stream_chunk *at;
    size_t count;
    size_t capacity;
};

/* `streams` is only room to work in. The works give sample rates, and learn how much audio they
 * streamed. Without a start, the figures that need a stream's first chunk are left out. */
void streams_observe(struct streams *streams, struct observer *observer, struct works *works,
                     const struct request *request, int64_t start_ns);
