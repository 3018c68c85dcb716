/* Keeps each thread's state through its start and end, a fork and a change of session. */
#include "client/thread.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Never freed: another thread may hold a place in one, and the next thread reuses its ring. */
static struct ht_thread *threads;
static pthread_key_t exit_key;

void ht_thread_retire_ring(struct ht_thread *thread)
{
    /* Pairs with the drain's acquire: having seen it, the drain sees the final head. */
    if (thread->ring.header)
        atomic_store_explicit(&thread->ring.header->retired, HT_RING_RETIRED, memory_order_release);
    ht_ring_unmap(&thread->ring);
    thread->head = HT_RING_ORIGIN;
    ht_local.room_end = 0;
}

static void forget_own_state(void)
{
    ht_local.room_end = 0;
    atomic_signal_fence(memory_order_seq_cst);
    ht_local.thread = NULL;
}

/* A ring that has grown goes back to the budget; the next thread may well be a quiet one. */
static void on_thread_exit(void *state)
{
    struct ht_thread *thread = state;

    ht_process_lock();
    if (thread->has_grown)
        ht_thread_retire_ring(thread);
    thread->in_use = false;
    forget_own_state();
    ht_process_unlock();
}

int hoptrace_attach(const char *channel)
{
    int error = ht_process_attach(channel);
    struct ht_thread *thread = ht_local.thread;

    ht_process_lock();
    if (thread && thread->ticket != ht_process_ticket((uint32_t)thread->ticket))
        ht_thread_retire_ring(thread);
    ht_process_unlock();
    return error;
}

/* The child has one thread and, by MADV_DONTFORK, no rings. */
static void after_fork_in_child(void)
{
    forget_own_state();
    for (struct ht_thread *thread = threads; thread; thread = thread->next)
        *thread = (struct ht_thread){.next = thread->next};
    pthread_setspecific(exit_key, NULL);
}

__attribute__((constructor(101))) static void start(void)
{
    pthread_key_create(&exit_key, on_thread_exit);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* The floor is never a hole, and as a parent it has the key 0, which is none. */
static void forget_open_spans(struct ht_thread *thread)
{
    thread->open[0] = UINT64_C(1) << HT_SPAN_KEY_BITS;
    thread->top = thread->open;
}

/* Uses mmap, not malloc, because a thread's first event may come from a signal handler. */
static struct ht_thread *take_state(void)
{
    struct ht_thread *thread = threads;

    while (thread && thread->in_use)
        thread = thread->next;
    if (!thread) {
        thread =
            mmap(NULL, sizeof(*thread), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (thread == MAP_FAILED)
            return NULL;
        thread->next = threads;
        threads = thread;
    }
    thread->in_use = true;
    thread->tid = (uint32_t)syscall(SYS_gettid);
    forget_open_spans(thread);
    pthread_setspecific(exit_key, thread);
    return thread;
}

struct ht_thread *ht_thread_join(void)
{
    struct ht_thread *thread = ht_local.thread;
    struct ht_seat seat;
    bool seated;

    if (thread && thread->ticket == ht_process_ticket(ht_process_session()))
        return thread;
    if (!ht_process_lock_to_record())
        return NULL;
    seated = ht_process_join(&seat);
    if (seated && !thread)
        ht_local.thread = thread = take_state();
    ht_process_unlock();
    if (!seated || !thread)
        return NULL;
    if (thread->ticket != seat.ticket) {
        ht_thread_retire_ring(thread);
        thread->ticket = seat.ticket;
        thread->seat = seat;
        thread->clock = seat.channel.control->clock;
        thread->tsc_ticket = thread->clock == HT_CLOCK_TSC ? seat.ticket : UINT64_MAX;
        thread->last_span = 0;
        forget_open_spans(thread);
        thread->grow_retry_ns = 0;
        thread->gave_up_waiting = thread->shm_was_full = false;
    }
    return thread;
}
