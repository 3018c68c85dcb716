/* A sweep's place in a bookmark. */
#pragma once

#include "tools/formats/otlp/sweep.h"
#include "tools/net/bookmark.h"

/* Replaces the sweep. */
int otlp_place_load(struct sweep *sweep, const struct bookmark *bookmark);

/* Replaces all that the bookmark holds, but does not save it. */
void otlp_place_store(const struct sweep *sweep, struct bookmark *bookmark);
