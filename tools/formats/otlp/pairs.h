/* A part's intervals and hops, and the ends of hops to and from other hosts. */
#pragma once

#include "tools/formats/otlp/part.h"

/* Notes which sends and receives lack their other end, and gives the pairs of the rest. */
const struct pair_list *pairs_find_hops(struct part *part);

/* The receive by which the turn came from another host, or NULL. */
const struct event *pairs_arrival(const struct part *part, const struct turn *turn);

/* These need the tops' ids. */
void pairs_write_hops(struct part *part, const struct pair_list *hops);
void pairs_write_intervals(struct part *part, const struct pair_list *intervals);
