/* Chooses a back end, and finishes its short writes. */
#include "collector/io.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "storage/failure.h"

int io_open(struct io *io, enum io_choice choice)
{
    int error = 0;

    *io = (struct io){.backend = &io_uring_backend};
    if (choice != IO_POLL && !(error = io_uring_backend.open(io)))
        return 0;
    if (choice == IO_URING) {
        io->backend = NULL;
        return fail(-error, "io_uring is not available here (%s); use --io poll", strerror(-error));
    }
    io->backend = &io_poll_backend;
    return 0;
}

void io_close(struct io *io)
{
    if (io->backend && io->backend->close)
        io->backend->close(io);
    io->backend = NULL;
}

unsigned io_watch(struct io *io, int fd)
{
    assert(io->watched_count < IO_WATCHED_MAX);
    io->watched[io->watched_count] = fd;
    return 1U << io->watched_count++;
}

int io_write_all(struct io *io, int fd, struct iovec *parts, size_t count, int64_t offset)
{
    while (count > 0) {
        ssize_t bytes =
            io->backend->write(io, fd, parts, count < IOV_MAX ? (int)count : IOV_MAX, offset);

        if (bytes == -EINTR)
            continue;
        if (bytes <= 0)
            return bytes ? (int)bytes : -ENOSPC;
        offset += bytes;
        for (; count > 0 && (size_t)bytes >= parts->iov_len; parts++, count--)
            bytes -= (ssize_t)parts->iov_len;
        if (count > 0)
            *parts =
                (struct iovec){(char *)parts->iov_base + bytes, parts->iov_len - (size_t)bytes};
    }
    return 0;
}
