/* Buffered results, and what is known of where they go. */
#pragma once

#include <stdio.h>

#include "storage/text.h"

enum format {
    FORMAT_TABLE,
    FORMAT_JSON,
    FORMAT_CSV,
};

struct output {
    FILE *file; /* NULL keeps everything pending */
    const char *name;
    enum format format;
    struct buffer pending;
    int error;
    bool is_untouched;
    bool is_terminal;
    bool has_colour;
    bool has_unicode;
    bool was_narrowed; /* a table left columns out to fit */
    size_t width;
    void (*before_write)(void); /* clears a progress line from the same terminal */
};

/* A path of NULL or "-" is standard output. */
int output_open(struct output *output, const char *path, enum format format);

/* Writes out the pending bytes if there are many. Returns the first error so far. */
int output_pass(struct output *output);

/* A command that fails before it has written anything leaves the file as it was. */
int output_close(struct output *output, bool succeeded);

/* Appends users' text with its control and direction characters spelled out, cut with "..." to
 * `max_width` columns, and returns its width. */
size_t terminal_add_text(struct buffer *out, struct text text, size_t max_width);

/* The same, but cut in the middle, since names tend to differ at their ends. */
size_t terminal_add_name(struct buffer *out, struct text text, size_t max_width);

/* 1234567 as 1,234,567, and an unknown count as such. Lasts until the end of the statement. */
struct grouped {
    char text[28];
};
struct grouped grouped(int64_t count);

static inline const char *plural(int64_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}
