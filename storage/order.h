/* Puts rows in the order of an integer key, stably and in linear time, without moving them. */
#pragma once

#include <stdint.h>

#include "storage/array.h"

struct order_item {
    int64_t key;
    int64_t row;
};

struct order {
    struct order_item *at;
    size_t count;
    size_t capacity;
};

static inline void order_add(struct order *order, int64_t key, int64_t row)
{
    *array_push(order) = (struct order_item){key, row};
}

void order_sort(struct order *order);
void order_free(struct order *order);
