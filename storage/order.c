/* A least-significant-digit radix sort over just the bits in which the keys differ. */
#include "storage/order.h"

#include <stdbool.h>

enum {
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    INSERTION_MAX = 64,
};

static void insertion_sort(struct order_item *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct order_item item = items[i];
        size_t j = i;

        for (; j > 0 && items[j - 1].key > item.key; j--)
            items[j] = items[j - 1];
        items[j] = item;
    }
}

static void distribute(const struct order_item *from, struct order_item *to, size_t count,
                       uint64_t least, unsigned shift)
{
    size_t starts[DIGITS + 1] = {0};

    for (size_t i = 0; i < count; i++)
        starts[(((uint64_t)from[i].key - least) >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(((uint64_t)from[i].key - least) >> shift) % DIGITS]++] = from[i];
}

void order_sort(struct order *order)
{
    size_t count = order->count;
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    bool sorted = true;
    struct order_item *from;
    struct order_item *to;

    if (count <= INSERTION_MAX) {
        insertion_sort(order->at, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        sorted &= order->at[i].key >= most;
        least = order->at[i].key < least ? order->at[i].key : least;
        most = order->at[i].key > most ? order->at[i].key : most;
    }
    if (sorted)
        return;
    array_reserve(order, 2 * count);
    from = order->at;
    to = order->at + count;
    for (unsigned shift = 0; shift < 64 && ((uint64_t)most - (uint64_t)least) >> shift;
         shift += DIGIT_BITS) {
        struct order_item *swap = from;

        distribute(from, to, count, (uint64_t)least, shift);
        from = to;
        to = swap;
    }
    if (from != order->at)
        memcpy(order->at, from, count * sizeof(*from));
}

void order_free(struct order *order)
{
    array_free(order);
}
