/* A destination's URL. */
#pragma once

#include "storage/text.h"

/* Both end with a NUL. */
struct url {
    struct buffer whole;
    struct buffer name; /* without the query */
};

/* Fails with -EDOM unless it is http or https, without a user. The values in its query are added to
 * the secrets. libcurl must be loaded. */
int url_read(struct url *result, const char *given, struct buffer *secrets);
void url_free(struct url *url);
