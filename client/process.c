/* Attaches the process to a channel, joins its sessions, and publishes its names. */
#include "client/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/names.h"
#include "proto/clock.h"

#define JOIN_RETRY_NS (20 * HT_MS)
#define FORK_PATIENCE_S 2
#define PIN_STEP_NS (50 * HT_US)
/* A signal handler may have jumped out of a thread that held a pin. */
#define PIN_PATIENCE_NS (2 * HT_SECOND)

static const uint32_t closed_gate;

const uint32_t *hoptrace_gate = &closed_gate;
_Thread_local struct ht_local ht_local HT_FAST_TLS;
/* Every record reads these, so they share the gate's page, and do not lie beyond the name log. */
__attribute__((section(".data"))) _Atomic hoptrace_name ht_process_stage;
__attribute__((section(".data"))) _Atomic uint64_t ht_process_epoch;
_Atomic int ht_process_names_error;

static struct {
    pthread_mutex_t mutex;
    int saved_errno;
    int saved_cancel_state;
    sig_atomic_t saved_busy;

    struct ht_seat seat;
    void *life; /* a mapping whose file description holds the slot's lock */
    uint32_t published_bytes;
    uint64_t unreported_labels;
    int64_t retry_ns;
    _Atomic unsigned pins;

    /* Copies for ht_process_count_loss, which cannot take the lock. */
    struct ht_control *_Atomic control;
    struct ht_slot *_Atomic slot;
    _Atomic uint32_t session;
    _Atomic bool joining;
    _Atomic bool forking;
    _Atomic uint64_t lost_while_joining[HT_LOSS_CAUSES];
} process = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool take_lock(bool may_give_up)
{
    sig_atomic_t busy = ht_local.busy;
    int error = errno;

    ht_local.busy = true;
    while (pthread_mutex_trylock(&process.mutex) != 0) {
        struct timespec deadline = {time(NULL) + FORK_PATIENCE_S, 0};

        if (pthread_mutex_timedlock(&process.mutex, &deadline) == 0)
            break;
        if (may_give_up && atomic_load(&process.forking)) {
            ht_local.busy = busy;
            return false;
        }
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &process.saved_cancel_state);
    process.saved_busy = busy;
    process.saved_errno = error;
    return true;
}

void ht_process_lock(void)
{
    take_lock(false);
}

bool ht_process_lock_to_record(void)
{
    return take_lock(true);
}

void ht_process_unlock(void)
{
    sig_atomic_t busy = process.saved_busy;
    int cancel_state = process.saved_cancel_state;
    int error = process.saved_errno;

    pthread_mutex_unlock(&process.mutex);
    pthread_setcancelstate(cancel_state, NULL);
    ht_local.busy = busy;
    errno = error;
}

void ht_process_count_loss(enum ht_loss cause, uint64_t count)
{
    struct ht_control *control = atomic_load(&process.control);
    struct ht_slot *slot = atomic_load(&process.slot);
    uint32_t session = ht_process_session();

    if (!control || !session)
        return;
    if (!slot || atomic_load(&process.session) != session)
        slot = &control->unseated;
    /* A signal handler that interrupts the process's first event comes before its slot does. */
    if (slot == &control->unseated && cause == HT_LOSS_REENTRY && atomic_load(&process.joining))
        atomic_fetch_add(&process.lost_while_joining[cause], count);
    else
        atomic_fetch_add_explicit(&slot->lost[cause], count, memory_order_relaxed);
}

static bool is_seated(void)
{
    return process.seat.slot && (uint32_t)process.seat.ticket == ht_process_session();
}

/* Appends to the name segment with write, which fails cleanly where a mapping would SIGBUS. */
static void publish_names(void)
{
    const struct ht_seat *seat = &process.seat;
    struct ht_reader log = ht_names_log();
    uint32_t bytes = (uint32_t)(log.end - log.at);
    uint32_t done = process.published_bytes;
    struct ht_segment_name name;
    int error;
    int fd;

    if (!is_seated() || done == bytes)
        return;
    name = ht_channel_segment(&seat->channel, (uint32_t)seat->ticket, HT_SEGMENT_NAMES,
                              seat->slot_index);
    fd = ht_segment_may_reach(bytes) ? ht_segment_open(name.text, O_WRONLY | O_CREAT) : -EFBIG;
    error = fd < 0 ? -fd : 0;
    if (fd >= 0) {
        errno = ENOSPC; /* what a short write means */
        if (pwrite(fd, log.at + done, bytes - done, done) == (ssize_t)(bytes - done))
            process.published_bytes = bytes;
        else
            error = errno;
        close(fd);
    }
    /* Pairs with the drain's acquire; it comes before any record that uses the new names. */
    atomic_store_explicit(&seat->slot->names_bytes, process.published_bytes, memory_order_release);
    atomic_store(&ht_process_names_error, error);
    /* Sends this thread's next event down the slow path, which tries again. */
    if (error)
        ht_local.room_end = 0;
    /* The collector may have swept the session's files before this one was made. */
    if (!is_seated() && atomic_load(&seat->slot->session) != (uint32_t)seat->ticket)
        shm_unlink(name.text);
}

