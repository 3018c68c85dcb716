/* Loads shapes and threads into memory. */
#include "storage/catalog.h"

#include "storage/sql.h"

static uint32_t symbol(struct catalog *catalog, sqlite3_stmt *row, int column)
{
    struct text text = column_text(row, column);

    return text.at ? dictionary_add(&catalog->symbols, 0, text) : 0;
}

static bool is_next_row(struct database *database, sqlite3_stmt *row, size_t expected_id)
{
    if (!database_step(database, row))
        return false;
    if (column_integer(row, 0) != (int64_t)expected_id)
        database_fail_damaged(database, "a shape or thread is missing");
    return true;
}

int catalog_refresh(struct catalog *catalog, struct database *database)
{
    sqlite3_stmt *row;

    array_extend(&catalog->shapes, 1);
    array_extend(&catalog->threads, 1);
    row = database_query(database, SQL_READ_SHAPES, PARAMETERS(INTEGER(catalog->shapes.count)));
    while (is_next_row(database, row, catalog->shapes.count)) {
        struct shape shape = {symbol(catalog, row, 1), symbol(catalog, row, 2),
                              symbol(catalog, row, 3), symbol(catalog, row, 4),
                              symbol(catalog, row, 5), symbol(catalog, row, 6)};

        *array_push(&catalog->shapes) = shape;
    }
    row = database_query(database, SQL_READ_THREADS, PARAMETERS(INTEGER(catalog->threads.count)));
    while (is_next_row(database, row, catalog->threads.count))
        *array_push(&catalog->threads) =
            (struct thread){(uint32_t)column_integer(row, 1), sqlite3_column_int64(row, 2)};
    catalog->last_run = database_run(database, SQL_COUNT_RUNS, NO_PARAMETERS);
    return database->error;
}

void catalog_free(struct catalog *catalog)
{
    dictionary_free(&catalog->symbols);
    array_free(&catalog->shapes);
    array_free(&catalog->threads);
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
