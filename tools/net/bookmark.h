/* How far a trace has been shipped to one destination: named integers in a small locked file. */
#pragma once

#include "storage/dictionary.h"

struct bookmark;

struct bookmark_place {
    const char *path; /* NULL for TRACE-KIND-HASH.state beside the trace */
    const char *trace_path;
    const char *kind;        /* "otlp" or "clickhouse" */
    const char *destination; /* without secrets: client_name(), and whatever else tells it apart */
};

/* Starts empty if there is no file. Fails with -EBUSY while another shipper has it, and refuses,
 * untouched, a file that is no bookmark or that belongs to another destination. */
int bookmark_open(struct bookmark **result, const struct bookmark_place *place);
void bookmark_close(struct bookmark *bookmark);
const char *bookmark_path(const struct bookmark *bookmark);

/* A name is a word without white space. One that was never set is 0. */
int64_t bookmark_get(const struct bookmark *bookmark, const char *name);
void bookmark_set(struct bookmark *bookmark, const char *name, int64_t value);
void bookmark_clear(struct bookmark *bookmark);

/* Replaces the file in one step, and waits for the disk. It does nothing if nothing has changed. */
int bookmark_save(struct bookmark *bookmark);
