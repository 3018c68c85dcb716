/* The thread that polls finished slots, so that the program's own threads never do. */
#pragma once

#include "client/cuda/slot.h"

#pragma GCC visibility push(hidden)

/* Call it with a slot in hand. False once the process is exiting, when nothing is resolved. */
bool ht_resolver_wake(void);

/* Takes a slot whose end is recorded, or which has failed. */
void ht_resolver_submit(struct hoptrace_cuda_slot *slot);

/* Flushes, gives up on what is left or open, and destroys every slot's events and the anchors. */
void ht_resolver_release(void);

#pragma GCC visibility pop
