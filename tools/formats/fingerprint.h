/* Recognises a file that a trace has had before: by its lines, not by its name or encoding. */
#pragma once

#include "storage/writer.h"
#include "tools/formats/lines.h"

/* Adds a line, unless it is blank. One that is too long to read is given as absent. */
void fingerprint_add(struct fingerprint *fingerprint, struct text line);

struct recognition {
    int64_t known_lines; /* at the file's start, counted as a fingerprint counts them */
    bool starts_alike;   /* a known file has the same first line */
};

/* Reads from the descriptor's position, and returns there. */
int fingerprint_recognise(struct writer *writer, int fd, const char *path,
                          struct recognition *recognition);
