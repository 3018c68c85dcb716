/* Gives each line its run and process, and keeps the list of lines that were skipped. */
#include "tools/formats/jsonl_import.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "proto/limits.h"
#include "storage/failure.h"
#include "tools/formats/fingerprint.h"

enum {
    SKIPPED_WARNED_MAX = 20,
    SKIPPED_KEPT_MAX = 1000, /* for each file */
    PROGRESS_LINES = 1 << 14,
};

#define GZIP_CUT_REASON "the gzip data is cut short here; all that followed is missing"

/* Dates from 2001 to 2286 in seconds, milliseconds and microseconds begin at these. */
static const struct {
    int64_t least;
    const char *name;
} wrong_units[] = {
    {INT64_C(1000000000), "seconds"},
    {INT64_C(1000000000000), "milliseconds"},
    {INT64_C(1000000000000000), "microseconds"},
};

__attribute__((format(printf, 3, 4))) static void
warn_at(const struct importer *importer, const struct lines *lines, const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    buffer_printf(&message, "%s:%lld: %s", lines->path, (long long)lines->number, text);
    importer->warn(buffer_string(&message));
}

static void skip(struct importer *importer, const struct lines *lines, struct source *source,
                 const char *reason)
{
    if (importer->skipped_lines++ < SKIPPED_WARNED_MAX)
        warn_at(importer, lines, "skipped: %s", reason);
    if (source->skipped_lines++ < SKIPPED_KEPT_MAX)
        *array_push(&source->first_skipped) =
            (struct skipped_line){lines->number, text_of(text_copy(text_of(reason)))};
}

static void add_optional(struct buffer *key, struct text text)
{
    buffer_add(key, text);
    buffer_add(key, text.at ? TEXT("\0+") : TEXT("\0-"));
}

static uint32_t find_process(struct importer *importer)
{
    const struct line_parser *parser = &importer->parser;
    uint32_t origin;
    int64_t *id;

    importer->key.count = 0;
    add_optional(&importer->key, parser->run);
    add_optional(&importer->key, parser->host);
    id = dictionary_slot(&importer->processes, (uint64_t)parser->pid, buffer_text(&importer->key));
    if (*id)
        return (uint32_t)*id;
    origin = dictionary_add(&importer->origins, 0, buffer_text(&importer->key));
    if (origin > importer->recordings.count) {
        *array_push(&importer->recordings) = (struct recording){.run_name = parser->run,
                                                                .host = parser->host,
                                                                .started_ns = HT_NO_VALUE,
                                                                .ended_ns = HT_NO_VALUE};
        writer_add_recording(importer->writer, &importer->recordings.at[origin - 1]);
    }
    *id = writer_process(importer->writer, &importer->recordings.at[origin - 1], HT_NO_VALUE,
                         parser->pid);
    return (uint32_t)*id;
}

static void warn_of_oddities(struct importer *importer, const struct lines *lines)
{
    const struct line_parser *parser = &importer->parser;
    int64_t time_ns = parser->entry.time_ns;

    if (parser->unknown_key.at && !importer->warned_of_key) {
        importer->warned_of_key = true;
        warn_at(importer, lines,
                "the key \"%.*s\" is unknown or of the wrong type, and such keys are not kept; put "
                "their values in metadata",
                (int)parser->unknown_key.bytes, parser->unknown_key.at);
    }
    for (size_t i = 0; !importer->warned_of_unit && i < COUNT_OF(wrong_units); i++) {
        if (time_ns < wrong_units[i].least || time_ns >= 10 * wrong_units[i].least)
            continue;
        importer->warned_of_unit = true;
        warn_at(importer, lines,
                "timestamp_ns %lld looks like %s since 1970; it is read as "
                "nanoseconds",
                (long long)time_ns, wrong_units[i].name);
    }
}

static int add_entry(struct importer *importer, const struct lines *lines)
{
    struct entry *entry = &importer->parser.entry;
    int error;

    warn_of_oddities(importer, lines);
    entry->process = find_process(importer);
    if (importer->recordings.count > HT_FILE_RUNS_MAX)
        return fail(E2BIG, "%s:%lld: more than %d distinct run ids and hosts", lines->path,
                    (long long)lines->number, HT_FILE_RUNS_MAX);
    if (importer->processes.entries.count > HT_FILE_PROCESSES_MAX)
        return fail(E2BIG, "%s:%lld: more than %d distinct processes", lines->path,
                    (long long)lines->number, HT_FILE_PROCESSES_MAX);
    if (entry->kind == ENTRY_SPAN) {
        entry->span = entry->span ? importer->span_base + entry->span
                                  : writer_span_base(importer->writer) + 1;
        entry->parent += entry->parent ? importer->span_base : 0;
    }
    error = writer_add(importer->writer, entry);
    importer->entries++;
    if (error == -E2BIG)
        return fail(E2BIG, "%s:%lld: %s; put what varies in metadata", lines->path,
                    (long long)lines->number, failure_message());
    return error;
}

static int take_line(struct importer *importer, const struct lines *lines, struct source *source,
                     struct text line)
{
    enum parse_result parsed = line.at ? line_parse(&importer->parser, line) : LINE_IS_BAD;

