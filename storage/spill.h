/* Puts aside what a view must see again, so that its memory does not grow with the trace. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A thread's first blocks stay in memory, and the rest go to one unnamed file where SQLite keeps
 * its own. If that file cannot be written, they stay in memory too. */
enum {
    SPILL_HELD_BYTES = 32 << 20
};

/* It belongs to the thread that made it. */
struct spilled {
    char *held; /* NULL if it is in the file */
    int64_t offset;
    size_t bytes;
};

struct spilled spill_put(const void *data, size_t bytes);

/* A failure ends the program, as running out of memory does. */
void spill_read(const struct spilled *block, size_t offset, void *into, size_t bytes);
void spill_release(struct spilled *block);
