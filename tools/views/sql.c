/* The view of a user's own query. */
#include "tools/views/view.h"

/* A blob is shown in hexadecimal, built in scratch. */
static struct cell cell_of(sqlite3_stmt *statement, int column, struct buffer *scratch)
{
    const unsigned char *blob;

    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_INTEGER:
        return (struct cell){CELL_INTEGER, .integer = sqlite3_column_int64(statement, column)};
    case SQLITE_FLOAT:
        return cell_real(sqlite3_column_double(statement, column));
    case SQLITE_BLOB:
        blob = sqlite3_column_blob(statement, column);
        scratch->count = 0;
        for (int i = 0; i < sqlite3_column_bytes(statement, column); i++)
            buffer_printf(scratch, "%02x", blob[i]);
        return cell_text(buffer_text(scratch));
    default:
        return cell_text(column_text(statement, column));
    }
}

/* A JSON object would lose all but one of the columns that share a name. */
static void name_columns(sqlite3_stmt *statement, struct dictionary *names)
{
    CLEANUP(buffer_free) struct buffer name = {0};

    for (int column = 0; column < sqlite3_column_count(statement); column++) {
        const char *plain = sqlite3_column_name(statement, column);

        for (int n = 1; names->entries.count == (size_t)column; n++) {
            name.count = 0;
            buffer_add(&name, text_of(plain));
            if (n > 1)
                buffer_printf(&name, "_%d", n);
            dictionary_add(names, 0, buffer_text(&name));
        }
    }
}

static int list_rows(struct view *view, sqlite3_stmt *statement, int result)
{
    CLEANUP(dictionary_free) struct dictionary unique = {0};
    size_t count = (size_t)sqlite3_column_count(statement);
    const char **names = allocate_zeroed(count * sizeof(*names));
    struct cell *cells = allocate_zeroed(count * sizeof(*cells));
    struct buffer *scratch = allocate_zeroed(count * sizeof(*scratch));
    struct sheet sheet;

    name_columns(statement, &unique);
    for (uint32_t i = 0; i < count; i++)
        names[i] = dictionary_text(&unique, i + 1).at;
    sheet_begin(&sheet, view->output, &(struct sheet_style){.is_verbatim = true}, names, count);
    while (result > 0) {
        for (size_t i = 0; i < count; i++)
            cells[i] = cell_of(statement, (int)i, &scratch[i]);
        result = sheet_add(&sheet, cells);
        if (!result && sheet.rows != view->options->limit)
            result = query_step(view->trace, statement);
    }
    sheet_end(&sheet);
    for (size_t i = 0; i < count; i++)
        buffer_free(&scratch[i]);
    free(scratch);
    free(cells);
    free(names);
    return result;
}

int view_sql(struct view *view)
{
    sqlite3_stmt *statement;
    int result = query_prepare(view->trace, view->options->sql, &view->options->filter, &statement);

    if (result)
        return result;
    /* Most failures come with the first row, and then nothing is printed. */
    result = query_step(view->trace, statement);
    if (result >= 0)
        result = list_rows(view, statement, result);
    sqlite3_finalize(statement);
    return result;
}
