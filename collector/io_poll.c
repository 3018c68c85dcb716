/* The back end for systems that refuse io_uring. */
#include "collector/io.h"

#include <errno.h>
#include <poll.h>

#include "proto/clock.h"

static ssize_t write_parts(struct io *io, int fd, const struct iovec *parts, int count,
                           int64_t offset)
{
    ssize_t bytes = pwritev(fd, parts, count, offset);

    (void)io;
    return bytes < 0 ? -errno : bytes;
}

static unsigned wait_until_readable(struct io *io, int64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / HT_SECOND, timeout_ns % HT_SECOND};
    struct pollfd watched[IO_WATCHED_MAX];
    unsigned ready = 0;

    for (unsigned i = 0; i < io->watched_count; i++)
        watched[i] = (struct pollfd){.fd = io->watched[i], .events = POLLIN};
    ppoll(watched, io->watched_count, &timeout, NULL);
    for (unsigned i = 0; i < io->watched_count; i++)
        ready |= watched[i].revents ? 1U << i : 0;
    return ready;
}

const struct io_backend io_poll_backend = {
    .name = "poll", .write = write_parts, .wait = wait_until_readable};
