/* Streams rows, so a sheet of any length takes little memory. */
#include "tools/render/sheet.h"

#include "storage/json.h"

enum {
    HELD_ROWS = 1000,
    TERMINAL_CELL_MAX_WIDTH = 100,
};

static void add_column(struct sheet *sheet, const char *name, size_t source)
{
    *array_push(&sheet->columns) = (struct sheet_column){.name = name, .source = source};
}

static void add_csv_row(struct sheet *sheet, const struct cell *cells);

void sheet_begin(struct sheet *sheet, struct output *output, const struct sheet_style *style,
                 const char *const *names, size_t count)
{
    *sheet = (struct sheet){.output = output, .style = style ? *style : (struct sheet_style){0}};
    for (size_t i = 0; !sheet->style.only && i < count; i++)
        add_column(sheet, names[i], i);
    for (const char *const *name = sheet->style.only; name && *name; name++) {
        size_t source = 0;

        while (source < count && strcmp(names[source], *name) != 0)
            source++;
        /* Sections of one CSV file share their columns; a table shows only what it has. */
        if (source < count || output->format == FORMAT_CSV)
            add_column(sheet, *name, source < count ? source : SIZE_MAX);
    }
    if (output->format == FORMAT_JSON)
        buffer_add_byte(&output->pending, '[');
    if (output->format == FORMAT_CSV && !sheet->style.without_header)
        add_csv_row(sheet, NULL);
}

static struct cell cell_in(const struct sheet *sheet, const struct sheet_column *column,
                           const struct cell *cells)
{
    if (!cells)
        return cell_text(text_of(column->name));
    if (column->source != SIZE_MAX)
        return cells[column->source];
    return cell_text(text_of(strcmp(column->name, "view") == 0 ? sheet->style.section : NULL));
}

/* Without cells, the header. */
static void add_csv_row(struct sheet *sheet, const struct cell *cells)
{
    struct buffer *out = &sheet->output->pending;

    for (size_t i = 0; i < sheet->columns.count; i++) {
        buffer_add(out, i ? TEXT(",") : TEXT(""));
        cell_add_csv(out, cell_in(sheet, &sheet->columns.at[i], cells), sheet->output->is_terminal);
    }
    buffer_add_byte(out, '\n');
}

static void add_json_row(struct sheet *sheet, const struct cell *cells)
{
    struct buffer *out = &sheet->output->pending;

    buffer_add(out, sheet->rows ? TEXT(",\n  ") : TEXT("\n  "));
    buffer_add(out, sheet->style.is_nested ? TEXT("  {") : TEXT("{"));
    for (size_t i = 0; i < sheet->columns.count; i++) {
        buffer_add(out, i ? TEXT(", ") : TEXT(""));
        json_add_string(out, text_of(sheet->columns.at[i].name));
        buffer_add(out, TEXT(": "));
        cell_add_json(out, cell_in(sheet, &sheet->columns.at[i], cells));
    }
    buffer_add_byte(out, '}');
}

static void hold(struct sheet *sheet, struct sheet_column *column, struct cell cell)
{
    size_t start = sheet->held_texts.count;
    size_t width =
        cell_add_for_table(&sheet->held_texts, cell,
                           sheet->output->is_terminal ? TERMINAL_CELL_MAX_WIDTH : SIZE_MAX - 3);

    *array_push(&sheet->held) =
        (struct held_cell){{(uint32_t)start, (uint32_t)(sheet->held_texts.count - start)}, width};
    if (width > column->width)
        column->width = width < TERMINAL_CELL_MAX_WIDTH ? width : TERMINAL_CELL_MAX_WIDTH;
}

static size_t table_width(const struct sheet *sheet)
{
    size_t width = 0;

    for (size_t i = 0; i < sheet->columns.count; i++)
        width += sheet->columns.at[i].is_hidden ? 0 : sheet->columns.at[i].width + 2;
    return width - 2;
}

static bool is_too_wide(const struct sheet *sheet)
{
    return table_width(sheet) > sheet->output->width;
}

static void narrow_text(struct sheet *sheet, size_t least_width)
{
    while (is_too_wide(sheet)) {
        struct sheet_column *widest = NULL;

        for (size_t i = 0; i < sheet->columns.count; i++) {
            struct sheet_column *column = &sheet->columns.at[i];

            if (column->is_text && !column->is_hidden &&
                column->width > (widest ? widest->width : least_width))
                widest = column;
        }
        if (!widest)
            return;
        widest->width--;
    }
}

/* Gives up what says least first: columns of zeros, long names' middles, then lesser columns. */
static void fit_terminal(struct sheet *sheet)
{
    static const char *const lesser[] = {"avg_ms",     "std_ms", "min_ms", "run_id",
                                         "occurrence", "host",   "p99_ms", "start_ns",
                                         "total_ms",   "max_ms", "items"};

    for (size_t i = 0; i < sheet->columns.count && is_too_wide(sheet); i++)
        sheet->columns.at[i].is_hidden =
            !sheet->columns.at[i].has_value && sheet->rows < HELD_ROWS - 1;
    narrow_text(sheet, 48);
    for (size_t name = 0; name < COUNT_OF(lesser); name++) {
        for (size_t i = 0; i < sheet->columns.count && is_too_wide(sheet); i++)
            sheet->columns.at[i].is_hidden |= strcmp(sheet->columns.at[i].name, lesser[name]) == 0;
    }
    narrow_text(sheet, 12);
    for (size_t i = 0; i < sheet->columns.count; i++)
        sheet->output->was_narrowed |=
            sheet->columns.at[i].is_hidden && sheet->columns.at[i].has_value;
}

