/* Chooses among a view's tables. */
#include "tools/views/tables.h"

#include <errno.h>

#include "storage/failure.h"

bool tables_show_all(const struct view *view)
{
    return !view->options->show && view->output->format == FORMAT_TABLE;
}

bool tables_show(const struct view *view, const char *key)
{
    return view->options->show && strcmp(view->options->show, key) == 0;
}

int tables_check(const struct view *view, const struct table *tables, size_t count)
{
    CLEANUP(buffer_free) struct buffer choices = {0};

    for (size_t i = 0; i < count; i++) {
        if (!view->options->show || tables_show(view, tables[i].key))
            return 0;
        buffer_printf(&choices, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", tables[i].key);
    }
    return fail(EDOM, "--show takes %s, not '%s'", buffer_string(&choices), view->options->show);
}

static int render_for_page(struct view *view, const struct table *tables, size_t count,
                           void *gathered)
{
    struct sheet_style style = {.limit = view->options->limit, .is_nested = true};
    int error = 0;

    for (size_t i = 0; !error && i < count && tables[i].title; i++) {
        document_key(view->output, tables[i].title, i == 0);
        error = tables[i].render(gathered, &style);
    }
    document_end(view->output);
    return error;
}

int tables_render(struct view *view, const struct table *tables, size_t count, void *gathered)
{
    bool shows_all = tables_show_all(view);
    int error = 0;

    if (view->options->verdict)
        return render_for_page(view, tables, count, gathered);
    for (size_t i = 0; !error && i < count; i++) {
        struct sheet_style style = {.title = shows_all ? tables[i].title : NULL,
                                    .only = shows_all ? tables[i].columns : NULL,
                                    .limit = view->options->limit};

        if (shows_all ? tables[i].title != NULL
                      : tables_show(view, tables[i].key) || (!view->options->show && i == 0))
            error = tables[i].render(gathered, &style);
    }
    return error;
}

struct cell cell_rounded(double value, int decimals)
{
    double scale = pow(10, decimals);

    if (!isfinite(value * scale))
        return cell_text(NO_TEXT);
    return cell_real(round(value * scale) / scale);
}

struct cell cell_figure(const struct view *view, double value)
{
    if (fabs(value) < 0x1p53 && value == floor(value))
        return cell_integer((int64_t)value);
    if (view->output->format == FORMAT_TABLE)
        return cell_rounded(value, fabs(value) < 0.1 ? 5 : 3);
    return isfinite(value) ? cell_real(value) : cell_text(NO_TEXT);
}

struct cell cell_word(struct text word)
{
    int64_t integer;

    /* "007" is a name. */
    if (word.bytes && (word.bytes == 1 || word.at[0] > '0') && text_to_integer(word, &integer))
        return cell_integer(integer);
    return cell_text(word);
}

int compare_words(const char *first, const char *second)
{
    return strverscmp(first ? first : "", second ? second : "");
}
