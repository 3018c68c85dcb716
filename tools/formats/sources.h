/* The SOURCE arguments of a command: traces, files of JSON Lines, and folders of them. */
#pragma once

#include <sys/stat.h>

#include "storage/trace.h"
#include "storage/writer.h"

struct source_file {
    char *path;
    bool is_trace;
    bool is_in_folder;
    bool is_beside_events; /* a folder's trace.db, which its event files may be imported into */
    bool is_part;
    struct stat status;
};

struct sources {
    ARRAY(struct source_file) files;
    const struct progress *progress;
    void (*warn)(const char *message);
    bool trusts_clocks;
    bool expects_repeats; /* so a trace that was read before gets no warning */
    int64_t entries;      /* how many were written */
    int64_t skipped_lines;
};

/* Adds the file, or the folder's files. */
int sources_add(struct sources *sources, const char *path);
bool sources_include(const struct sources *sources, const char *path);

/* Whether the file begins as an SQLite database does. */
bool is_database_file(const char *path);

/* Adds what is new, and then aligns the clocks of all that the trace has. */
int sources_write(struct sources *sources, struct writer *writer);

/* The same into the trace at that path, which may be new: all or nothing. */
int sources_store(struct sources *sources, const char *path);

/* A single trace is opened where it lies, if its stamps are as wanted; anything else goes into a
 * temporary one, which has the views `requests`, `intervals` and `hops` filled in only if it is
 * `for_sql`. */
int sources_open(struct sources *sources, bool for_sql, struct trace **trace);
void sources_free(struct sources *sources);
