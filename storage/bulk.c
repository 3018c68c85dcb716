/* The table _bulk only counts off the caller's rows, and a function gives each column. SQLite calls
 * those with less ceremony than it reads a virtual table's columns or binds parameters. */
#include "storage/bulk.h"

#include "storage/sql.h"

struct rows {
    const struct bulk_insert *insert;
    const void *context;
    size_t next;
    size_t end;
    char types[BULK_COLUMNS_MAX];
    union bulk_cell cells[BULK_COLUMNS_MAX];
};

/* Asking SQLite for a function's own data would take a call for every cell. Between insertions
 * this is all zeros, so a user's SQL finds no rows and only NULLs. */
static _Thread_local struct rows rows;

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
    (void)table, (void)plan;
    return SQLITE_OK;
}

static int open_scan(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    (void)table;
    *cursor = allocate_zeroed(sizeof(**cursor));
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
    (void)cursor, (void)number, (void)name, (void)count, (void)arguments;
    return SQLITE_OK;
}

static int advance(sqlite3_vtab_cursor *cursor)
{
    (void)cursor;
    rows.next++;
    return SQLITE_OK;
}

/* SQLite asks this once after every move, so the row is fetched here. */
static int is_at_end(sqlite3_vtab_cursor *cursor)
{
    (void)cursor;
    if (rows.next == rows.end)
        return true;
    rows.insert->fill(rows.cells, rows.next, rows.context);
    return false;
}

static int give_null(sqlite3_vtab_cursor *cursor, sqlite3_context *result, int column)
{
    (void)cursor, (void)result, (void)column;
    return SQLITE_OK;
}

/* A result that is not set is NULL. */
static inline void give_cell(sqlite3_context *result, int column)
{
    const union bulk_cell *cell = &rows.cells[column];

    if (rows.types[column] == 'i') {
        if (cell->integer != HT_NO_VALUE)
            sqlite3_result_int64(result, cell->integer);
    } else if (rows.types[column] == 'r') {
        sqlite3_result_double(result, cell->real);
    } else if (cell->text.at) {
        sqlite3_result_text(result, cell->text.at, (int)cell->text.bytes, SQLITE_STATIC);
    }
}

#define EACH_COLUMN(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9)
#define DEFINE_GIVER(column)                                                              \
    static void give_##column(sqlite3_context *result, int count, sqlite3_value **values) \
    {                                                                                     \
        (void)count, (void)values;                                                        \
        give_cell(result, column);                                                        \
    }
EACH_COLUMN(DEFINE_GIVER)

#define LIST_GIVER(column) {"_" #column, give_##column},
static const struct {
    const char *name;
    void (*function)(sqlite3_context *result, int count, sqlite3_value **values);
} givers[BULK_COLUMNS_MAX] = {EACH_COLUMN(LIST_GIVER)};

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
                                          .xColumn = give_null};
    int result = sqlite3_create_module(database->connection, "_bulk", &module, NULL);

    for (size_t i = 0; result == SQLITE_OK && i < BULK_COLUMNS_MAX; i++)
        result = sqlite3_create_function(database->connection, givers[i].name, 0,
                                         SQLITE_UTF8 | SQLITE_DIRECTONLY, NULL, givers[i].function,
                                         NULL, NULL);
    if (result != SQLITE_OK)
        database_fail(database);
}

size_t bulk_insert(struct database *database, const struct bulk_insert *insert, size_t first,
                   size_t end, const void *context)
{
    sqlite3_stmt *statement =
        first < end ? database_query(database, insert->sql, NO_PARAMETERS) : NULL;
    size_t stop;
    int result;

    if (!statement)
        return end;
    rows = (struct rows){.insert = insert, .context = context, .next = first, .end = end};
    memcpy(rows.types, insert->types, strlen(insert->types));
    result = sqlite3_step(statement);
    if (result != SQLITE_DONE && !(result == SQLITE_CONSTRAINT && insert->may_conflict))
        database_fail(database);
    sqlite3_reset(statement);
    stop = database->error ? end : rows.next;
    rows = (struct rows){0};
    return stop;
}
