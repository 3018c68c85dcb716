/* The drain's I/O: writing the spool, and sleeping until a timeout or a readable descriptor. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum io_choice {
    IO_AUTO,
    IO_URING,
    IO_POLL,
};

enum {
    IO_WATCHED_MAX = 4
};

struct io;

struct io_backend {
    const char *name;
    int (*open)(struct io *io);
    void (*close)(struct io *io);
    /* As pwritev, but returning -errno. */
    ssize_t (*write)(struct io *io, int fd, const struct iovec *parts, int count, int64_t offset);
    /* Returns a bit for each watched descriptor that may be readable. */
    unsigned (*wait)(struct io *io, int64_t timeout_ns);
};

struct io {
    const struct io_backend *backend;
    void *state;
    int watched[IO_WATCHED_MAX];
    unsigned watched_count;
};

extern const struct io_backend io_uring_backend;
extern const struct io_backend io_poll_backend;

int io_open(struct io *io, enum io_choice choice);
void io_close(struct io *io);

/* Returns the descriptor's bit in the result of a wait. */
unsigned io_watch(struct io *io, int fd);

/* Writes in order, so that a kill leaves a prefix. Consumes the parts. */
int io_write_all(struct io *io, int fd, struct iovec *parts, size_t count, int64_t offset);
