/* Tells sources apart by content, and brings them into one trace. */
#include "tools/formats/sources.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "storage/failure.h"
#include "storage/spool.h"
#include "storage/trace_copy.h"
#include "tools/formats/jsonl_import.h"

bool is_database_file(const char *path)
{
    static const char signature[] = "SQLite format 3";
    char start[sizeof(signature)] = "";
    struct stat status;
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return false;
    (void)!read(fd, start, sizeof(start));
    close(fd);
    return memcmp(start, signature, sizeof(signature)) == 0;
}

static void warn_about(const struct sources *sources, const char *path, const char *what,
                       const char *more)
{
    CLEANUP(buffer_free) struct buffer message = {0};

    buffer_printf(&message, "%s: %s%s", path, what, more);
    sources->warn(buffer_string(&message));
}

static int is_event_file(const struct dirent *entry)
{
    return fnmatch("events_*.jsonl", entry->d_name, 0) == 0 ||
           fnmatch("events_*.jsonl.gz", entry->d_name, 0) == 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int add_in_folder(struct sources *sources, const char *folder, const char *name)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    size_t first = sources->files.count;
    int error;

    buffer_printf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
    error = sources_add(sources, buffer_string(&path));
    for (size_t i = first; i < sources->files.count; i++)
        sources->files.at[i].is_in_folder = true;
    return error;
}

static int add_folder(struct sources *sources, const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_event_file, compare_names);
    int error = 0;

    if (count < 0)
        return fail_errno("%s", path);
    for (int i = 0; i < count; i++) {
        if (!error)
            error = add_in_folder(sources, path, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (count == 0 && add_in_folder(sources, path, "trace.db") < 0)
        return fail(ENOENT, "%s: the folder has no events_*.jsonl and no trace.db", path);
    return error;
}

bool sources_include(const struct sources *sources, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    for (size_t i = 0; i < sources->files.count; i++) {
        if (sources->files.at[i].status.st_ino == status.st_ino &&
            sources->files.at[i].status.st_dev == status.st_dev)
            return true;
    }
    return false;
}

int sources_add(struct sources *sources, const char *path)
{
    struct source_file file = {0};
    bool is_input = strcmp(path, "-") == 0;

    if ((is_input ? fstat(STDIN_FILENO, &file.status) : stat(path, &file.status)) < 0)
        return fail_errno("%s", path);
    if (S_ISDIR(file.status.st_mode) && !is_input)
        return add_folder(sources, path);
    if (!is_input && sources_include(sources, path)) {
        warn_about(sources, path, "given twice, and read once", "");
        return 0;
    }
    file.path = text_copy(text_of(path));
    file.is_trace = !is_input && is_database_file(path);
    if (file.is_trace && spool_state_of(path) == SPOOL_ABANDONED)
        warn_about(sources, path,
                   "its collector died or failed, and some events are not in it yet; run: hoptrace "
                   "recover ",
                   path);
    *array_push(&sources->files) = file;
    return 0;
}

static int copy_trace(struct sources *sources, const char *path, struct writer *writer)
{
    struct copy_counts counts;
    struct trace *trace;
    int error = trace_open(&trace, path);

    if (error)
        return error;
    error = trace_copy(trace, writer, sources->progress, &counts);
    sources->entries += counts.copied;
    if (!error && counts.known)
        warn_about(sources, path, counts.copied ? "some of its runs" : "its events",
                   " were read before, and are not added again");
    trace_close(trace);
    return error;
}

static int refuse_as_empty(const char *path, const char *others, bool has_lines)
{
    return fail(ENODATA, "%s%s: no events; %s", strcmp(path, "-") ? path : "standard input", others,
                has_lines ? "expected a trace, or one JSON object a line with event_name and "
                            "timestamp_ns"
                          : "there is nothing to read");
}

/* A worker that had nothing to do leaves an empty file, so in a folder that is no mistake. */
static int import_file(struct importer *importer, const struct source_file *file)
{
    int64_t found = importer->entries + importer->known_lines;
    int64_t skipped = importer->skipped_lines;
    int error = importer_read(importer, file->path);

    if (!error && !file->is_in_folder && importer->entries + importer->known_lines == found)
        return refuse_as_empty(file->path, "", importer->skipped_lines > skipped);
    return error;
}

int sources_write(struct sources *sources, struct writer *writer)
{
    struct importer importer = {
        .writer = writer, .progress = sources->progress, .warn = sources->warn};
    bool has_trace = false;
    int error = 0;

    for (size_t i = 0; i < sources->files.count; i++)
        importer.total_bytes +=
            sources->files.at[i].is_trace ? 0 : (uint64_t)sources->files.at[i].status.st_size;
    for (size_t i = 0; !error && i < sources->files.count; i++) {
        const struct source_file *file = &sources->files.at[i];

        has_trace |= file->is_trace;
        error =
            file->is_trace ? copy_trace(sources, file->path, writer) : import_file(&importer, file);
    }
    if (!error && !has_trace && !importer.entries && !importer.known_lines)
        error = refuse_as_empty(sources->files.at[0].path,
                                sources->files.count > 1 ? " and the other files" : "",
                                importer.skipped_lines);
    sources->entries += importer.entries;
    sources->skipped_lines = importer.skipped_lines;
    importer_free(&importer);
    return error;
}

int sources_open(struct sources *sources, bool for_sql, struct trace **trace)
{
    struct writer *writer;
    int error;

    if (sources->files.count == 1 && sources->files.at[0].is_trace)
        return trace_open(trace, sources->files.at[0].path);
    error = writer_open(&writer, NULL, WRITER_TEMPORARY);
    if (error)
        return error;
    error = sources_write(sources, writer);
    if (!error)
        error = writer_finish(writer, HT_NO_VALUE, for_sql, sources->progress);
    if (error) {
        writer_close(writer);
        return error;
    }
    return trace_adopt(trace, writer_release(writer));
}

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->files.count; i++)
        free(sources->files.at[i].path);
    array_free(&sources->files);
}
