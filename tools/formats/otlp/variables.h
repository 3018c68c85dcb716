/* OpenTelemetry's environment variables: their lists, and what they say of the resource. */
#pragma once

#include "storage/dictionary.h"

/* Takes the next of `key=value,key=value` off `rest`, with its value's %XX decoded into `value`.
 * Returns 1, 0 at the end, or -EINVAL if it is no such pair. */
int variable_next_pair(struct text *rest, struct text *key, struct buffer *value);

/* What OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME give every resource. */
struct given_resource {
    struct dictionary keys;
    struct buffer attributes; /* encoded */
};

int given_resource_read(struct given_resource *given);
void given_resource_free(struct given_resource *given);
