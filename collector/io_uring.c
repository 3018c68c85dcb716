/* The io_uring back end: one ring carries the spool's writes, the timer and the signals. */
#include "collector/io.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>

#include "proto/clock.h"
#include "storage/array.h"

/* A poll's tag is the index of its descriptor. */
enum {
    OPERATION_TAG = IO_WATCHED_MAX
};

struct uring {
    struct io_uring ring;
    unsigned armed;
    unsigned ready;
    bool operation_done;
    int operation_result;
};

static void reap(struct uring *uring)
{
    struct io_uring_cqe *completion;

    while (io_uring_peek_cqe(&uring->ring, &completion) == 0) {
        if (completion->user_data == OPERATION_TAG) {
            uring->operation_done = true;
            uring->operation_result = completion->res;
        } else if (completion->user_data < IO_WATCHED_MAX) {
            uring->armed &= ~(1U << completion->user_data);
            uring->ready |= completion->res > 0 ? 1U << completion->user_data : 0;
        }
        io_uring_cqe_seen(&uring->ring, completion);
    }
}

static int complete(struct uring *uring, struct io_uring_sqe *operation)
{
    operation->user_data = OPERATION_TAG;
    for (uring->operation_done = false; !uring->operation_done; reap(uring)) {
        int result = io_uring_submit_and_wait(&uring->ring, 1);

        if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY)
            return result;
    }
    return uring->operation_result;
}

static void close_ring(struct io *io)
{
    struct uring *uring = io->state;

    io_uring_queue_exit(&uring->ring);
    free(uring);
}

static int open_ring(struct io *io)
{
    struct uring *uring = allocate_zeroed(sizeof(*uring));
    struct io_uring_sqe *probe;
    int error = io_uring_queue_init(4 * IO_WATCHED_MAX, &uring->ring, 0);

    if (error) {
        free(uring);
        return error;
    }
    io->state = uring;
    /* A seccomp filter may allow the set-up and refuse the rest. */
    probe = io_uring_get_sqe(&uring->ring);
    io_uring_prep_nop(probe);
    error = complete(uring, probe);
    if (error)
        close_ring(io);
    return error;
}

static ssize_t write_parts(struct io *io, int fd, const struct iovec *parts, int count,
                           int64_t offset)
{
    struct uring *uring = io->state;
    struct io_uring_sqe *operation = io_uring_get_sqe(&uring->ring);

    if (!operation)
        return -EBUSY;
    io_uring_prep_writev(operation, fd, parts, (unsigned)count, (uint64_t)offset);
    return complete(uring, operation);
}

static unsigned wait_until_readable(struct io *io, int64_t timeout_ns)
{
    struct __kernel_timespec timeout = {timeout_ns / HT_SECOND, timeout_ns % HT_SECOND};
    struct uring *uring = io->state;
    struct io_uring_cqe *completion;
    unsigned ready;

    for (unsigned i = 0; i < io->watched_count; i++) {
        struct io_uring_sqe *poll =
            (uring->armed | uring->ready) & 1U << i ? NULL : io_uring_get_sqe(&uring->ring);

        if (poll) {
            io_uring_prep_poll_add(poll, io->watched[i], POLLIN);
            poll->user_data = i;
            uring->armed |= 1U << i;
        }
    }
    io_uring_submit(&uring->ring);
    if (timeout_ns > 0 && !uring->ready)
        io_uring_wait_cqe_timeout(&uring->ring, &completion, &timeout);
    reap(uring);
    ready = uring->ready;
    uring->ready = 0;
    return ready;
}

const struct io_backend io_uring_backend = {"uring", open_ring, close_ring, write_parts,
                                            wait_until_readable};
