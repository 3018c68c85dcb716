/* Puts the stamps of a trace's hosts on one clock, by the hops between them. */
#pragma once

#include "storage/trace.h"
#include "storage/writer.h"

/* Estimates and stores the clocks of a trace that has raw stamps and several hosts, and otherwise
 * does nothing. With `trusts_clocks` it only notes that they are trusted. */
int align_clocks(struct writer *writer, bool trusts_clocks, const struct progress *progress);

/* Whether a run has several hosts, and nobody has looked at their clocks. */
bool align_is_due(const struct trace *trace);
