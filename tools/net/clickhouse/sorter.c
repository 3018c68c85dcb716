/* Ranks the distinct requests, orders rows by rank in linear time, and then each request by time.
 */
#include "tools/net/clickhouse/sorter.h"

struct named_request {
    struct text key;
    uint32_t number;
};

static bool is_last_key(const struct buffer *key, struct text run, struct text request)
{
    return key->count == run.bytes + 1 + request.bytes && !key->at[run.bytes] &&
           text_equals(request, (struct text){key->at + run.bytes + 1, request.bytes}) &&
           text_equals(run, (struct text){key->at, run.bytes});
}

void sorter_note(struct sorter *sorter, struct text run, struct text request, int64_t time_ns)
{
    size_t row = sorter->rows.count;
    size_t start = row ? sorter->rows.at[row - 1].end : 0;

    if (!is_last_key(&sorter->key, run, request)) {
        sorter->key.count = 0;
        buffer_add(&sorter->key, run);
        buffer_add_byte(&sorter->key, '\0');
        buffer_add(&sorter->key, request);
        sorter->request = dictionary_add(&sorter->requests, 0, buffer_text(&sorter->key));
    }
    *array_push(&sorter->rows) = (struct sorter_row){time_ns, start, sorter->encoded.count};
    order_add(&sorter->order, sorter->request, (int64_t)row);
}

static int compare_requests(const void *first, const void *second)
{
    return text_compare(((const struct named_request *)first)->key,
                        ((const struct named_request *)second)->key);
}

static void rank_requests(struct sorter *sorter)
{
    const struct dictionary *requests = &sorter->requests;
    ARRAY(struct named_request) named = {0};

    for (uint32_t i = 1; i <= requests->entries.count; i++)
        *array_push(&named) = (struct named_request){dictionary_text(requests, i), i};
    array_sort(&named, compare_requests);
    for (size_t i = 0; i < named.count; i++)
        *dictionary_value(requests, named.at[i].number) = (int64_t)i;
    for (size_t i = 0; i < sorter->order.count; i++)
        sorter->order.at[i].key = *dictionary_value(requests, (uint32_t)sorter->order.at[i].key);
    array_free(&named);
}

/* Rows came in the order of their ids, which is what breaks ties in the key. */
static int compare_times(const void *first, const void *second)
{
    const struct order_item *a = first;
    const struct order_item *b = second;

    return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->row, b->row);
}

static void sort_request(const struct sorter *sorter, struct order_item *items, size_t count)
{
    bool is_sorted = true;

    for (size_t i = 0; i < count; i++) {
        items[i].key = sorter->rows.at[items[i].row].time_ns;
        is_sorted &= i == 0 || items[i - 1].key <= items[i].key;
    }
    if (!is_sorted)
        qsort(items, count, sizeof(*items), compare_times);
}

void sorter_drain(struct sorter *sorter, struct buffer *out)
{
    struct order *order = &sorter->order;

    rank_requests(sorter);
    order_sort(order);
    for (size_t first = 0, end = 0; first < order->count; first = end) {
        while (end < order->count && order->at[end].key == order->at[first].key)
            end++;
        sort_request(sorter, order->at + first, end - first);
    }
    for (size_t i = 0; i < order->count; i++) {
        size_t start = sorter->rows.at[order->at[i].row].start;
        size_t end;

        while (i + 1 < order->count && order->at[i + 1].row == order->at[i].row + 1)
            i++;
        end = sorter->rows.at[order->at[i].row].end;
        buffer_add(out, (struct text){sorter->encoded.at + start, end - start});
    }
    sorter->encoded.count = sorter->rows.count = sorter->key.count = order->count = 0;
    dictionary_clear(&sorter->requests);
}

void sorter_free(struct sorter *sorter)
{
    buffer_free(&sorter->encoded);
    array_free(&sorter->rows);
    order_free(&sorter->order);
    dictionary_free(&sorter->requests);
    buffer_free(&sorter->key);
}
