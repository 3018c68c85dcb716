/* Loads shapes and threads into memory. */
#include "storage/catalog.h"

#include "storage/sql.h"

static uint32_t symbol(struct catalog *catalog, sqlite3_stmt *row, int column)
{
    struct text text = column_text(row, column);

    return text.at ? dictionary_add(&catalog->symbols, 0, text) : 0;
}

static sqlite3_stmt *query_range(struct database *database, const char *sql, struct id_range ids)
{
    return database_query(database, sql, PARAMETERS(INTEGER(ids.first), INTEGER(ids.last)));
}

int catalog_read(struct catalog *catalog, struct database *database, struct id_range shapes,
                 struct id_range threads)
{
    sqlite3_stmt *row = query_range(database, SQL_READ_SHAPES, shapes);

    array_extend(&catalog->shapes, 1);
    array_extend(&catalog->threads, 1);
    for (int64_t count = shapes.first; database_step(database, row); count++) {
        int64_t id = column_integer(row, 0);

        if (!id_is_plausible(database, id, count))
            continue;
        array_extend(&catalog->shapes, (size_t)id + 1);
        catalog->shapes.at[id] = (struct shape){symbol(catalog, row, 1), symbol(catalog, row, 2),
                                                symbol(catalog, row, 3), symbol(catalog, row, 4),
                                                symbol(catalog, row, 5), symbol(catalog, row, 6)};
    }
    row = query_range(database, SQL_READ_THREADS, threads);
    for (int64_t count = threads.first; database_step(database, row); count++) {
        int64_t id = column_integer(row, 0);

        if (!id_is_plausible(database, id, count))
            continue;
        array_extend(&catalog->threads, (size_t)id + 1);
        catalog->threads.at[id] =
            (struct thread){(uint32_t)column_integer(row, 1), sqlite3_column_int64(row, 2)};
    }
    catalog->last_run = database_run(database, SQL_COUNT_RUNS, NO_PARAMETERS);
    return database->error;
}

void catalog_free(struct catalog *catalog)
{
    dictionary_free(&catalog->symbols);
    array_free(&catalog->shapes);
    array_free(&catalog->threads);
    catalog->last_run = 0;
}

struct text catalog_metadata(const struct catalog *catalog, uint32_t shape_id, int64_t chunk_id,
                             struct text own, struct buffer *scratch)
{
    const struct shape *shape = &catalog->shapes.at[shape_id];

    if (own.at)
        return own;
    if (!shape->tail)
        return shape->head ? catalog_text(catalog, shape->head) : TEXT("{}");
    scratch->count = 0;
    buffer_add(scratch, catalog_text(catalog, shape->head));
    buffer_add_integer(scratch, chunk_id);
    buffer_add(scratch, catalog_text(catalog, shape->tail));
    return buffer_text(scratch);
}
