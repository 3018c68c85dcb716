/* An OTLP/HTTP endpoint: its settings, and the protocol's rules for what it answers. */
#pragma once

#include "tools/formats/otlp/bundle.h"
#include "tools/net/client.h"
#include "tools/net/ship.h"

struct otlp_endpoint {
    struct client *client;
    void (*warn)(const char *message);
    bool wants_json;
    bool wants_gzip;
    bool skips_refused;
    size_t message_max_bytes;
    struct buffer message;
    struct buffer json;
    struct buffer last_notice;

    bool took_last; /* it accepted the message before this one */
    int64_t accepted_spans;
    int64_t rejected_spans; /* by a partial success */
    int64_t refused_spans;  /* in messages that it would not take, and that were given up */
};

/* It starts as all zeros, and is to be closed even after a failure. */
int otlp_endpoint_open(struct otlp_endpoint *endpoint, const struct shipment *shipment);

/* After a failure, some of the bundle may have been sent. */
int otlp_endpoint_send(struct otlp_endpoint *endpoint, struct bundle *bundle);
void otlp_endpoint_close(struct otlp_endpoint *endpoint);
