/* A view that has several tables. A terminal gets the main ones; JSON and CSV, which hold one, get
 * the first; and --show picks any. */
#pragma once

#include "tools/views/view.h"

struct table {
    const char *key;
    const char *title;          /* NULL for one that is too long to show unasked */
    const char *const *columns; /* that a table among others shows, or NULL for all */
    int (*render)(void *gathered, const struct sheet_style *style);
};

/* Fails with -EDOM, naming the choices, if --show is none of them. Call it before gathering. */
int tables_check(const struct view *view, const struct table *tables, size_t count);
bool tables_show_all(const struct view *view);
bool tables_show(const struct view *view, const char *key);
int tables_render(struct view *view, const struct table *tables, size_t count, void *gathered);

/* Rounded to that many decimals, and null if it is not finite. */
struct cell cell_rounded(double value, int decimals);

/* An integer if it is whole, and else with the digits that the format can use. */
struct cell cell_figure(const struct view *view, double value);

/* A label's value: an integer if it is spelled as one. */
struct cell cell_word(struct text word);

/* NULL comes first, and "2" before "10". */
int compare_words(const char *first, const char *second);
