/* Names a process for a reader. */
#pragma once

#include "storage/trace.h"

/* Appends "pid 12 on node7, replica=1", with only what tells processes apart. */
void process_describe(const struct trace *trace, uint32_t number, struct buffer *out);
