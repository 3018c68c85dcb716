/* Inserts many rows with one statement, which selects them from memory. */
#pragma once

#include "storage/database.h"

enum {
    BULK_COLUMNS_MAX = 10
};

/* As in a parameter, HT_NO_VALUE and absent text are NULL. */
union bulk_cell {
    int64_t integer;
    double real;
    struct text text;
};

typedef void bulk_filler(union bulk_cell *cells, size_t row, const void *context);

struct bulk_insert {
    const char *sql;   /* selects the columns _0(), _1() and so on from _bulk */
    const char *types; /* a letter for each: integer, real or text */
    bulk_filler *fill;
    bool may_conflict; /* a broken constraint stops the insertion, and is no failure */
};

/* Offers the table _bulk and its functions to the connection. */
void bulk_set_up(struct database *database);

/* Inserts rows [first, end), and returns the one it stopped at. */
size_t bulk_insert(struct database *database, const struct bulk_insert *insert, size_t first,
                   size_t end, const void *context);
