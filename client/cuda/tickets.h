/* The interprocess events behind tickets: those that this process exports, and those it opened. */
#pragma once

#include "client/cuda/context.h"

struct ht_ticket {
    uint64_t magic;
    uint64_t board; /* a random number, which names the sender's board */
    uint64_t serial;
    int32_t pid, fd; /* where the board is found */
    uint32_t place;  /* of the event, on the board */
    uint32_t reserved;
    int64_t sent_ns; /* CLOCK_MONOTONIC */
    int64_t chunk_id;
    int64_t bytes;
    struct ht_cuda_handle handle;
};

_Static_assert(sizeof(struct ht_ticket) == sizeof(hoptrace_cuda_ticket),
               "a ticket's size is fixed");

#pragma GCC visibility push(hidden)

/* Records an event on the stream, and fills in what names it. */
int ht_ticket_issue(struct ht_cuda_visit *visit, struct CUstream_st *stream,
                    struct ht_ticket *ticket);

/* Gets the event to wait for, which lasts until it returns, or NULL if the work is known to be
 * done. */
typedef int ht_ticket_user(struct CUevent_st *event, void *context);
int ht_ticket_open(struct ht_cuda_visit *visit, const struct ht_ticket *ticket, ht_ticket_user *use,
                   void *context);

void ht_tickets_release(void);

#pragma GCC visibility pop
