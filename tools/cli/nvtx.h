/* Finds the library that NVTX is to load. */
#pragma once

#include "storage/text.h"

/* Appends the absolute path, or fails. */
int nvtx_find_library(struct buffer *path);
