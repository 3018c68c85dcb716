/* Reads a file of text, a line at a time, in bounded memory. */
#pragma once

#include "storage/text.h"

struct lines {
    const char *path;
    int fd;
    struct buffer buffer;
    size_t start;   /* of the first unread line in the buffer */
    size_t scanned; /* bytes after it that are known to hold no newline */
    bool at_end;
    char newline;
    int64_t number;
    uint64_t bytes_read;
};

enum line_result {
    LINES_END,
    LINES_LINE,
    LINES_TOO_LONG, /* and passed over */
};

/* The path "-" is standard input. Refuses what is plainly not UTF-8 text, saying what it is. */
int lines_open(struct lines *lines, const char *path);

/* The line comes without its newline, and lasts until the next call. */
int lines_next(struct lines *lines, struct text *line);
void lines_close(struct lines *lines);
