/* Allocates for growable arrays. */
#include "storage/array.h"

#include <err.h>

static void *checked(void *memory)
{
    if (!memory)
        errx(1, "out of memory");
    return memory;
}

void *array_grow(void *at, size_t *capacity, size_t wanted, size_t element_bytes)
{
    size_t grown = *capacity + *capacity / 2 + 8;

    *capacity = grown > wanted ? grown : wanted;
    return checked(reallocarray(at, *capacity, element_bytes));
}

void *allocate_zeroed(size_t bytes)
{
    return checked(calloc(1, bytes ? bytes : 1));
}
