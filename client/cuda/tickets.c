/* Exports and opens interprocess events. To use an event whose exporter has destroyed it is
 * undefined, so a sender keeps a *board*: a memfd with the serial number of the ticket that each of
 * its events now stands for. A receiver reads it through /proc. The board goes with its process's
 * descriptors, so a zombie has none, and its random name tells it from whatever a reused pid has
 * open.
 *
 * An event is used again only once it is complete. So a ticket that is no longer on the board
 * stands for finished work, and senders need no answer from receivers. */
#include "client/cuda/tickets.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/channel.h"

#define TICKET_MAGIC UINT64_C(0x0001746b74706f68) /* "hoptkt", version 1 */
#define BOARD_NAME "hoptrace-cuda-%016llx"

enum {
    REUSE_TRIES = 4, /* before another event is made */
    IMPORTS = 4096,
};

struct exported {
    struct ht_cuda_context *context;
    struct CUevent_st *event;
    struct ht_cuda_handle handle;
};

/* Opening a handle is slow, and senders use the same few again and again. */
struct imported {
    struct ht_cuda_context *context;
    struct CUevent_st *event;
    uint64_t board;
    int32_t pid, fd;
    uint32_t place;
};

static struct {
    pthread_mutex_t mutex;
    uint64_t board; /* 0 while there is none */
    int fd;
    bool has_exit_handler;
    uint64_t serial;
    uint32_t export_count, cursor;
    struct exported *exports;
    struct imported *imports;
} tickets = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* An exiting process keeps its descriptors for longer than its events. */
static void empty_board_at_exit(void)
{
    if (!ht_cuda_is_inherited() && tickets.board)
        (void)!ftruncate(tickets.fd, 0);
}

static int make_board(void)
{
    uint64_t board = (uint64_t)ht_clock_ns(CLOCK_REALTIME);
    char name[40];

    tickets.has_exit_handler = tickets.has_exit_handler || atexit(empty_board_at_exit) == 0;
    (void)!getrandom(&board, sizeof(board), GRND_NONBLOCK);
    board |= 1;
    snprintf(name, sizeof(name), BOARD_NAME, (unsigned long long)board);
    if ((tickets.fd = memfd_create(name, MFD_CLOEXEC)) < 0)
        return -errno;
    tickets.board = board;
    return 0;
}

static int find_complete_export(const struct ht_cuda_visit *visit, uint32_t tries)
{
    for (uint32_t i = 0; tries && i < tickets.export_count; i++) {
        uint32_t place = (tickets.cursor + i) % tickets.export_count;
        const struct exported *exported = &tickets.exports[place];

        if (exported->context != visit->context)
            continue;
        if (visit->calls->event_query(exported->event) == 0) {
            tickets.cursor = place + 1;
            return (int)place;
        }
        tries--;
    }
    return -EAGAIN;
}

static int add_export(const struct ht_cuda_visit *visit)
{
    struct exported exported = {.context = visit->context};
    size_t count = (size_t)tickets.export_count + 1;
    struct exported *exports;

    if (!ht_segment_may_reach(count * sizeof(tickets.serial)))
        return -EFBIG;
    if (!(exports = realloc(tickets.exports, count * sizeof(*exports))))
        return -ENOMEM;
    tickets.exports = exports;
    if (visit->calls->event_create(&exported.event,
                                   HT_CUDA_EVENT_INTERPROCESS | HT_CUDA_EVENT_WITHOUT_TIMING))
        return -EIO;
    if (visit->calls->event_export(&exported.handle, exported.event)) {
        visit->calls->event_destroy(exported.event);
        return -EIO;
    }
    tickets.exports[tickets.export_count] = exported;
    visit->context->export_count++;
    return (int)tickets.export_count++;
}

/* An event cannot be taken from another context, so each has a limit of its own. */
static int choose_export(const struct ht_cuda_visit *visit)
{
    bool is_full = visit->context->export_count == HT_GPU_TICKETS_MAX;
    int place = find_complete_export(visit, is_full ? HT_GPU_TICKETS_MAX : REUSE_TRIES);

    return place >= 0 || is_full ? place : add_export(visit);
}

static int issue(const struct ht_cuda_visit *visit, struct CUstream_st *stream,
                 struct ht_ticket *ticket)
{
    int error = tickets.board ? 0 : make_board();
    int place = error ? error : choose_export(visit);
    uint64_t serial = ++tickets.serial;

