/* Tells sources apart by content, and brings them into one trace. */
#include "tools/formats/sources.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "proto/members.h"
#include "storage/failure.h"
#include "storage/spool.h"
#include "storage/trace_copy.h"
#include "tools/align/align.h"
#include "tools/align/findings.h"
#include "tools/formats/jsonl_import.h"
#include "tools/formats/parts.h"

/* For a collector whose members have all stopped to finish its trace. */
#define ENDING_PATIENCE_NS (30 * HT_SECOND)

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

static const struct source_file *find_file(const struct sources *sources, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    for (size_t i = 0; i < sources->files.count; i++) {
        if (sources->files.at[i].status.st_ino == status.st_ino &&
            sources->files.at[i].status.st_dev == status.st_dev)
            return &sources->files.at[i];
    }
    return NULL;
}

bool sources_include(const struct sources *sources, const char *path)
{
    const struct source_file *file = find_file(sources, path);

    return file && !file->is_beside_events;
}

/* `file` brings what is known of it already. */
static int add_file(struct sources *sources, const char *path, struct source_file file)
{
    bool is_input = strcmp(path, "-") == 0;

    if ((is_input ? fstat(STDIN_FILENO, &file.status) : stat(path, &file.status)) < 0)
        return fail_errno("%s", path);
    if (!is_input && find_file(sources, path)) {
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

static const char *path_in(const char *folder, const char *name, struct buffer *path)
{
    path->count = 0;
    buffer_printf(path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
    return buffer_string(path);
}

/* A member's stop does not wait for the trace to be finished, so the trace's reader does. */
static void await_runs(const struct sources *sources, const char *folder, const char *path)
{
    if (!ht_members_await_endings(folder, NULL, ENDING_PATIENCE_NS) ||
        ht_members_state_in(folder, NULL) & HT_MEMBERS_SERVED)
        warn_about(sources, path, "still being recorded, so the newest events may be missing", "");
}

/* Parts come first, so that one which is gone by the time it is read is found in the trace. Event
 * files come last, so that they add only the lines that the trace has not had. */
static int add_folder(struct sources *sources, const char *folder)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    CLEANUP(parts_free) struct parts parts = {0};
    struct dirent **entries;
    int count = scandir(folder, &entries, is_event_file, compare_names);
    bool has_parts = false;
    bool has_trace;
    int error = 0;

    if (count < 0)
        return fail_errno("%s", folder);
    await_runs(sources, folder, folder);
    parts_list(&parts, folder);
    for (size_t i = 0; i < parts.paths.count; i++) {
        has_parts |= is_database_file(parts.paths.at[i]) &&
                     !add_file(sources, parts.paths.at[i], (struct source_file){.is_part = true});
    }
    path_in(folder, FOLDER_TRACE_NAME, &path);
    has_trace = count ? is_database_file(path.at) : access(path.at, F_OK) == 0;
    if (has_trace)
        error = add_file(sources, path.at,
                         (struct source_file){.is_in_folder = true, .is_beside_events = count});
    for (int i = 0; i < count; i++) {
        if (!error)
            error = add_file(sources, path_in(folder, entries[i]->d_name, &path),
                             (struct source_file){.is_in_folder = true});
        free(entries[i]);
    }
    free(entries);
    if (!count && !has_trace && !has_parts)
        return fail(ENOENT, "%s: the folder has no events_*.jsonl and no trace.db", folder);
    return error;
}

/* This is the path that members are told, though their run may be in a part for now. */
static void look_beside_trace(const struct sources *sources, const char *path)
{
    CLEANUP(buffer_free) struct buffer folder = {0};
    CLEANUP(parts_free) struct parts parts = {0};
    const char *slash = strrchr(path, '/');

    if (strcmp(slash ? slash + 1 : path, FOLDER_TRACE_NAME) != 0)
        return;
    buffer_add(&folder, slash ? (struct text){path, (size_t)(slash + 1 - path)} : TEXT("./"));
    await_runs(sources, buffer_string(&folder), path);
    parts_list(&parts, folder.at);
    if (parts.paths.count)
        warn_about(sources, path, "some runs are in parts beside it; to read them too, give ",
                   folder.at);
}

int sources_add(struct sources *sources, const char *path)
{
    struct stat status;

    if (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return add_folder(sources, path);
    look_beside_trace(sources, path);
    return add_file(sources, path, (struct source_file){0});
}

static int copy_trace(struct sources *sources, const struct source_file *file,
                      struct writer *writer)
{
    const char *path = file->path;
    struct copy_counts counts;
    struct trace *trace;
    int error = trace_open(&trace, path);

    if (error)
        return file->is_part && access(path, F_OK) < 0 ? 0 : error;
    error = trace_copy(trace, writer, sources->progress, &counts);
    sources->entries += counts.copied;
    if (!error && counts.known && !sources->expects_repeats)
        warn_about(sources, path,
                   !counts.copied         ? "its events"
                   : counts.has_grown_run ? "some of its events"
                                          : "some of its runs",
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

static void warn_of_twins(const struct sources *sources, struct writer *writer)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    int64_t pid = trace_copy_find_twin(writer);

    if (!pid)
        return;
    buffer_printf(&message,
                  "pid %lld comes both from a recording and from JSON Lines of the same run; if "
                  "those are its export, its events count twice, so give only one of the two",
                  (long long)pid);
    sources->warn(buffer_string(&message));
}

int sources_write(struct sources *sources, struct writer *writer)
{
    struct importer importer = {
        .writer = writer, .progress = sources->progress, .warn = sources->warn};
    bool has_trace = false;
    int error = writer_remove_clocks(writer);

    for (size_t i = 0; i < sources->files.count; i++)
        importer.total_bytes +=
            sources->files.at[i].is_trace ? 0 : (uint64_t)sources->files.at[i].status.st_size;
    for (size_t i = 0; !error && i < sources->files.count; i++) {
        const struct source_file *file = &sources->files.at[i];

        has_trace |= file->is_trace;
        error = file->is_trace ? copy_trace(sources, file, writer) : import_file(&importer, file);
    }
    if (!error && !has_trace && !importer.entries && !importer.known_lines)
        error = refuse_as_empty(sources->files.at[0].path,
                                sources->files.count > 1 ? " and the other files" : "",
                                importer.skipped_lines);
    sources->entries += importer.entries;
    sources->skipped_lines = importer.skipped_lines;
    importer_free(&importer);
    if (!error && sources->entries)
        warn_of_twins(sources, writer);
    return error ? error : align_clocks(writer, sources->trusts_clocks, sources->progress);
}

int sources_store(struct sources *sources, const char *path)
{
    bool is_new = access(path, F_OK) < 0;
    struct writer *writer = NULL;
    struct spool spool;
    int error;

    if (sources_include(sources, path))
        return fail(EEXIST, "%s: is one of the sources; leave it out, or give another -o", path);
    if (spool_state_of(path) == SPOOL_ABANDONED)
        return fail(EBUSY, "%s: its collector did not finish it; first run: hoptrace recover %s",
                    path, path);
    /* The spool's lock is what keeps a second writer out. */
    error = spool_open(&spool, path);
    if (error)
        return error;
    error = database_check(path);
    if (!error)
        error = writer_open(&writer, path, WRITER_BATCH);
    if (!error)
        error = sources_write(sources, writer);
    if (!error)
        error = writer_finish(writer, HT_NO_VALUE, true, sources->progress);
    writer_close(writer);
    if (error && is_new)
        database_remove(path);
    spool_close(&spool);
    return error;
}

static int open_temporary(struct sources *sources, bool for_sql, struct trace **trace)
{
    struct writer *writer;
    int error = writer_open(&writer, NULL, WRITER_TEMPORARY);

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

int sources_open(struct sources *sources, bool for_sql, struct trace **trace)
{
    struct trace *opened = NULL;
    int error = 0;

    if (sources->files.count == 1 && sources->files.at[0].is_trace)
        error = trace_open(&opened, sources->files.at[0].path);
    if (opened && (sources->trusts_clocks ? trace_is_corrected(opened) : align_is_due(opened))) {
        trace_close(opened);
        opened = NULL;
    }
    if (!error && !opened)
        error = open_temporary(sources, for_sql, &opened);
    if (error)
        return error;
    if (!sources->trusts_clocks) {
        findings_tell_corrections(opened, sources->warn);
        findings_tell_doubts(opened, sources->warn);
    }
    *trace = opened;
    return 0;
}

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->files.count; i++)
        free(sources->files.at[i].path);
    array_free(&sources->files);
}
