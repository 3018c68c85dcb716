/* What this host offers for GPU work: the CUDA driver, and the library that NVTX loads. */
#pragma once

#include "storage/text.h"

/* Returns how many GPUs can have spans, and names them or says why there is none. */
int gpu_describe(struct buffer *out);

/* Appends the absolute path, or fails. */
int gpu_find_nvtx_library(struct buffer *path);
