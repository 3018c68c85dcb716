/* Clips lines to the screen, and fits columns into it. */
#include "tools/top/frame.h"

#include <stdarg.h>

#include "tools/render/output.h"

enum {
    GAP = 2,
    ELLIPSIS_WIDTH = 3,
    NAME_WIDTH_MAX = 80,
    SPARE_WITH_PAIN = 2, /* rather than lose such a column, names are cut to half their least */
};

void frame_clear(struct frame *frame)
{
    frame->text.count = frame->lines = frame->column = 0;
}

static size_t width_of(struct text text)
{
    CLEANUP(buffer_free) struct buffer shown = {0};

    return terminal_add_name(&shown, text, SIZE_MAX / 2);
}

void frame_add(struct frame *frame, enum style style, struct text text)
{
    size_t room = frame->width - frame->column;

    if (frame->lines >= frame->height)
        return;
    buffer_add_byte(&frame->text, (char)style);
    if (width_of(text) <= room) {
        frame->column += terminal_add_text(&frame->text, text, room);
        return;
    }
    if (room >= ELLIPSIS_WIDTH)
        terminal_add_text(&frame->text, text, room);
    frame->column = frame->width;
}

void frame_printf(struct frame *frame, enum style style, const char *format, ...)
{
    va_list arguments;
    char *text;
    int bytes;

    va_start(arguments, format);
    bytes = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (bytes < 0)
        return;
    frame_add(frame, style, text_of(text));
    free(text);
}

void frame_pad(struct frame *frame, enum style style, size_t column)
{
    column = column < frame->width ? column : frame->width;
    if (frame->lines >= frame->height || column <= frame->column)
        return;
    buffer_add_byte(&frame->text, (char)style);
    buffer_add_repeated(&frame->text, TEXT(" "), column - frame->column);
    frame->column = column;
}

void frame_end_line(struct frame *frame)
{
    if (frame->lines++ < frame->height)
        buffer_add_byte(&frame->text, '\n');
    frame->column = 0;
}

void frame_add_as_plain(struct buffer *out, const struct frame *frame)
{
    for (size_t i = 0; i < frame->text.count; i++) {
        while (frame->text.at[i] == '\n' && out->count && out->at[out->count - 1] == ' ')
            out->count--;
        if ((unsigned char)frame->text.at[i] >= STYLES)
            buffer_add_byte(out, frame->text.at[i]);
    }
}

void grid_begin_row(struct grid *grid, bool is_heading)
{
    *array_push(&grid->rows) = (struct grid_row){.is_heading = is_heading};
    grid->next_cell = 0;
}

void grid_add(struct grid *grid, enum style style, struct text text)
{
    grid->rows.at[grid->rows.count - 1].cells[grid->next_cell++] =
        (struct grid_cell){buffer_keep(&grid->texts, text), style};
}

static size_t natural_width(const struct grid *grid, size_t column)
{
    size_t width = grid->columns[column].is_right ? grid->columns[column].least : 0;
    bool is_used = column == 0;

    for (size_t i = 0; i < grid->rows.count; i++) {
        size_t own = width_of(buffer_slice(&grid->texts, grid->rows.at[i].cells[column].text));

        is_used |= own && !grid->rows.at[i].is_heading;
        width = own > width ? own : width;
    }
    return !is_used ? 0 : width < NAME_WIDTH_MAX ? width : NAME_WIDTH_MAX;
}

static size_t total_width(const struct grid *grid)
{
    size_t total = 0;

    for (size_t i = 0; i < GRID_COLUMNS; i++)
        total += grid->widths[i] ? grid->widths[i] + (i ? GAP : 0) : 0;
    return total;
}

/* Takes a character from the name that has most to spare. */
static bool narrow_a_name(struct grid *grid, int spare)
{
    size_t divisor = spare == 0 ? 4 : spare <= SPARE_WITH_PAIN ? 2 : 1;
    size_t chosen = 0;
    size_t most = 0;

    for (size_t i = 0; i < GRID_COLUMNS; i++) {
        size_t least = grid->columns[i].least / (i ? divisor : 1); /* the first has the titles */

        if (!grid->columns[i].is_right && least && grid->widths[i] > least + most) {
            most = grid->widths[i] - least;
            chosen = i;
        }
    }
    grid->widths[chosen] -= most > 0;
    return most > 0;
}

/* Names are cut before a column is left out, and then take back what room that gave. */
void grid_fit(struct grid *grid, size_t width)
{
    size_t natural[GRID_COLUMNS];

    for (size_t i = 0; i < GRID_COLUMNS; i++)
        natural[i] = natural_width(grid, i);
    for (int spare = GRID_COLUMNS; spare >= 0; spare--) {
        for (size_t i = 0; i < GRID_COLUMNS; i++)
            grid->widths[i] = grid->columns[i].spare > spare ? 0 : natural[i];
        while (total_width(grid) > width && narrow_a_name(grid, spare))
            continue;
        if (total_width(grid) <= width)
            return;
    }
}

void grid_draw_row(const struct grid *grid, size_t row, struct frame *frame)
{
    CLEANUP(buffer_free) struct buffer shown = {0};
    const struct grid_row *cells = &grid->rows.at[row];
    enum style between = cells->is_heading ? STYLE_HEADING : STYLE_PLAIN;
    size_t start = 0;

    for (size_t i = 0; i < GRID_COLUMNS; i++) {
        struct grid_cell cell = cells->cells[i];
        size_t width;

        if (!grid->widths[i])
            continue;
        shown.count = 0;
        width = terminal_add_name(&shown, buffer_slice(&grid->texts, cell.text), grid->widths[i]);
        frame_pad(frame, between,
                  start + (grid->columns[i].is_right ? grid->widths[i] - width : 0));
        if (width)
            frame_add(frame, cell.style, buffer_text(&shown));
        start += grid->widths[i] + GAP;
    }
    if (cells->is_heading)
        frame_pad(frame, between, frame->width);
    frame_end_line(frame);
}

void grid_free(struct grid *grid)
{
    array_free(&grid->rows);
    buffer_free(&grid->texts);
}
