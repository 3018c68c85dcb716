/* Hops over CUDA IPC, split into their parts, for the report. */
#pragma once

#include "tools/views/view.h"

/* Reads the trace again, with metadata, so call it only if handoffs_exist. */
int handoffs_render(struct view *view, const struct sheet_style *style);
bool handoffs_exist(const struct trace *trace);
