/* A file's text as UTF-8, whether it is stored that way, as UTF-16, or inside gzip. */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "storage/text.h"

struct input {
    const char *path;
    gzFile file;
    bool is_utf16;
    bool is_big_endian;
    iconv_t converter;
    struct buffer raw; /* read, and not yet handed on */
    bool at_end;
    bool is_cut; /* the gzip data ends before it should */
};

/* Reads through a copy of the descriptor. Refuses a file that is plainly something else, saying
 * what it is. */
int input_open(struct input *input, int fd, const char *path);

/* Appends some more of the text, which may be none; `at_end` is set with the last. */
int input_read(struct input *input, struct buffer *text);

/* How far the file itself has been read, or 0 for a pipe. */
uint64_t input_offset(const struct input *input);
void input_close(struct input *input);
