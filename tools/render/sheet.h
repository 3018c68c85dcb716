/* The one renderer: rows of cells as a table, a JSON array or CSV. */
#pragma once

#include "tools/render/cell.h"
#include "tools/render/output.h"

/* How a sheet sits inside a larger document. All zeros is a sheet on its own. */
struct sheet_style {
    const char *title;         /* of a table, which is then left out if it has no rows */
    const char *const *only;   /* the columns to show, in this order, ending with NULL */
    const char *section;       /* the value of a column "view" among them */
    size_t limit;              /* of rows */
    const char *where_is_more; /* the command that shows the rows past the limit */
    bool is_verbatim;          /* a table keeps all its columns, however narrow the terminal */
    bool without_header;
    bool is_nested;
};

struct sheet_column {
    const char *name;
    size_t source; /* its place in the rows that are added, or SIZE_MAX */
    size_t width;
    bool is_text;
    bool is_time;
    bool has_value; /* other than null or 0 */
    bool is_hidden;
};

struct held_cell {
    struct slice text;
    size_t width;
};

struct sheet {
    struct output *output;
    struct sheet_style style;
    ARRAY(struct sheet_column) columns;
    size_t rows;

    /* A table holds back its first rows, to learn how wide the columns are. */
    ARRAY(struct held_cell) held;
    struct buffer held_texts;
    bool has_header;
    bool must_fit;
};

/* The names must last until sheet_end. */
void sheet_begin(struct sheet *sheet, struct output *output, const struct sheet_style *style,
                 const char *const *names, size_t count);
int sheet_add(struct sheet *sheet, const struct cell *cells);
int sheet_end(struct sheet *sheet);

/* For a JSON document around sheets: `"key": `, and `"key": value`. */
void document_key(struct output *output, const char *key, bool is_first);
void document_field(struct output *output, const char *key, struct cell value);
void document_end(struct output *output);
