/* The lock is on the file itself: each new version is locked before it takes the old one's name. */
#include "tools/net/bookmark.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/hash.h"
#include "storage/failure.h"

#define FIRST_LINE "hoptrace bookmark 1\n"

enum {
    FILE_MAX_BYTES = 256 << 20
};

struct bookmark {
    struct buffer path;
    struct buffer heading;
    struct buffer saved; /* what the file holds */
    struct dictionary values;
    int fd;
};

/* Where the file system has no locks, there is nothing to be done about a second shipper. */
static bool lock(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static int open_locked(struct bookmark *bookmark)
{
    const char *path = bookmark->path.at;
    struct stat held;
    struct stat named;

    do {
        if (bookmark->fd >= 0)
            close(bookmark->fd);
        bookmark->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
        if (bookmark->fd < 0 || fstat(bookmark->fd, &held) < 0)
            return fail(errno,
                        "%s: cannot keep the shipper's place there: %s; give another --state", path,
                        strerror(errno));
        if (!S_ISREG(held.st_mode) || held.st_size > FILE_MAX_BYTES)
            return fail(EINVAL, "%s: not a shipper's state file; give another --state", path);
        if (!lock(bookmark->fd))
            return fail(EBUSY, "%s: another shipper is using it; stop that one first", path);
    } while (stat(path, &named) < 0 || named.st_ino != held.st_ino);
    if (read(bookmark->fd, buffer_room(&bookmark->saved, (size_t)held.st_size),
             (size_t)held.st_size) != held.st_size)
        return fail_errno("%s", path);
    bookmark->saved.count = (size_t)held.st_size;
    return 0;
}

static int parse(struct bookmark *bookmark)
{
    const char *path = bookmark->path.at;
    const char *at = buffer_string(&bookmark->saved);
    const char *end = at + bookmark->saved.count;

    if (at == end)
        return 0;
    if (strncmp(at, FIRST_LINE, strlen(FIRST_LINE)) != 0)
        return fail(EINVAL, "%s: not a shipper's state file; give another --state", path);
    if (strncmp(at, bookmark->heading.at, bookmark->heading.count) != 0)
        return fail(EINVAL, "%s: holds the place for another destination; give another --state",
                    path);
    for (at += bookmark->heading.count; at < end; at++) {
        struct text name = {at, strcspn(at, " \n")};
        const char *number = at + name.bytes + (at[name.bytes] == ' ');

        at = number + strcspn(number, "\n");
        if (*at != '\n' || !text_to_integer((struct text){number, (size_t)(at - number)},
                                            dictionary_slot(&bookmark->values, 0, name)))
            return fail(EINVAL, "%s: it is damaged; remove it to ship from the start", path);
    }
    return 0;
}

int bookmark_open(struct bookmark **result, const struct bookmark_place *place)
{
    struct bookmark *bookmark = allocate_zeroed(sizeof(*bookmark));
    char *real_path = realpath(place->path ? place->path : place->trace_path, NULL);
    int error;

    bookmark->fd = -1;
    /* A link leads to the same bookmark, and is not replaced by it. */
    if (place->path)
        buffer_add(&bookmark->path, text_of(real_path ? real_path : place->path));
    else
        buffer_printf(&bookmark->path, "%s-%s-%08" PRIx32 ".state",
                      real_path ? real_path : place->trace_path, place->kind,
                      (uint32_t)ht_hash(0, place->destination, strlen(place->destination)));
    free(real_path);
    buffer_string(&bookmark->path);
    buffer_printf(&bookmark->heading, FIRST_LINE "%s %s\n", place->kind, place->destination);
    error = open_locked(bookmark);
    if (!error)
        error = parse(bookmark);
    if (error)
        bookmark_close(bookmark);
    else
        *result = bookmark;
    return error;
}

const char *bookmark_path(const struct bookmark *bookmark)
{
    return bookmark->path.at;
}

int64_t bookmark_get(const struct bookmark *bookmark, const char *name)
{
    uint32_t number = dictionary_find(&bookmark->values, 0, text_of(name));

    return number ? *dictionary_value(&bookmark->values, number) : 0;
}

void bookmark_set(struct bookmark *bookmark, const char *name, int64_t value)
{
    *dictionary_slot(&bookmark->values, 0, text_of(name)) = value;
}

void bookmark_clear(struct bookmark *bookmark)
{
    dictionary_clear(&bookmark->values);
}

static void sync_folder_of(const char *path)
{
    char *copy = text_copy(text_of(path));
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    free(copy);
}

static int replace(struct bookmark *bookmark, struct text content)
{
    CLEANUP(buffer_free) struct buffer draft = {0};
    int error;
    int fd;

    buffer_printf(&draft, "%s.new", bookmark->path.at);
    unlink(buffer_string(&draft));
    fd = open(draft.at, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    /* A short write sets no errno. */
    if (fd >= 0)
        errno = ENOSPC;
    if (fd >= 0 && write(fd, content.at, content.bytes) == (ssize_t)content.bytes &&
        fsync(fd) == 0 && lock(fd) && rename(draft.at, bookmark->path.at) == 0) {
        close(bookmark->fd);
        bookmark->fd = fd;
        sync_folder_of(bookmark->path.at);
        return 0;
    }
    error = fail_errno("%s: cannot save the shipper's place", bookmark->path.at);
    if (fd >= 0) {
        close(fd);
        unlink(draft.at);
    }
    return error;
}

int bookmark_save(struct bookmark *bookmark)
{
    CLEANUP(buffer_free) struct buffer content = {0};
    int error;

    buffer_add(&content, buffer_text(&bookmark->heading));
    for (uint32_t i = 1; i <= bookmark->values.entries.count; i++) {
        if (*dictionary_value(&bookmark->values, i))
            buffer_printf(&content, "%s %" PRId64 "\n", dictionary_text(&bookmark->values, i).at,
                          *dictionary_value(&bookmark->values, i));
    }
    if (text_equals(buffer_text(&content), buffer_text(&bookmark->saved)))
        return 0;
    error = replace(bookmark, buffer_text(&content));
    if (!error) {
        bookmark->saved.count = 0;
        buffer_add(&bookmark->saved, buffer_text(&content));
    }
    return error;
}

void bookmark_close(struct bookmark *bookmark)
{
    if (!bookmark)
        return;
    if (bookmark->fd >= 0)
        close(bookmark->fd);
    buffer_free(&bookmark->path);
    buffer_free(&bookmark->heading);
    buffer_free(&bookmark->saved);
    dictionary_free(&bookmark->values);
    free(bookmark);
}
