/* Passes a file through zlib, which leaves plain text alone, and then if need be through iconv. */
#include "tools/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "storage/failure.h"

enum {
    READ_BYTES = 256 << 10
};

#define SIGNATURE(bytes) {bytes, sizeof(bytes) - 1}

static const struct {
    struct text signature;
    const char *advice;
} foreign_files[] = {
    {SIGNATURE("\x28\xb5\x2f\xfd"), "this is zstd; use: zstd -dc FILE | hoptrace COMMAND -"},
    {SIGNATURE("\3757zXZ"), "this is xz; use: xz -dc FILE | hoptrace COMMAND -"},
    {SIGNATURE("BZh"), "this is bzip2; use: bzip2 -dc FILE | hoptrace COMMAND -"},
    {SIGNATURE("PK\3\4"), "this is a zip archive; unpack it first"},
    {SIGNATURE("\xff\xfe\0\0"), "this is UTF-32; use: iconv -f UTF-32 FILE | hoptrace COMMAND -"},
    {SIGNATURE("SQLite format 3\0"),
     "a trace cannot be read from a pipe or from gzip; give the path of the plain file"},
};

static int read_raw(struct input *input, struct buffer *into)
{
    int bytes = gzread(input->file, buffer_room(into, READ_BYTES), READ_BYTES);
    int cause = errno;
    int code;
    const char *message = gzerror(input->file, &code);

    if (code == Z_ERRNO)
        return fail(cause, "%s: %s", input->path, strerror(cause));
    /* zlib puts its own name for the file before the message. */
    if (bytes < 0 || (code != Z_OK && code != Z_BUF_ERROR))
        return fail(EBADMSG, "%s: the gzip data is damaged%s", input->path,
                    strstr(message, ": ") ? strstr(message, ": ") : "");
    into->count += (size_t)bytes;
    input->at_end = bytes < READ_BYTES;
    input->is_cut = code == Z_BUF_ERROR;
    return 0;
}

static bool starts_with(struct text text, struct text start)
{
    return text.bytes >= start.bytes && text_equals((struct text){text.at, start.bytes}, start);
}

/* A log can have NULs where a crash or a rotation left a hole, but no other such bytes. */
static bool is_binary(struct text start)
{
    size_t controls = 0;

    if (memmem(start.at, start.bytes, "\"event_name\"", 12))
        return false;
    for (size_t i = 0; i < start.bytes; i++)
        controls += start.at[i] > 0 && start.at[i] < '\a';
    return controls >= 16;
}

/* By its byte order mark, or else by the NUL that goes with each character of `{"`. */
static int choose_encoding(struct input *input)
{
    struct text start = buffer_text(&input->raw);

    for (size_t i = 0; i < COUNT_OF(foreign_files); i++) {
        if (starts_with(start, foreign_files[i].signature))
            return fail(EINVAL, "%s: %s", input->path, foreign_files[i].advice);
    }
    input->is_big_endian =
        starts_with(start, TEXT("\xfe\xff")) || starts_with(start, TEXT("\0{\0"));
    if (!input->is_big_endian && !starts_with(start, TEXT("\xff\xfe")) &&
        !starts_with(start, TEXT("{\0")))
        return is_binary(start)
                   ? fail(EINVAL, "%s: binary data; if this is a trace, its header is damaged",
                          input->path)
                   : 0;
    input->converter = iconv_open("UTF-8", input->is_big_endian ? "UTF-16BE" : "UTF-16LE");
    input->is_utf16 = (intptr_t)input->converter != -1;
    return input->is_utf16 ? 0 : fail_errno("%s: this system cannot convert UTF-16", input->path);
}

int input_open(struct input *input, int fd, const char *path)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int error;

    *input = (struct input){.path = path, .file = copy < 0 ? NULL : gzdopen(copy, "rb")};
    if (!input->file) {
        error = fail_errno("%s", path);
        if (copy >= 0)
            close(copy);
        return error;
    }
    gzbuffer(input->file, READ_BYTES / 4);
    error = read_raw(input, &input->raw);
    if (!error)
        error = choose_encoding(input);
    if (error)
        input_close(input);
    return error;
}

/* Half a surrogate pair becomes the JSON escape for it. A character that the file's end cuts
 * becomes a `?`, which makes its line a bad one. */
static void convert(struct input *input, struct buffer *text)
{
    char *from = input->raw.at;
    size_t left = input->raw.count;

    while (left) {
        size_t room = 2 * left;
        char *to = buffer_room(text, room);
        bool is_invalid =
            iconv(input->converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;

        text->count = (size_t)(to - text->at);
        if (!is_invalid || left < 2)
            break;
        buffer_printf(text, "\\u%02x%02x", (unsigned char)from[!input->is_big_endian],
                      (unsigned char)from[input->is_big_endian]);
        from += 2;
        left -= 2;
    }
    if (left && input->at_end)
        buffer_add_byte(text, '?');
    input->raw.count = input->at_end ? 0 : left;
    memmove(input->raw.at, from, input->raw.count);
}

int input_read(struct input *input, struct buffer *text)
{
    int error = input->at_end
                    ? 0
                    : read_raw(input, input->is_utf16 || input->raw.count ? &input->raw : text);

    if (input->is_utf16) {
        convert(input, text);
    } else {
        buffer_add(text, buffer_text(&input->raw));
        input->raw.count = 0;
    }
    return error;
}

uint64_t input_offset(const struct input *input)
{
    z_off_t offset = gzoffset(input->file);

    return offset < 0 ? 0 : (uint64_t)offset;
}

void input_close(struct input *input)
{
    gzclose(input->file);
    if (input->is_utf16)
        iconv_close(input->converter);
    buffer_free(&input->raw);
}