    if (place < 0)
        return place;
    if (pwrite(tickets.fd, &serial, sizeof(serial), place * (off_t)sizeof(serial)) < 0)
        return -errno;
    if (visit->calls->event_record(tickets.exports[place].event, stream))
        return -EIO;
    *ticket = (struct ht_ticket){TICKET_MAGIC,
                                 tickets.board,
                                 serial,
                                 getpid(),
                                 tickets.fd,
                                 (uint32_t)place,
                                 .handle = tickets.exports[place].handle};
    return 0;
}

int ht_ticket_issue(struct ht_cuda_visit *visit, struct CUstream_st *stream,
                    struct ht_ticket *ticket)
{
    int error;

    ht_cuda_relax(visit);
    pthread_mutex_lock(&tickets.mutex);
    error = issue(visit, stream, ticket);
    pthread_mutex_unlock(&tickets.mutex);
    return error;
}

/* The link is read first, so that no other file of another process is ever opened. */
static int read_board(const struct imported *source, uint64_t *serial)
{
    char path[48], expected[48], link[48];
    int bytes = snprintf(expected, sizeof(expected), "/memfd:" BOARD_NAME,
                         (unsigned long long)source->board);
    ssize_t done;
    int fd;

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", source->pid, source->fd);
    done = readlink(path, link, sizeof(link));
    if (done >= 0 && (done < bytes || memcmp(link, expected, (size_t)bytes) != 0))
        return -ESRCH;
    fd = done < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    done = pread(fd, serial, sizeof(*serial), source->place * (off_t)sizeof(*serial));
    close(fd);
    return done == sizeof(*serial) ? 0 : -ESRCH;
}

/* The event of a sender that has gone cannot even be destroyed. */
static void close_import(struct imported *imported)
{
    HT_CUDA_VISIT(visit);
    uint64_t serial;

    if (imported->event && read_board(imported, &serial) == 0 &&
        ht_cuda_enter(&visit, imported->context) == 0) {
        ht_cuda_relax(&visit);
        visit.calls->event_destroy(imported->event);
    }
    *imported = (struct imported){0};
}

static int find_import(const struct ht_cuda_visit *visit, const struct ht_ticket *ticket,
                       struct imported *wanted)
{
    struct imported *imported;

    if (!tickets.imports && !(tickets.imports = calloc(IMPORTS, sizeof(*imported))))
        return -ENOMEM;
    imported = &tickets.imports[((ticket->board >> 1) + ticket->place +
                                 (uint64_t)visit->context->device * 257) %
                                IMPORTS];
    if (imported->context != wanted->context || imported->board != wanted->board ||
        imported->place != wanted->place) {
        close_import(imported);
        if (visit->calls->event_import(&wanted->event, ticket->handle))
            return -EIO;
        *imported = *wanted;
    }
    wanted->event = imported->event;
    return 0;
}

static int open_event(const struct ht_cuda_visit *visit, const struct ht_ticket *ticket,
                      struct CUevent_st **event)
{
    struct imported source = {visit->context, NULL,       ticket->board,
                              ticket->pid,    ticket->fd, ticket->place};
    uint64_t serial = 0;
    int error;

    if (ticket->magic != TICKET_MAGIC ||
        (ticket->board == tickets.board && ticket->place >= tickets.export_count))
        return -EINVAL;
    if ((error = read_board(&source, &serial)) || serial != ticket->serial)
        return error ? error : serial < ticket->serial ? -EINVAL : 0;
    /* A handle cannot be opened where it was made, and there it need not be. */
    if (ticket->board == tickets.board)
        source.event = tickets.exports[ticket->place].event;
    else
        error = find_import(visit, ticket, &source);
    *event = source.event;
    return error;
}

int ht_ticket_open(struct ht_cuda_visit *visit, const struct ht_ticket *ticket, ht_ticket_user *use,
                   void *context)
{
    struct CUevent_st *event = NULL;
    int error;

    ht_cuda_relax(visit);
    pthread_mutex_lock(&tickets.mutex);
    error = open_event(visit, ticket, &event);
    if (!error)
        error = use(event, context);
    pthread_mutex_unlock(&tickets.mutex);
    return error;
}

void ht_tickets_release(void)
{
    pthread_mutex_lock(&tickets.mutex);
    if (tickets.board)
        close(tickets.fd);
    tickets.board = 0;
    while (tickets.export_count) {
        const struct exported *exported = &tickets.exports[--tickets.export_count];
        HT_CUDA_VISIT(visit);

        exported->context->export_count--;
        if (ht_cuda_enter(&visit, exported->context) == 0)
            visit.calls->event_destroy(exported->event);
    }
    for (size_t i = 0; tickets.imports && i < IMPORTS; i++)
        close_import(&tickets.imports[i]);
    pthread_mutex_unlock(&tickets.mutex);
}
