/* Spells cells as JSON, CSV and table text. */
#include "tools/render/cell.h"

#include <time.h>

#include "proto/clock.h"
#include "storage/json.h"
#include "tools/render/output.h"

/* To the nanosecond, without the zeros at the end. */
static void add_milliseconds(struct buffer *out, double ns)
{
    int64_t whole;
    int64_t fraction;

    if (fabs(ns) >= 0x1p62) {
        json_add_double(out, ns / 1e6);
        return;
    }
    whole = llround(fabs(ns));
    if (ns < 0 && whole)
        buffer_add_byte(out, '-');
    buffer_add_integer(out, whole / HT_MS);
    buffer_add_byte(out, '.');
    fraction = whole % HT_MS;
    do {
        buffer_add_byte(out, (char)('0' + fraction / (HT_MS / 10)));
        fraction = fraction % (HT_MS / 10) * 10;
    } while (fraction);
}

void cell_add_json(struct buffer *out, struct cell cell)
{
    switch (cell.type) {
    case CELL_NULL:
        buffer_add(out, TEXT("null"));
        break;
    case CELL_TEXT:
        json_add_string(out, cell.text);
        break;
    case CELL_JSON:
        buffer_add(out, cell.text);
        break;
    case CELL_BOOLEAN:
        buffer_add(out, cell.integer ? TEXT("true") : TEXT("false"));
        break;
    case CELL_INTEGER:
    case CELL_TIME:
        buffer_add_integer(out, cell.integer);
        break;
    case CELL_REAL:
        json_add_double(out, cell.real);
        break;
    case CELL_DURATION:
        add_milliseconds(out, cell.real);
        break;
    }
}

static void add_csv_text(struct buffer *out, struct text text)
{
    /* A spreadsheet would run these as formulas. */
    bool is_formula = text.bytes > 0 && text.at[0] && strchr("=+-@\t\r", text.at[0]);
    bool needs_quotes = text.bytes == 0;

    for (size_t i = 0; i < text.bytes; i++)
        needs_quotes |= text.at[i] && strchr("\",;\t\r\n", text.at[i]);
    buffer_add(out, needs_quotes ? TEXT("\"") : TEXT(""));
    buffer_add(out, is_formula ? TEXT("'") : TEXT(""));
    for (size_t i = 0; i < text.bytes; i++)
        buffer_add_repeated(out, (struct text){text.at + i, 1}, text.at[i] == '"' ? 2 : 1);
    buffer_add(out, needs_quotes ? TEXT("\"") : TEXT(""));
}

void cell_add_csv(struct buffer *out, struct cell cell, bool for_terminal)
{
    CLEANUP(buffer_free) struct buffer safe = {0};

    if (cell.type == CELL_TEXT || cell.type == CELL_JSON) {
        if (for_terminal)
            terminal_add_text(&safe, cell.text, SIZE_MAX - 3);
        add_csv_text(out, for_terminal ? buffer_text(&safe) : cell.text);
    } else if (cell.type == CELL_REAL && isinf(cell.real)) {
        buffer_add(out, cell.real > 0 ? TEXT("inf") : TEXT("-inf"));
    } else if (cell.type != CELL_NULL) {
        cell_add_json(out, cell);
    }
}

static void add_date(struct buffer *out, int64_t ns)
{
    int64_t rest_ns = (ns % HT_SECOND + HT_SECOND) % HT_SECOND;
    time_t seconds = (ns - rest_ns) / HT_SECOND;
    struct tm local = {0};

    localtime_r(&seconds, &local);
    out->count += strftime(buffer_room(out, 32), 32, "%F %T", &local);
    buffer_printf(out, ".%03d", (int)(rest_ns / HT_MS));
}

size_t cell_add_for_table(struct buffer *out, struct cell cell, size_t max_width)
{
    size_t start = out->count;

    if (cell.type == CELL_TEXT || cell.type == CELL_JSON)
        return terminal_add_name(out, cell.text, max_width);
    if (cell.type == CELL_NULL)
        buffer_add_byte(out, '-');
    else if (cell.type == CELL_BOOLEAN)
        buffer_add(out, cell.integer ? TEXT("yes") : TEXT("no"));
    else if (cell.type == CELL_DURATION)
        buffer_printf(out, "%.3f", cell.real / 1e6);
    else if (cell.type == CELL_TIME)
        add_date(out, cell.integer);
    else
        cell_add_csv(out, cell, false);
    return out->count - start;
}
