/* Splits a descriptor's bytes into lines. */
#include "tools/formats/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "proto/limits.h"
#include "storage/failure.h"

enum {
    READ_BYTES = 256 << 10,
    SIGNATURE_MAX_BYTES = 16,
};

static const struct {
    const char *signature;
    size_t bytes;
    const char *advice;
} foreign_files[] = {
    {"\x1f\x8b", 2, "this is gzip; use: gunzip -c FILE | hoptrace COMMAND -"},
    {"\xff\xfe", 2, "this is UTF-16; use: iconv -f UTF-16 -t UTF-8 FILE | hoptrace COMMAND -"},
    {"\xfe\xff", 2, "this is UTF-16; use: iconv -f UTF-16 -t UTF-8 FILE | hoptrace COMMAND -"},
    {"SQLite format 3", 16, "a trace cannot be read from a pipe; give its path"},
};

static int read_more(struct lines *lines)
{
    struct buffer *buffer = &lines->buffer;
    ssize_t bytes;

    if (lines->start) {
        buffer->count -= lines->start;
        memmove(buffer->at, buffer->at + lines->start, buffer->count);
        lines->start = 0;
    }
    do
        bytes = read(lines->fd, buffer_room(buffer, READ_BYTES), READ_BYTES);
    while (bytes < 0 && errno == EINTR);
    if (bytes < 0)
        return fail_errno("%s", lines->path);
    buffer->count += (size_t)bytes;
    lines->bytes_read += (uint64_t)bytes;
    lines->at_end = bytes == 0;
    return 0;
}

int lines_open(struct lines *lines, const char *path)
{
    bool is_input = strcmp(path, "-") == 0;
    int error = 0;

    *lines = (struct lines){.path = is_input ? "standard input" : path,
                            .fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC)};
    if (lines->fd < 0)
        return fail_errno("%s", lines->path);
    while (!error && !lines->at_end && lines->buffer.count < SIGNATURE_MAX_BYTES)
        error = read_more(lines);
    for (size_t i = 0; !error && i < COUNT_OF(foreign_files); i++) {
        if (lines->buffer.count >= foreign_files[i].bytes &&
            memcmp(lines->buffer.at, foreign_files[i].signature, foreign_files[i].bytes) == 0)
            error = fail(EINVAL, "%s: %s", lines->path, foreign_files[i].advice);
    }
    /* Old Macintosh files, which Python's readers take too. */
    lines->newline = !memchr(lines->buffer.at, '\n', lines->buffer.count) &&
                             memmem(lines->buffer.at, lines->buffer.count, "}\r{", 3)
                         ? '\r'
                         : '\n';
    if (error)
        lines_close(lines);
    return error;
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
    close(lines->fd);
    buffer_free(&lines->buffer);
}
