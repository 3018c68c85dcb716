/* A part holds a run that was recorded while its folder's trace.db had another writer. */
#pragma once

#include "storage/array.h"
#include "storage/text.h"

#define FOLDER_TRACE_NAME "trace.db"

struct parts {
    ARRAY(char *) paths;
};

/* Appends the path of a part that no collector, on any host, has used. */
void parts_new_path(const char *folder, struct buffer *path);

/* A folder that cannot be listed has none. */
void parts_list(struct parts *parts, const char *folder);
void parts_free(struct parts *parts);

/* Moves the finished parts into trace.db, unless it has a writer. A collector calls it after
 * letting go of its own file, so the last one to finish moves them all. */
int parts_fold(const char *folder);
