/* The GPUs that this host's CUDA driver offers. */
#pragma once

#include "storage/text.h"

/* Returns how many GPUs can have spans, and names them or says why there is none. */
int gpu_describe(struct buffer *out);
