/* Chooses the requests that a page embeds, and embeds as many as fit. */
#pragma once

#include "tools/page/slices.h"
#include "tools/why/why.h"

/* Adds the members "requests" and "embedded". The request named `wanted`, if any, comes first. */
int selection_add_json(struct why *why, struct extent extent, struct text wanted,
                       struct buffer *out);

/* Appends the one request that the causes were gathered for. */
int selection_add_subject(struct causes *causes, struct extent extent, struct buffer *out);