    source->is_cut = parsed == LINE_IS_BAD && lines->is_unended;
    if (!source->is_cut)
        fingerprint_add(&source->fingerprint, line);
    if (parsed == LINE_IS_BAD)
        skip(importer, lines, source,
             source->is_cut && lines->input.is_cut ? GZIP_CUT_REASON
             : line.at                             ? buffer_string(&importer->parser.problem)
                                                   : "longer than 16 MiB");
    return parsed == LINE_IS_ENTRY ? add_entry(importer, lines) : 0;
}

static int read_lines(struct importer *importer, struct lines *lines, struct source *source,
                      int64_t known_lines)
{
    struct text line;
    int result;

    while ((result = lines_next(lines, &line)) > LINES_END) {
        if (lines->number % PROGRESS_LINES == 0)
            progress_update(importer->progress, "importing",
                            importer->done_bytes + input_offset(&lines->input),
                            importer->total_bytes);
        line = result == LINES_LINE ? line : NO_TEXT;
        if (source->fingerprint.lines < known_lines)
            fingerprint_add(&source->fingerprint, line);
        else if ((result = take_line(importer, lines, source, line)))
            break;
    }
    if (!result && lines->input.is_cut && !source->is_cut) {
        lines->number++;
        source->is_cut = true;
        skip(importer, lines, source, GZIP_CUT_REASON);
    }
    return result;
}

static void warn_of_repeat(const struct importer *importer, const struct source *source,
                           struct recognition recognition)
{
    CLEANUP(buffer_free) struct buffer message = {0};

    if (!recognition.starts_alike)
        return;
    buffer_add(&message, source->path);
    if (!recognition.known_lines)
        buffer_add(&message, TEXT(": it begins as a file that was read before, but is neither that "
                                  "file nor a longer one; events that both hold now count twice"));
    else if (recognition.known_lines == source->fingerprint.lines)
        buffer_add(&message, TEXT(": its events were read before, and are not added again"));
    else
        buffer_printf(&message,
                      ": it has grown since it was read; only what follows its first "
                      "%lld lines is added",
                      (long long)recognition.known_lines);
    importer->warn(buffer_string(&message));
}

static int read_file(struct importer *importer, int fd, const char *path,
                     struct recognition recognition)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct source source = {.path = text_sanitize(text_of(path), &scratch)};
    struct lines lines;
    int error = lines_open(&lines, fd, path);

    if (error)
        return error;
    /* Span ids are each file's own. */
    importer->span_base = writer_span_base(importer->writer);
    error = read_lines(importer, &lines, &source, recognition.known_lines);
    source.lines = lines.number;
    if (!recognition.known_lines || source.fingerprint.lines > recognition.known_lines ||
        source.is_cut)
        writer_add_source(importer->writer, &source);
    if (!error)
        warn_of_repeat(importer, &source, recognition);
    importer->known_lines += recognition.known_lines;
    importer->done_bytes += input_offset(&lines.input);
    for (size_t i = 0; i < source.first_skipped.count; i++)
        free((char *)source.first_skipped.at[i].reason.at);
    array_free(&source.first_skipped);
    lines_close(&lines);
    return error;
}

/* Replaces a pipe with a temporary file of all that comes through it, which can be read twice. */
static int make_seekable(int *fd, const char *path)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    const char *folder = getenv("TMPDIR");
    char block[1 << 16];
    ssize_t bytes;
    int copy;

    if (lseek(*fd, 0, SEEK_CUR) >= 0)
        return 0;
    buffer_printf(&name, "%s/hoptrace-XXXXXX", folder && *folder ? folder : "/var/tmp");
    buffer_string(&name);
    copy = mkostemp(name.at, O_CLOEXEC);
    if (copy < 0)
        return fail_errno("%s: cannot make %s to hold it", path, name.at);
    unlink(name.at);
    errno = ENOSPC; /* what a short write means */
    while ((bytes = read(*fd, block, sizeof(block))) > 0 &&
           write(copy, block, (size_t)bytes) == bytes)
        ;
    close(*fd);
    *fd = copy;
    if (bytes || lseek(copy, 0, SEEK_SET) < 0)
        return fail_errno("%s: cannot copy it to %s", path, name.at);
    return 0;
}

int importer_read(struct importer *importer, const char *path)
{
    bool is_input = strcmp(path, "-") == 0;
    int fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct recognition recognition = {0};
    int error = 0;

    path = is_input ? "standard input" : path;
    if (fd < 0)
        return fail_errno("%s", path);
    if (writer_has_sources(importer->writer) && !(error = make_seekable(&fd, path)))
        error = fingerprint_recognise(importer->writer, fd, path, &recognition);
    if (!error)
        error = read_file(importer, fd, path, recognition);
    close(fd);
    return error;
}

void importer_free(struct importer *importer)
{
    line_parser_free(&importer->parser);
    buffer_free(&importer->key);
    dictionary_free(&importer->origins);
    array_free(&importer->recordings);
    dictionary_free(&importer->processes);
}