static void add_table_row(struct sheet *sheet, const struct held_cell *cells)
{
    struct buffer *out = &sheet->output->pending;
    size_t pending_spaces = 0;

    for (size_t i = 0; i < sheet->columns.count; i++) {
        const struct sheet_column *column = &sheet->columns.at[i];
        struct text text = buffer_slice(&sheet->held_texts, cells[i].text);
        size_t gap = column->width > cells[i].width ? column->width - cells[i].width : 0;
        bool to_left = column->is_text || column->is_time;

        if (column->is_hidden || (i + 1 == sheet->columns.count && !text.bytes))
            continue;
        buffer_add_repeated(out, TEXT(" "), pending_spaces + (to_left ? 0 : gap));
        if (column->is_text && sheet->must_fit && cells[i].width > column->width)
            gap = column->width - terminal_add_name(out, text, column->width);
        else
            buffer_add(out, text);
        pending_spaces = 2 + (to_left ? gap : 0);
    }
}

static void add_table_header(struct sheet *sheet)
{
    struct output *output = sheet->output;
    size_t first = sheet->held.count;

    for (size_t i = 0; i < sheet->columns.count; i++) {
        struct text name = text_of(sheet->columns.at[i].name);

        name.bytes -= sheet->columns.at[i].is_time ? strlen("_ns") : 0;
        hold(sheet, &sheet->columns.at[i], cell_text(name));
    }
    sheet->must_fit = output->is_terminal && !sheet->style.is_verbatim && sheet->rows;
    if (sheet->must_fit)
        fit_terminal(sheet);
    if (sheet->style.title)
        buffer_printf(&output->pending, output->has_colour ? "\n\033[1m%s\033[0m\n" : "\n%s\n",
                      sheet->style.title);
    buffer_add(&output->pending, output->has_colour ? TEXT("\033[2m") : TEXT(""));
    add_table_row(sheet, sheet->held.at + first);
    buffer_add(&output->pending, output->has_colour ? TEXT("\033[0m\n") : TEXT("\n"));
    sheet->held.count = first;
    sheet->has_header = true;
}

static void release_rows(struct sheet *sheet)
{
    if (!sheet->has_header)
        add_table_header(sheet);
    for (size_t i = 0; i < sheet->held.count; i += sheet->columns.count) {
        add_table_row(sheet, sheet->held.at + i);
        buffer_add_byte(&sheet->output->pending, '\n');
    }
    sheet->held.count = sheet->held_texts.count = 0;
}

static void hold_row(struct sheet *sheet, const struct cell *cells)
{
    for (size_t i = 0; i < sheet->columns.count; i++) {
        struct sheet_column *column = &sheet->columns.at[i];
        struct cell cell = cell_in(sheet, column, cells);

        column->is_text |= cell.type == CELL_TEXT || cell.type == CELL_JSON;
        column->has_value |= cell.type != CELL_NULL && (cell.type != CELL_INTEGER || cell.integer);
        column->is_time |= cell.type == CELL_TIME;
        hold(sheet, column, cell);
    }
    if ((sheet->rows + 1) % HELD_ROWS == 0 || sheet->held_texts.count > 16 << 20)
        release_rows(sheet);
}

int sheet_add(struct sheet *sheet, const struct cell *cells)
{
    static void (*const add_row[])(struct sheet *, const struct cell *) = {
        [FORMAT_TABLE] = hold_row, [FORMAT_JSON] = add_json_row, [FORMAT_CSV] = add_csv_row};

    if (!sheet->style.limit || sheet->rows < sheet->style.limit)
        add_row[sheet->output->format](sheet, cells);
    sheet->rows++;
    return output_pass(sheet->output);
}

int sheet_end(struct sheet *sheet)
{
    const struct sheet_style *style = &sheet->style;
    struct output *output = sheet->output;

    if (output->format == FORMAT_JSON) {
        buffer_add(&output->pending, !sheet->rows       ? TEXT("")
                                     : style->is_nested ? TEXT("\n  ")
                                                        : TEXT("\n"));
        buffer_add(&output->pending, style->is_nested ? TEXT("]") : TEXT("]\n"));
    } else if (output->format == FORMAT_TABLE && (sheet->rows || !style->title)) {
        release_rows(sheet);
        if (!sheet->rows)
            buffer_add(&output->pending, TEXT("(no rows)\n"));
        if (style->where_is_more && style->limit && sheet->rows > style->limit)
            buffer_printf(&output->pending, "... and %s more: %s\n",
                          grouped((int64_t)(sheet->rows - style->limit)).text,
                          style->where_is_more);
    }
    array_free(&sheet->columns);
    array_free(&sheet->held);
    buffer_free(&sheet->held_texts);
    return output_pass(output);
}

void document_key(struct output *output, const char *key, bool is_first)
{
    buffer_add(&output->pending, is_first ? TEXT("{\n  ") : TEXT(",\n  "));
    json_add_string(&output->pending, text_of(key));
    buffer_add(&output->pending, TEXT(": "));
}

void document_field(struct output *output, const char *key, struct cell value)
{
    document_key(output, key, false);
    cell_add_json(&output->pending, value);
}

void document_end(struct output *output)
{
    buffer_add(&output->pending, TEXT("\n}\n"));
}
