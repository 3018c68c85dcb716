/* A screenful of styled text, in which users' text is harmless and nothing passes the edge. */
#pragma once

#include "storage/text.h"

/* In a frame's text, each of these bytes sets the style of what follows. */
enum style {
    STYLE_PLAIN = 1,
    STYLE_BOLD,
    STYLE_FAINT,
    STYLE_HEADING,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_ALARM,
    STYLE_TREND,
    STYLES
};

struct frame {
    size_t width;
    size_t height; /* SIZE_MAX for no bound */
    bool has_unicode;

    struct buffer text;
    size_t lines;
    size_t column;
};

void frame_clear(struct frame *frame);
void frame_add(struct frame *frame, enum style style, struct text text);
void frame_printf(struct frame *frame, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void frame_pad(struct frame *frame, enum style style, size_t column);
void frame_end_line(struct frame *frame);

/* Without styles, and without spaces at the ends of lines. */
void frame_add_as_plain(struct buffer *out, const struct frame *frame);

enum {
    GRID_COLUMNS = 11
};

struct grid_column {
    bool is_right;
    size_t least; /* a number's column is no narrower, and a name's is cut no shorter */
    int spare;    /* above 0, it is left out if room is short; the highest goes first */
};

struct grid_cell {
    struct slice text;
    enum style style;
};

struct grid_row {
    struct grid_cell cells[GRID_COLUMNS];
    bool is_heading;
};

/* Rows whose columns line up. One that is empty but for headings is left out. */
struct grid {
    const struct grid_column *columns;
    ARRAY(struct grid_row) rows;
    struct buffer texts;
    size_t next_cell;
    size_t widths[GRID_COLUMNS];
};

void grid_begin_row(struct grid *grid, bool is_heading);
void grid_add(struct grid *grid, enum style style, struct text text);
void grid_fit(struct grid *grid, size_t width);
void grid_draw_row(const struct grid *grid, size_t row, struct frame *frame);
void grid_free(struct grid *grid);