static void forget_seat(void)
{
    atomic_fetch_add(&ht_process_epoch, UINT64_C(1) << 32);
    atomic_store(&process.slot, NULL);
    atomic_store(&ht_process_names_error, 0);
    process.seat.slot = NULL;
    process.life = NULL;
    process.published_bytes = 0;
    process.retry_ns = 0;
}

static void leave_seat(void)
{
    if (process.life)
        munmap(process.life, 1);
    forget_seat();
}

/* Locks a free slot through fd. Until its session is set, dying leaves it free. */
static int lock_free_slot(struct ht_control *control, int fd)
{
    for (int i = 0; i < HT_PROCESSES_MAX; i++) {
        if (atomic_load(&control->slots[i].session) ||
            ht_channel_lock(fd, HT_LOCK_FIRST_SLOT + i, F_WRLCK) < 0)
            continue;
        if (!atomic_load(&control->slots[i].session))
            return i;
        ht_channel_lock(fd, HT_LOCK_FIRST_SLOT + i, F_UNLCK);
    }
    return -1;
}

/* A mapping keeps the lock with no descriptor for the program to close. Exit and exec drop the
 * mapping, and MADV_DONTFORK stops a child from keeping its dead parent alive. */
static int hold_slot(void)
{
    int fd = ht_channel_open(&process.seat.channel);
    int index = fd < 0 ? -1 : lock_free_slot(process.seat.channel.control, fd);
    void *life = index < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);

    if (fd >= 0)
        close(fd);
    if (life == MAP_FAILED)
        return -1;
    madvise(life, 1, MADV_DONTFORK);
    process.life = life;
    return index;
}

static void take_seat(uint32_t session)
{
    struct ht_seat *seat = &process.seat;
    struct ht_control *control = seat->channel.control;
    int index = hold_slot();

    if (index < 0) {
        process.retry_ns = ht_clock_ns(CLOCK_MONOTONIC) + JOIN_RETRY_NS;
        return;
    }
    seat->slot = &control->slots[index];
    seat->slot_index = (uint16_t)index;
    seat->serial = atomic_fetch_add(&control->next_serial, 1) + 1;
    seat->ticket = ht_process_ticket(session);
    memset((char *)seat->slot + sizeof(seat->slot->session), 0,
           sizeof(*seat->slot) - sizeof(seat->slot->session));
    seat->slot->pid = getpid();
    seat->slot->ppid = getppid();
    seat->slot->serial = seat->serial;
    seat->slot->started_ns = ht_clock_ns(CLOCK_REALTIME);
    atomic_store(&seat->slot->lost[HT_LOSS_LABEL], process.unreported_labels);
    /* Both pair with the drain's acquires in its scan of the slots. */
    atomic_store_explicit(&seat->slot->session, session, memory_order_release);
    atomic_fetch_add_explicit(&control->changes, 1, memory_order_release);
    atomic_store(&process.session, session);
    atomic_store(&process.slot, seat->slot);
    ht_names_describe_process();
}

bool ht_process_join(struct ht_seat *seat)
{
    struct ht_control *control = process.seat.channel.control;
    /* Pairs with the collector's release, after which the session's settings can be read. */
    uint32_t session = control ? atomic_load_explicit(&control->gate, memory_order_acquire) : 0;

    if (session && !is_seated() && ht_clock_ns(CLOCK_MONOTONIC) >= process.retry_ns) {
        atomic_store(&process.joining, true);
        if (process.seat.slot)
            leave_seat();
        take_seat(session);
        atomic_store(&process.joining, false);
        ht_process_count_loss(HT_LOSS_REENTRY,
                              atomic_exchange(&process.lost_while_joining[HT_LOSS_REENTRY], 0));
    }
    publish_names();
    *seat = process.seat;
    return is_seated();
}

