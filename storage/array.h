/* Growable arrays. Running out of memory ends the program, which a trace survives as any kill. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* All zeros is an empty array. */
#define ARRAY(type)      \
    struct {             \
        type *at;        \
        size_t count;    \
        size_t capacity; \
    }

/* NOLINTBEGIN(bugprone-sizeof-expression): elements may well be pointers */
#define array_reserve(array, wanted)                                                             \
    ((wanted) > (array)->capacity || !(array)->at                                                \
         ? (void)((array)->at =                                                                  \
                      array_grow((array)->at, &(array)->capacity, wanted, sizeof(*(array)->at))) \
         : (void)0)

/* Returns the new, uninitialised, last element. */
#define array_push(array) (array_reserve(array, (array)->count + 1), &(array)->at[(array)->count++])

/* Adds zeroed elements until there are at least `wanted`. */
#define array_extend(array, wanted)                                                           \
    ((wanted) > (array)->count ? (array_reserve(array, wanted),                               \
                                  memset((array)->at + (array)->count, 0,                     \
                                         ((wanted) - (array)->count) * sizeof(*(array)->at)), \
                                  (void)((array)->count = (wanted)))                          \
                               : (void)0)

#define array_sort(array, compare) \
    ((array)->count ? qsort((array)->at, (array)->count, sizeof(*(array)->at), compare) : (void)0)
/* NOLINTEND(bugprone-sizeof-expression) */

#define array_free(array) (free((array)->at), (void)memset(array, 0, sizeof(*(array))))

/* Negative, zero or positive, without the overflow of a subtraction. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

__attribute__((returns_nonnull)) void *array_grow(void *at, size_t *capacity, size_t wanted,
                                                  size_t element_bytes);
__attribute__((returns_nonnull)) void *allocate_zeroed(size_t bytes);
