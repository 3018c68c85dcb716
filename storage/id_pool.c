/* Finds the gaps among a table's ids, and fills them in order. */
#include "storage/id_pool.h"

void id_pool_load(struct id_pool *pool, struct database *database, const char *sql)
{
    sqlite3_stmt *row = database_query(database, sql, NO_PARAMETERS);
    int64_t next = 1;

    id_pool_free(pool);
    for (int64_t count = 0; database_step(database, row); count++) {
        int64_t id = column_integer(row, 0);

        if (!id_is_plausible(database, id, count))
            continue;
        if (id > next)
            *array_push(&pool->gaps) = (struct id_range){next, id - 1};
        next = id + 1;
    }
    *array_push(&pool->gaps) = (struct id_range){next, INT64_MAX};
}

uint32_t id_pool_take(struct id_pool *pool)
{
    struct id_range *gap = &pool->gaps.at[pool->gap];
    int64_t id = gap->first++;

    pool->gap += id == gap->last;
    pool->fresh = (struct id_range){pool->fresh.first ? pool->fresh.first : id, id};
    return (uint32_t)id;
}

void id_pool_free(struct id_pool *pool)
{
    array_free(&pool->gaps);
    array_free(&pool->used_in);
    *pool = (struct id_pool){0};
}
