/* The process's place on a channel, shared by its threads. */
#pragma once

#include <signal.h>

#include "client/hoptrace.h"
#include "proto/channel.h"

/* What a process holds for one session. Threads keep a copy, so they need no lock to use it. */
struct ht_seat {
    struct ht_channel channel;
    struct ht_slot *slot;
    uint64_t serial;
    /* The session in the low half and the epoch above it: a thread whose copy differs from
     * ht_process_ticket() must join again. */
    uint64_t ticket;
    uint16_t slot_index;
};

struct ht_thread;

/* Kept this small because a library loaded by dlopen gets little static thread-local storage. */
struct ht_local {
    struct ht_thread *thread;
    unsigned char *next; /* where the next record goes, while there is room */
    uintptr_t room_end;  /* a record that would pass it takes the slow path; 0 without a thread */
    hoptrace_name stage;
    volatile sig_atomic_t busy; /* inside the library: a signal handler must not enter */
};

#ifdef __GLIBC__
#define HT_FAST_TLS __attribute__((tls_model("initial-exec")))
#else
#define HT_FAST_TLS
#endif

#pragma GCC visibility push(hidden)

extern _Thread_local struct ht_local ht_local HT_FAST_TLS;
extern _Atomic hoptrace_name ht_process_stage;
/* Rises whenever the process gives up its slot, or forks into a child that has none. It is kept
 * in the upper half, as in a ticket. */
extern _Atomic uint64_t ht_process_epoch;
/* Why shared memory lacks the end of the name log, as an errno, or 0. */
extern _Atomic int ht_process_names_error;

static inline uint32_t ht_process_session(void)
{
    return __atomic_load_n(__atomic_load_n(&hoptrace_gate, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
}

static inline uint64_t ht_process_ticket(uint32_t session)
{
    return atomic_load_explicit(&ht_process_epoch, memory_order_relaxed) | session;
}

__attribute__((always_inline)) static inline hoptrace_name ht_process_current_stage(void)
{
    /* Pairs with the release in hoptrace_set_stage. */
    hoptrace_name stage = atomic_load_explicit(&ht_process_stage, memory_order_acquire);

    return ht_local.stage ? ht_local.stage : stage;
}

/* The lock marks the thread busy, defers cancellation, and restores errno when released. */
void ht_process_lock(void);
void ht_process_unlock(void);

/* Gives up on a fork that holds the lock for long. That fork may be waiting for malloc's lock,
 * which this thread holds if it is recording from a signal handler. */
bool ht_process_lock_to_record(void);

int ht_process_attach(const char *name);

/* Joins the running session unless the process has already. Needs the lock. */
bool ht_process_join(struct ht_seat *seat);

/* Keeps the process on its channel until unpinned, without the lock. False, with nothing to unpin,
 * if it has left the seat that the ticket is for. */
bool ht_process_pin(uint64_t ticket);
void ht_process_unpin(void);

/* Safe in a signal handler. */
void ht_process_count_loss(enum ht_loss cause, uint64_t count);

#pragma GCC visibility pop
