/* Creates, locks, reads and removes spool segments. */
#include "storage/spool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/failure.h"

#define NEW_SEGMENT_NAME "new"

struct file_name {
    char text[32];
};

static struct file_name segment_name(int64_t number)
{
    struct file_name name;

    snprintf(name.text, sizeof(name.text), "%08" PRId64 ".spool", number);
    return name;
}

/* Follows links as SQLite does, so that every name of a trace leads to the same spool. */
static char *folder_of(const char *trace_path)
{
    struct buffer path = {0};
    char *resolved = realpath(trace_path, NULL);

    buffer_printf(&path, "%s-spool", resolved ? resolved : trace_path);
    buffer_string(&path);
    free(resolved);
    return path.at;
}

enum spool_state spool_state_of(const char *trace_path)
{
    struct spool spool = {.path = folder_of(trace_path)};
    enum spool_state state = SPOOL_ABSENT;
    int64_t first;
    int64_t last;

    spool.directory_fd = open(spool.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (spool.directory_fd >= 0) {
        spool_segments(&spool, &first, &last);
        state = spool_lock_state(spool.directory_fd, filesystem_of(spool.path).shared_kind);
        state = state == SPOOL_ABSENT && last ? SPOOL_ABANDONED : state;
        close(spool.directory_fd);
    }
    free(spool.path);
    return state;
}

static void close_folder(struct spool *spool)
{
    if (spool->directory_fd >= 0)
        close(spool->directory_fd);
    free(spool->path);
    spool->path = NULL;
}

static void share_on_beat(void *spool)
{
    spool_share(spool);
}

int spool_open(struct spool *spool, const char *trace_path)
{
    int error;

    *spool =
        (struct spool){.path = folder_of(trace_path), .directory_fd = -1, .lock = NO_SPOOL_LOCK};
    spool->filesystem = filesystem_of(spool->path);
    if (mkdir(spool->path, 0777) == 0 || errno == EEXIST)
        spool->directory_fd = open(spool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    error = spool->directory_fd < 0
                ? -errno
                : spool_lock_take(&spool->lock, spool->directory_fd,
                                  spool->filesystem.shared_kind ? share_on_beat : NULL, spool);
    if (!error)
        return 0;
    close_folder(spool);
    if (error == -EBUSY)
        return fail(EBUSY, "%s: another hoptrace is writing this trace", trace_path);
    return fail(-error, "%s: cannot write beside the trace: %s", trace_path, strerror(-error));
}

void spool_close(struct spool *spool)
{
    int64_t first;
    int64_t last;

    if (!spool->path)
        return;
    spool_segments(spool, &first, &last);
    if (!last)
        unlinkat(spool->directory_fd, NEW_SEGMENT_NAME, 0);
    /* First, since NFS keeps an open file in the folder under another name. */
    spool_lock_release(&spool->lock, last ? -1 : spool->directory_fd);
    if (!last)
        rmdir(spool->path);
    close_folder(spool);
}

void spool_segments(const struct spool *spool, int64_t *first, int64_t *last)
{
    int fd = openat(spool->directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    *first = *last = 0;
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int64_t number = strtoll(entry->d_name, NULL, 10);

        if (number <= 0 || strcmp(entry->d_name, segment_name(number).text) != 0)
            continue;
        *first = !*first || number < *first ? number : *first;
        *last = number > *last ? number : *last;
    }
    closedir(directory);
}

int spool_create_segment(struct spool *spool, int64_t number, const struct ht_spool_header *header)
{
    int directory = spool->directory_fd;
    int fd = openat(directory, NEW_SEGMENT_NAME, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int error;

    if (fd >= 0) {
        errno = ENOSPC; /* what a short write means */
        if (write(fd, header, sizeof(*header)) == sizeof(*header) &&
            renameat(directory, NEW_SEGMENT_NAME, directory, segment_name(number).text) == 0) {
            atomic_fetch_add(&spool->bytes, (int64_t)sizeof(*header));
            return fd;
        }
    }
    error = fail_errno("%s: cannot add a segment", spool->path);
    if (fd >= 0)
        close(fd);
    return error;
}

int spool_open_segment(const struct spool *spool, int64_t number, struct ht_spool_header *header)
{
    struct file_name name = segment_name(number);
    int fd = openat(spool->directory_fd, name.text, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return fail_errno("%s/%s", spool->path, name.text);
    if (pread(fd, header, sizeof(*header), 0) != sizeof(*header) ||
        header->magic != HT_SPOOL_MAGIC || header->header_bytes < sizeof(*header) ||
        header->features || header->channel[sizeof(header->channel) - 1]) {
        close(fd);
        return fail(EBADMSG,
                    "%s/%s: damaged, or of another hoptrace version; delete the folder "
                    "to go on without its events",
                    spool->path, name.text);
    }
    return fd;
}

static int64_t segment_size(const struct spool *spool, int64_t number)
{
    struct stat status;

    return fstatat(spool->directory_fd, segment_name(number).text, &status, 0) == 0 ? status.st_size
                                                                                    : 0;
}

void spool_remove_segments(struct spool *spool, int64_t end)
{
    int64_t first;
    int64_t last;

    spool_segments(spool, &first, &last);
    for (int64_t number = first; first && number < end && number <= last; number++) {
        int64_t bytes = segment_size(spool, number);

        if (unlinkat(spool->directory_fd, segment_name(number).text, 0) == 0)
            atomic_fetch_sub(&spool->bytes, bytes);
    }
}

static int64_t bytes_from(const struct spool *spool, int64_t segment)
{
    int64_t bytes = 0;
    int64_t first;
    int64_t last;

    spool_segments(spool, &first, &last);
    for (int64_t number = first > segment ? first : segment; first && number <= last; number++)
        bytes += segment_size(spool, number);
    return bytes;
}

void spool_measure(struct spool *spool)
{
    atomic_store(&spool->bytes, bytes_from(spool, 0));
}

int64_t spool_bytes_after(const char *trace_path, struct spool_position position)
{
    struct spool spool = {.path = folder_of(trace_path)};
    int64_t bytes;

    spool.directory_fd = open(spool.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bytes = bytes_from(&spool, position.segment) - position.offset;
    close_folder(&spool);
    return bytes;
}

void spool_share(struct spool *spool)
{
    int64_t shared = atomic_load(&spool->shared_segment);
    int64_t first;
    int64_t last;

    if (!spool->filesystem.shared_kind)
        return;
    spool_segments(spool, &first, &last);
    for (int64_t number = first > shared ? first : shared; first && number <= last; number++) {
        int fd = openat(spool->directory_fd, segment_name(number).text, O_WRONLY | O_CLOEXEC);

        if (fd >= 0) {
            fdatasync(fd);
            close(fd);
        }
    }
    atomic_store(&spool->shared_segment, last);
}

int spool_read_batch(const struct spool *spool, int fd, int64_t *offset, struct ht_batch *batch,
                     struct buffer *payload)
{
    ssize_t bytes = pread(fd, batch, sizeof(*batch), *offset);

    if (bytes < 0)
        return fail_errno("%s: cannot read a segment", spool->path);
    if (bytes != sizeof(*batch) || !ht_batch_header_is_sound(batch))
        return SPOOL_END;
    payload->count = 0;
    bytes = pread(fd, buffer_room(payload, batch->bytes), batch->bytes,
                  *offset + (int64_t)sizeof(*batch));
    if (bytes < 0)
        return fail_errno("%s: cannot read a segment", spool->path);
    if (bytes != batch->bytes)
        return SPOOL_END;
    payload->count = batch->bytes;
    *offset += (int64_t)sizeof(*batch) + batch->bytes;
    return ht_checksum(payload->at, payload->count) == batch->payload_checksum
               ? SPOOL_BATCH
               : SPOOL_DAMAGED_BATCH;
}
