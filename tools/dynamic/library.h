/* Loads a library that only one command needs, so that the others run without it. */
#pragma once

#include <stddef.h>

struct library_symbol {
    const char *name;
    void *pointer; /* the address of the pointer that gets the symbol's */
};

/* On failure the message is the dynamic linker's; the caller adds the way out. */
int library_load(const char *file, const struct library_symbol *symbols, size_t count);
