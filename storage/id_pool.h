/* Gives out the lowest ids that a small table has free, so that arrays by id stay small however
 * many rows have come and expired. */
#pragma once

#include "storage/database.h"

/* Empty if `first` is 0. */
struct id_range {
    int64_t first;
    int64_t last;
};

#define ALL_IDS ((struct id_range){1, INT64_MAX})

/* A table with this many free ids below one in use is taken to be damaged. */
#define ID_GAPS_MAX (INT64_C(1) << 24)

struct id_pool {
    ARRAY(struct id_range) gaps; /* lowest first; the last has no end */
    size_t gap;
    struct id_range fresh;  /* covers the ids given out since it was last emptied */
    ARRAY(int64_t) used_in; /* by id: the last chunk that the row is known to have */
};

/* `sql` lists the table's ids in order. */
void id_pool_load(struct id_pool *pool, struct database *database, const char *sql);
uint32_t id_pool_take(struct id_pool *pool);
void id_pool_free(struct id_pool *pool);

/* Whether this is the chunk's first use of the id. */
static inline bool id_pool_use(struct id_pool *pool, uint32_t id, int64_t chunk)
{
    array_extend(&pool->used_in, (size_t)id + 1);
    if (pool->used_in.at[id] == chunk)
        return false;
    pool->used_in.at[id] = chunk;
    return true;
}

/* Checks the id of a row, of which `count` came before in order. */
static inline bool id_is_plausible(struct database *database, int64_t id, int64_t count)
{
    if (id > 0 && id - count <= ID_GAPS_MAX)
        return true;
    database_fail_damaged(database, "a row has an impossible id");
    return false;
}