bool ht_process_pin(uint64_t ticket)
{
    /* Sequentially consistent, as is detach: either it sees the pin, or this sees the gate shut. */
    atomic_fetch_add(&process.pins, 1);
    if (__atomic_load_n(&hoptrace_gate, __ATOMIC_SEQ_CST) != &closed_gate &&
        ticket == ht_process_ticket((uint32_t)ticket))
        return true;
    ht_process_unpin();
    return false;
}

void ht_process_unpin(void)
{
    atomic_fetch_sub(&process.pins, 1);
}

static void shut_gate(void)
{
    int64_t deadline_ns = ht_clock_ns(CLOCK_MONOTONIC) + PIN_PATIENCE_NS;

    __atomic_store_n(&hoptrace_gate, &closed_gate, __ATOMIC_SEQ_CST);
    while (atomic_load(&process.pins) && ht_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        ht_clock_sleep(PIN_STEP_NS);
}

static void detach(void)
{
    struct ht_channel *channel = &process.seat.channel;

    if (!channel->control)
        return;
    /* To the collector, a process that gives up its slot without this has died. */
    hoptrace_exiting();
    shut_gate();
    atomic_store(&process.control, NULL);
    leave_seat();
    ht_channel_abandon(channel);
    ht_channel_remove_if_unused(channel);
}

int ht_process_attach(const char *name)
{
    struct ht_channel channel = {0};
    int error = 0;

    ht_process_lock();
    if (name && process.seat.channel.control && strcmp(name, process.seat.channel.name) == 0) {
        ht_process_unlock();
        return 0;
    }
    if (name)
        error = ht_channel_map(&channel, name, !ht_channel_name_is_private(name));
    if (!error)
        detach();
    if (!error && name) {
        process.seat.channel = channel;
        atomic_fetch_add(&channel.control->attachments, 1);
        atomic_store(&process.control, channel.control);
        __atomic_store_n(&hoptrace_gate, (const uint32_t *)&channel.control->gate,
                         __ATOMIC_RELEASE);
    }
    ht_process_unlock();
    return error;
}

hoptrace_name hoptrace_intern(const char *text)
{
    hoptrace_name name;

    ht_process_lock();
    name = ht_names_intern(text);
    publish_names();
    ht_process_unlock();
    return name;
}

void hoptrace_set_stage(const char *stage)
{
    /* Pairs with the acquire in a recording thread, whose record must follow the name's. */
    atomic_store_explicit(&ht_process_stage, hoptrace_intern(stage), memory_order_release);
}

void hoptrace_set_thread_stage(const char *stage)
{
    ht_local.stage = hoptrace_intern(stage);
}

static void publish_labels(unsigned lost)
{
    process.unreported_labels += lost;
    if (is_seated())
        atomic_store(&process.seat.slot->lost[HT_LOSS_LABEL], process.unreported_labels);
    publish_names();
}

void hoptrace_set_label(const char *key, const char *value)
{
    ht_process_lock();
    publish_labels(ht_names_label(key, value));
    ht_process_unlock();
}

void hoptrace_set_labels(const char *list)
{
    ht_process_lock();
    publish_labels(ht_names_label_list(list));
    ht_process_unlock();
}

static void before_fork(void)
{
    ht_process_lock();
    atomic_store(&process.forking, true);
}

static void after_fork(void)
{
    atomic_store(&process.forking, false);
    ht_process_unlock();
}

static void after_fork_in_child(void)
{
    forget_seat();
    atomic_store(&process.pins, 0);
    after_fork();
}

/* Runs early, so that the constructors of a statically linked program can record, but after that
 * of thread.c: a child must have forgotten its parent's rings before it stops being busy. */
__attribute__((constructor(102))) static void start(void)
{
    const char *channel = secure_getenv("HOPTRACE_CHANNEL");

    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    hoptrace_set_stage(secure_getenv("HOPTRACE_STAGE"));
    hoptrace_set_labels(secure_getenv("HOPTRACE_LABELS"));
    if (channel && *channel)
        ht_process_attach(channel);
}

void hoptrace_exiting(void)
{
    struct ht_slot *slot = atomic_load(&process.slot);

    if (slot && atomic_load(&process.session) == ht_process_session())
        atomic_store(&slot->exited_ns, ht_clock_ns(CLOCK_REALTIME));
}

/* Nothing needs flushing. While a collector records, other threads may go on to the very end. */
__attribute__((destructor(101))) static void stop(void)
{
    if (ht_local.busy) /* exit() from a signal handler: this thread may hold the lock */
        return;
    ht_process_lock();
    hoptrace_exiting();
    if (!ht_process_session())
        detach();
    ht_process_unlock();
}
