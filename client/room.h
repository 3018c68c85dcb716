/* The slow path of a recording call. */
#pragma once

#include "client/thread.h"

#pragma GCC visibility push(hidden)

/* Returns the calling thread with room for `bytes` at its head, or counts the loss and returns
 * NULL. The caller has marked the thread busy. */
struct ht_thread *ht_room_make(size_t bytes, bool is_span_end);

#pragma GCC visibility pop
