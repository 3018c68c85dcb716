/* Chains a hash through a file's lines, so that a file that has grown still matches as far as it
 * was imported. */
#include "tools/formats/fingerprint.h"

#include <unistd.h>

#include "proto/hash.h"
#include "storage/failure.h"

static struct text trim(struct text line)
{
    if (line.bytes >= 3 && memcmp(line.at, "\xef\xbb\xbf", 3) == 0)
        line = (struct text){line.at + 3, line.bytes - 3};
    while (line.bytes && line.at[line.bytes - 1] && strchr(" \t\r\n", line.at[line.bytes - 1]))
        line.bytes--;
    return line;
}

void fingerprint_add(struct fingerprint *fingerprint, struct text line)
{
    line = line.at ? trim(line) : TEXT("too long");
    if (!line.bytes)
        return;
    /* One bit less, since the lowest integer stands for NULL. */
    fingerprint->hash = (int64_t)(ht_hash((uint64_t)fingerprint->hash, line.at, line.bytes) >> 1);
    if (fingerprint->lines++ == 0)
        fingerprint->first_hash = fingerprint->hash;
}

static int compare(struct writer *writer, struct lines *lines, struct known_sources *known,
                   struct recognition *recognition)
{
    struct fingerprint own = {0};
    ARRAY(int64_t) matches = {0};
    size_t next = 0;
    struct text line;
    int result;

    while ((result = lines_next(lines, &line)) > LINES_END) {
        int64_t before = own.lines;

        fingerprint_add(&own, result == LINES_LINE ? line : NO_TEXT);
        if (own.lines == before)
            continue;
        if (own.lines == 1)
            writer_find_sources(writer, own.first_hash, known);
        /* This line stands where those files were cut. */
        while (matches.count)
            writer_forget_cut_line(writer, matches.at[--matches.count]);
        if (next == known->count)
            break;
        for (; next < known->count && known->at[next].fingerprint.lines <= own.lines; next++) {
            if (memcmp(&known->at[next].fingerprint, &own, sizeof(own)) != 0)
                continue;
            recognition->known_lines = own.lines;
            *array_push(&matches) = known->at[next].id;
        }
    }
    while (result == LINES_END && lines->input.is_cut && matches.count)
        writer_forget_cut_line(writer, matches.at[--matches.count]);
    array_free(&matches);
    return result < 0 ? result : 0;
}

int fingerprint_recognise(struct writer *writer, int fd, const char *path,
                          struct recognition *recognition)
{
    off_t start = lseek(fd, 0, SEEK_CUR);
    struct known_sources known = {0};
    struct lines lines;
    int error = lines_open(&lines, fd, path);

    if (error)
        return error;
    error = compare(writer, &lines, &known, recognition);
    recognition->starts_alike = known.count > 0;
    array_free(&known);
    lines_close(&lines);
    if (!error && lseek(fd, start, SEEK_SET) < 0)
        error = fail_errno("%s", path);
    return error;
}
