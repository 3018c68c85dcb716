/* Reads a file of text, a line at a time, in bounded memory. */
#pragma once

#include "tools/formats/input.h"

struct lines {
    const char *path;
    struct input input;
    struct buffer buffer;
    size_t start;   /* of the first unread line in the buffer */
    size_t scanned; /* bytes after it that are known to hold no newline */
    bool at_end;
    bool is_unended; /* no newline followed the last line that was given out */
    char newline;
    int64_t number;
};

enum line_result {
    LINES_END,
    LINES_LINE,
    LINES_TOO_LONG, /* and passed over */
};

/* The descriptor stays the caller's; the path is for messages. */
int lines_open(struct lines *lines, int fd, const char *path);

/* The line comes without its newline, and lasts until the next call. */
int lines_next(struct lines *lines, struct text *line);
void lines_close(struct lines *lines);
