/* Imports files of JSON Lines through the writer. */
#pragma once

#include "storage/dictionary.h"
#include "storage/writer.h"
#include "tools/formats/jsonl_parse.h"

/* Set the first four fields, and leave the rest 0. */
struct importer {
    struct writer *writer;
    const struct progress *progress;
    void (*warn)(const char *message);
    uint64_t total_bytes; /* of all the files, if known */

    uint64_t done_bytes;
    int64_t entries;
    int64_t known_lines; /* that the trace had already */
    int64_t skipped_lines;
    struct line_parser parser;
    struct buffer key;
    struct dictionary origins; /* by run and host; their numbers index `recordings` */
    ARRAY(struct recording) recordings;
    struct dictionary processes;
    int64_t span_base;
    bool warned_of_key;
    bool warned_of_unit;
};

/* A bad line is skipped, counted and warned of; it is never a failure. The path "-" is standard
 * input. */
int importer_read(struct importer *importer, const char *path);
void importer_free(struct importer *importer);
