/* Splits a descriptor's bytes into lines. */
#include "tools/formats/lines.h"

#include "proto/limits.h"

static int read_more(struct lines *lines)
{
    struct buffer *buffer = &lines->buffer;
    int error;

    if (lines->start) {
        buffer->count -= lines->start;
        memmove(buffer->at, buffer->at + lines->start, buffer->count);
        lines->start = 0;
    }
    buffer_room(buffer, 1);
    error = input_read(&lines->input, buffer);
    lines->at_end = lines->input.at_end;
    return error;
}

int lines_open(struct lines *lines, int fd, const char *path)
{
    int error;

    *lines = (struct lines){.path = path};
    if ((error = input_open(&lines->input, fd, path)))
        return error;
    if ((error = read_more(lines))) {
        lines_close(lines);
        return error;
    }
    /* Old Macintosh files, which Python's readers take too. */
    lines->newline = !memchr(lines->buffer.at, '\n', lines->buffer.count) &&
                             memmem(lines->buffer.at, lines->buffer.count, "}\r{", 3)
                         ? '\r'
                         : '\n';
    return 0;
}

int lines_next(struct lines *lines, struct text *line)
{
    bool is_too_long = false;

    for (;;) {
        const char *start = lines->buffer.at + lines->start;
        size_t bytes = lines->buffer.count - lines->start;
        const char *end = memchr(start + lines->scanned, lines->newline, bytes - lines->scanned);
        int error;

        if (end || lines->at_end) {
            if (!bytes && !is_too_long)
                return LINES_END;
            *line = (struct text){start, end ? (size_t)(end - start) : bytes};
            lines->start += line->bytes + (end != NULL);
            lines->scanned = 0;
            lines->is_unended = !end;
            lines->number++;
            return is_too_long || line->bytes > HT_LINE_MAX_BYTES ? LINES_TOO_LONG : LINES_LINE;
        }
        lines->scanned = bytes;
        if (bytes > HT_LINE_MAX_BYTES) {
            is_too_long = true;
            lines->start = lines->buffer.count;
            lines->scanned = 0;
        }
        error = read_more(lines);
        if (error)
            return error;
    }
}

void lines_close(struct lines *lines)
{
    input_close(&lines->input);
    buffer_free(&lines->buffer);
}
