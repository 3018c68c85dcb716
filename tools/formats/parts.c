/* Names parts, and moves them into their folder's trace so that a kill loses and repeats none. */
#include "tools/formats/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/clock.h"
#include "storage/spool.h"
#include "storage/trace_copy.h"

#define PART_PREFIX "trace.part-"

enum {
    FOLDED_MAX = 1024 /* ends the loop if a part cannot be removed */
};

void parts_new_path(const char *folder, struct buffer *path)
{
    uint32_t salt = (uint32_t)getpid();

    (void)!getrandom(&salt, sizeof(salt), GRND_NONBLOCK);
    /* The time comes first, so that parts are listed oldest first. */
    buffer_printf(path, "%s/" PART_PREFIX "%" PRId64 "-%08" PRIx32 ".db", folder,
                  ht_clock_ns(CLOCK_REALTIME) / HT_MS, salt);
}

static int is_part(const struct dirent *entry)
{
    return fnmatch(PART_PREFIX "[0-9]*-????????.db", entry->d_name, 0) == 0;
}

void parts_list(struct parts *parts, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_part, alphasort);

    for (int i = 0; i < count; i++) {
        struct buffer path = {0};

        buffer_printf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
                      entries[i]->d_name);
        buffer_string(&path);
        *array_push(&parts->paths) = path.at;
        free(entries[i]);
    }
    free(entries);
}

void parts_free(struct parts *parts)
{
    for (size_t i = 0; i < parts->paths.count; i++)
        free(parts->paths.at[i]);
    array_free(&parts->paths);
}

/* After a kill between the commit and the removal, the copy finds that it has nothing to add. */
static int move_part(const char *path, const char *trace_path)
{
    struct writer *writer = NULL;
    struct trace *part = NULL;
    int error = trace_open(&part, path);

    if (!error)
        error = database_check(trace_path);
    if (!error)
        error = writer_open(&writer, trace_path, WRITER_BATCH);
    if (!error)
        error = trace_copy(part, writer, NULL, &(struct copy_counts){0});
    if (!error)
        error = writer_finish(writer, HT_NO_VALUE, true, NULL);
    writer_close(writer);
    trace_close(part);
    if (!error)
        database_remove(path);
    return error;
}

/* -EBUSY if the trace has a writer, or waits to be recovered. */
static int fold_part(const char *path, const char *trace_path)
{
    struct spool spool;
    int64_t first;
    int64_t last;
    int error = spool_open(&spool, trace_path);

    if (error)
        return error;
    spool_segments(&spool, &first, &last);
    if (last)
        error = -EBUSY;
    else if (access(path, F_OK) == 0)
        error = move_part(path, trace_path);
    spool_close(&spool);
    return error;
}

static const char *first_finished(const struct parts *parts)
{
    for (size_t i = 0; i < parts->paths.count; i++) {
        if (spool_state_of(parts->paths.at[i]) == SPOOL_ABSENT)
            return parts->paths.at[i];
    }
    return NULL;
}

int parts_fold(const char *folder)
{
    CLEANUP(buffer_free) struct buffer trace_path = {0};
    int error = 0;

    buffer_printf(&trace_path, "%s/" FOLDER_TRACE_NAME, folder);
    /* The list is made anew after each, for a collector that found the trace locked meanwhile. */
    for (int moved = 0; !error && moved < FOLDED_MAX; moved++) {
        CLEANUP(parts_free) struct parts parts = {0};
        const char *path;

        parts_list(&parts, folder);
        path = first_finished(&parts);
        if (!path)
            break;
        error = fold_part(path, buffer_string(&trace_path));
    }
    return error == -EBUSY ? 0 : error;
}
