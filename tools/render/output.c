/* Opens and writes the output, and makes text safe for a terminal. */
#include "tools/render/output.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "proto/record.h"
#include "storage/failure.h"

enum {
    PASS_BYTES = 64 << 10,
    DEFAULT_WIDTH = 140,
};

int output_open(struct output *output, const char *path, enum format format)
{
    bool is_standard = !path || strcmp(path, "-") == 0;
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    struct winsize size = {0};

    *output = (struct output){.file = is_standard ? stdout : fopen(path, "ae"),
                              .name = is_standard ? "standard output" : path,
                              .format = format,
                              .is_untouched = !is_standard};
    if (!output->file)
        return fail_errno("%s", path);
    output->is_terminal = isatty(fileno(output->file));
    output->has_colour = output->is_terminal && !(no_colour && *no_colour) && terminal &&
                         strcmp(terminal, "dumb") != 0;
    ioctl(fileno(output->file), TIOCGWINSZ, &size);
    output->width = size.ws_col ? size.ws_col : DEFAULT_WIDTH;
    setlocale(LC_CTYPE, "");
    output->has_unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    /* Names are UTF-8 whatever the locale, and wcwidth must know it. */
    if (!output->has_unicode)
        setlocale(LC_CTYPE, "C.UTF-8");
    return 0;
}

static bool steers_terminal(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

/* JSON escapes only the controls of ASCII; a terminal obeys others too. Tables and CSV have spelled
 * them out by now. */
static void escape_for_terminal(struct buffer *pending)
{
    CLEANUP(buffer_free) struct buffer plain = *pending;

    *pending = (struct buffer){0};
    for (size_t at = 0, bytes; at < plain.count; at += bytes) {
        uint32_t c = 0;

        bytes = text_character((struct text){plain.at + at, plain.count - at}, &c);
        if (bytes && c >= 0x7f && steers_terminal(c))
            buffer_printf(pending, "\\u%04x", c);
        else
            buffer_add(pending, (struct text){plain.at + at, bytes += !bytes});
    }
}

static void write_pending(struct output *output)
{
    /* It fails, harmlessly, on a pipe or a device. */
    if (output->is_untouched)
        (void)!ftruncate(fileno(output->file), 0);
    output->is_untouched = false;
    if (output->pending.count && output->is_terminal && output->before_write)
        output->before_write();
    if (output->is_terminal)
        escape_for_terminal(&output->pending);
    if (output->pending.count && !output->error &&
        (fwrite(output->pending.at, output->pending.count, 1, output->file) != 1 ||
         fflush(output->file) != 0))
        output->error = fail_errno("%s", output->name);
    output->pending.count = 0;
}

int output_pass(struct output *output)
{
    if (output->file && output->pending.count >= PASS_BYTES)
        write_pending(output);
    return output->error;
}

int output_close(struct output *output, bool succeeded)
{
    if (succeeded || !output->is_untouched)
        write_pending(output);
    if (output->file != stdout && fclose(output->file) != 0 && !output->error)
        output->error = fail_errno("%s", output->name);
    buffer_free(&output->pending);
    return output->error;
}

/* Appends the first character, and gives its width and its length in `text`. */
static size_t add_character(struct buffer *out, struct text text, size_t *bytes)
{
    uint32_t c = (unsigned char)text.at[0];
    size_t start = out->count;
    int width;

    *bytes = text_character(text, &c);
    if (!*bytes || steers_terminal(c)) {
        *bytes += !*bytes;
        if (c == '\n' || c == '\t')
            buffer_add(out, c == '\n' ? TEXT("\\n") : TEXT("\\t"));
        else
            buffer_printf(out, c > 0xff ? "\\u%04x" : "\\x%02x", c);
        return out->count - start;
    }
    buffer_add(out, (struct text){text.at, *bytes});
    width = c < 0x7f ? 1 : wcwidth((wchar_t)c);
    return width < 0 ? 1 : (size_t)width;
}

size_t terminal_add_text(struct buffer *out, struct text text, size_t max_width)
{
    size_t cut_count = out->count;
    size_t cut_width = 0;
    size_t width = 0;

    for (size_t i = 0, bytes; i < text.bytes; i += bytes) {
        width += add_character(out, (struct text){text.at + i, text.bytes - i}, &bytes);
        if (width > max_width) {
            out->count = cut_count;
            buffer_add(out, TEXT("..."));
            return cut_width + 3;
        }
        if (width + 3 <= max_width) {
            cut_count = out->count;
            cut_width = width;
        }
    }
    return width;
}

size_t terminal_add_name(struct buffer *out, struct text text, size_t max_width)
{
    size_t start = out->count;
    size_t width = terminal_add_text(out, text, SIZE_MAX - 3);
    size_t tail = 0;

    if (width <= max_width)
        return width;
    while (2 * tail + 3 < max_width && tail < text.bytes && text.at[text.bytes - tail - 1] >= ' ' &&
           text.at[text.bytes - tail - 1] <= '~')
        tail++;
    out->count = start;
    width = terminal_add_text(out, text, max_width - tail);
    buffer_add(out, (struct text){text.at + text.bytes - tail, tail});
    return width + tail;
}

struct grouped grouped(int64_t count)
{
    struct grouped result = {"an unknown number of"};
    char digits[21];
    int length = snprintf(digits, sizeof(digits), "%lld", (long long)count);
    char *at = result.text;

    if (count == HT_NO_VALUE)
        return result;
    for (int i = 0; i <= length; i++) {
        if (i > (count < 0) && i < length && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return result;
}
