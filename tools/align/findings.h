/* What is known of a trace's clocks, in sentences. */
#pragma once

#include "storage/trace.h"

typedef void finding_teller(const char *sentence);

/* How far stamps were moved, and how sure that is. Says nothing if none were. */
void findings_tell_corrections(const struct trace *trace, finding_teller *tell);

/* The hosts whose times cannot be relied on, and why. */
void findings_tell_doubts(const struct trace *trace, finding_teller *tell);
