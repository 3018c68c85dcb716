/* What the fuzz targets hold to be true of any trace, whatever went into it. */
#pragma once

#include "storage/trace.h"
#include "storage/writer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#define require(condition) ((condition) ? (void)0 : broken(#condition))
_Noreturn void broken(const char *condition);

void ignore_message(const char *message);

struct writer *new_writer(void);

/* Finishes the writer's trace, and returns it. */
struct trace *trace_of(struct writer *writer);

/* Its JSON is strict, its text is UTF-8, and its books count its rows. Returns those. */
int64_t check_trace(struct trace *trace);
