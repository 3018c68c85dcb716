/* A table-valued function over the caller's rows. It is faster than binding them as parameters. */
#include "storage/bulk.h"

#include "storage/sql.h"

#define POINTER_TYPE "hoptrace rows"

struct rows {
    const struct bulk_insert *insert;
    const void *context;
    size_t next;
    size_t end;
};

struct scan {
    sqlite3_vtab_cursor base;
    struct rows *rows; /* NULL in a user's SQL, which cannot bind a pointer */
    const char *types;
    union bulk_cell cells[BULK_COLUMNS_MAX];
};

static int connect_table(sqlite3 *connection, void *context, int count, const char *const *words,
                         sqlite3_vtab **table, char **message)
{
    int result = sqlite3_declare_vtab(connection, SQL_DECLARE_BULK);

    (void)context, (void)count, (void)words, (void)message;
    if (result == SQLITE_OK)
        *table = allocate_zeroed(sizeof(**table));
    return result;
}

static int disconnect_table(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

static int plan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    (void)table;
    if (plan->nConstraint != 1 || !plan->aConstraint[0].usable)
        return SQLITE_CONSTRAINT;
    plan->aConstraintUsage[0].argvIndex = 1;
    plan->aConstraintUsage[0].omit = true;
    return SQLITE_OK;
}

static int open_scan(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    (void)table;
    *cursor = allocate_zeroed(sizeof(struct scan));
    return SQLITE_OK;
}

static int close_scan(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

static int start_scan(sqlite3_vtab_cursor *cursor, int number, const char *name, int count,
                      sqlite3_value **arguments)
{
    struct scan *scan = (struct scan *)cursor;

    (void)number, (void)name, (void)count;
    scan->rows = sqlite3_value_pointer(arguments[0], POINTER_TYPE);
    scan->types = scan->rows ? scan->rows->insert->types : NULL;
    return SQLITE_OK;
}

static int advance(sqlite3_vtab_cursor *cursor)
{
    ((struct scan *)cursor)->rows->next++;
    return SQLITE_OK;
}

/* SQLite asks this once after every move, so the row is fetched here. */
static int is_at_end(sqlite3_vtab_cursor *cursor)
{
    struct scan *scan = (struct scan *)cursor;
    const struct rows *rows = scan->rows;

    if (!rows || rows->next == rows->end)
        return true;
    rows->insert->fill(scan->cells, rows->next, rows->context);
    return false;
}

/* A result that is not set is NULL. */
static int give_cell(sqlite3_vtab_cursor *cursor, sqlite3_context *result, int column)
{
    const struct scan *scan = (const struct scan *)cursor;
    const union bulk_cell *cell = &scan->cells[column];

    if (scan->types[column] == 'i') {
        if (cell->integer != HT_NO_VALUE)
            sqlite3_result_int64(result, cell->integer);
    } else if (scan->types[column] == 'r') {
        sqlite3_result_double(result, cell->real);
    } else if (cell->text.at) {
        sqlite3_result_text(result, cell->text.at, (int)cell->text.bytes, SQLITE_STATIC);
    }
    return SQLITE_OK;
}

void bulk_set_up(struct database *database)
{
    static const sqlite3_module module = {.xConnect = connect_table,
                                          .xDisconnect = disconnect_table,
                                          .xBestIndex = plan,
                                          .xOpen = open_scan,
                                          .xClose = close_scan,
                                          .xFilter = start_scan,
                                          .xNext = advance,
                                          .xEof = is_at_end,
                                          .xColumn = give_cell};

    if (sqlite3_create_module(database->connection, "_bulk", &module, NULL) != SQLITE_OK)
        database_fail(database);
}

size_t bulk_insert(struct database *database, const struct bulk_insert *insert, size_t first,
                   size_t end, const void *context)
{
    struct rows rows = {insert, context, first, end};
    sqlite3_stmt *statement =
        first < end ? database_query(database, insert->sql, NO_PARAMETERS) : NULL;
    int result;

    if (!statement)
        return end;
    sqlite3_bind_pointer(statement, 1, &rows, POINTER_TYPE, NULL);
    result = sqlite3_step(statement);
    if (result != SQLITE_DONE && !(result == SQLITE_CONSTRAINT && insert->may_conflict))
        database_fail(database);
    sqlite3_reset(statement);
    return database->error ? end : rows.next;
}
