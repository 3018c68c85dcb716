/* Puts encoded bundles in the order of their table's key, which spares the server
 * work: it sorts by comparing every row's strings, where here a request's are compared once. */
#pragma once

#include "storage/dictionary.h"
#include "storage/order.h"

struct sorter_row {
    int64_t time_ns;
    size_t start;
    size_t end;
};

/* All zeros is empty. */
struct sorter {
    struct buffer encoded; /* the caller appends each row here, and then notes it */
    ARRAY(struct sorter_row) rows;
    struct order order;
    struct dictionary requests;
    struct buffer key; /* the last row's run and request */
    uint32_t request;
};

void sorter_note(struct sorter *sorter, struct text run, struct text request, int64_t time_ns);

/* Appends the rows, and leaves the sorter empty. */
void sorter_drain(struct sorter *sorter, struct buffer *out);
void sorter_free(struct sorter *sorter);
