/* Finds a thread room for a record: grows its ring within the budget, and else waits or drops. */
#include "client/room.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define GROW_RETRY_NS (20 * HT_MS)
#define WAIT_STEP_NS (50 * HT_US)
#define WAIT_CHECK_NS (20 * HT_MS)
/* A collector that shows no heartbeat for this long is stopped, and is no longer waited for. */
#define WAIT_PATIENCE_NS (5 * HT_SECOND)

enum {
    GROWTH_FACTOR = 4,
    FIRST_RING_MAX_BYTES = 256 << 10,
    OVERHANG_BYTES = 2048,
};

static void wake_collector(const struct ht_channel *channel)
{
    if (atomic_load_explicit(&channel->control->asleep, memory_order_relaxed) &&
        atomic_exchange(&channel->control->asleep, 0))
        ht_channel_ring_bell(channel);
}

static int claim_entry(struct ht_control *control, union ht_ring_entry entry)
{
    for (int i = 0; i < HT_RINGS_MAX; i++) {
        uint64_t expected = 0;

        if (!atomic_load_explicit(&control->rings[i], memory_order_relaxed) &&
            atomic_compare_exchange_strong(&control->rings[i], &expected, entry.word))
            return i;
    }
    return -1;
}

/* The entry is claimed before the file exists, so the collector can clean up after any kill. */
static bool claim_and_move(struct ht_thread *thread, uint32_t bytes, uint64_t allowance_bytes)
{
    const struct ht_seat *seat = &thread->seat;
    struct ht_control *control = seat->channel.control;
    union ht_ring_entry claimed = {.session = (uint32_t)seat->ticket,
                                   .slot = seat->slot_index,
                                   .log2_bytes = (uint8_t)__builtin_ctz(bytes),
                                   .state = HT_RING_CLAIMED};
    union ht_ring_entry ready = claimed;
    struct ht_segment_name name;
    struct ht_ring ring;
    int index = claim_entry(control, claimed);
    int error;

    if (index < 0)
        return false;
    name = ht_channel_segment(&seat->channel, claimed.session, HT_SEGMENT_RING, (uint32_t)index);
    error = ht_channel_used_bytes(control) > allowance_bytes
                ? -EDQUOT
                : ht_ring_create(&ring, name.text, bytes);
    if (error) {
        thread->shm_was_full = error == -ENOSPC;
        atomic_compare_exchange_strong(&control->rings[index], &claimed.word, 0);
        return false;
    }
    ring.header->process = seat->serial;
    ring.header->generation = ht_seal(atomic_fetch_add(&control->next_serial, 1) + 1);
    ready.state = HT_RING_READY;
    /* Publishes the header to the drain's scan. The collector closes the gate before it sweeps,
     * so if it is still open afterwards, the sweep will see this ring. */
    if (!atomic_compare_exchange_strong(&control->rings[index], &claimed.word, ready.word) ||
        atomic_load(&control->gate) != ready.session) {
        shm_unlink(name.text);
        ht_ring_unmap(&ring);
        return false;
    }
    atomic_fetch_add_explicit(&control->changes, 1, memory_order_release);
    wake_collector(&seat->channel);
    thread->has_grown = thread->ring.header || bytes > FIRST_RING_MAX_BYTES;
    ht_thread_retire_ring(thread);
    thread->ring = ring;
    return true;
}

/* After hoptrace_attach, the old control segment reads as empty, and every entry would seem free.
 */
static bool move_to_new_ring(struct ht_thread *thread, uint32_t bytes, uint64_t allowance_bytes)
{
    bool has_moved;

    if (!ht_process_pin(thread->ticket))
        return false;
    has_moved = claim_and_move(thread, bytes, allowance_bytes);
    ht_process_unpin();
    return has_moved;
}

static uint64_t least_ring_bytes(void)
{
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);

    return page_bytes > HT_RING_MIN_BYTES ? page_bytes : HT_RING_MIN_BYTES;
}

static uint64_t first_ring_bytes(uint64_t budget_bytes)
{
    uint64_t bytes = HT_RING_MIN_BYTES;

    while (bytes < FIRST_RING_MAX_BYTES && bytes < budget_bytes / 2048)
        bytes *= 2;
    return bytes;
}

/* The last sixteenth of a ring takes only span ends, so a span that began can nearly always end. */
static uint64_t usable_bytes(const struct ht_ring *ring, bool is_span_end)
{
    return ring->data_bytes - (is_span_end ? 0 : ring->data_bytes / 16);
}

static bool grow(struct ht_thread *thread, size_t record_bytes)
{
    uint64_t budget_bytes = thread->seat.channel.control->budget_bytes;
    uint64_t old_bytes = thread->ring.data_bytes;
    bool is_needed = record_bytes > usable_bytes(&thread->ring, false);
    uint64_t least = old_bytes ? 2 * old_bytes : least_ring_bytes();
    uint64_t bytes = is_needed ? first_ring_bytes(budget_bytes) : GROWTH_FACTOR * old_bytes;
    struct ht_shm_space space;

    if (old_bytes == HT_RING_MAX_BYTES ||
        (ht_clock_ns(CLOCK_MONOTONIC) < thread->grow_retry_ns && is_needed <= thread->was_in_need))
        return false;
    while (least < 2 * record_bytes)
        least *= 2;
    space = ht_shm_space();
    for (bytes = bytes > least ? bytes : least; bytes >= least; bytes /= 2) {
        thread->shm_was_full =
            ht_shm_crowds_program(space, budget_bytes, bytes) && !(is_needed && bytes == least);
        if (thread->shm_was_full)
            continue;
        if (bytes <= HT_RING_MAX_BYTES &&
            move_to_new_ring(thread, (uint32_t)bytes,
                             is_needed ? budget_bytes : ht_growth_allowance_bytes(budget_bytes)))
            return true;
    }
    thread->grow_retry_ns = ht_clock_ns(CLOCK_MONOTONIC) + GROW_RETRY_NS;
    thread->was_in_need = is_needed;
    return false;
}

/* The thread comes back after an eighth of the ring, to see whether the collector needs waking, and
 * just past the ring's end, to leave the second mapping's pages untouched. */
static void open_room(const struct ht_thread *thread, int64_t free_bytes)
{
    const struct ht_ring *ring = &thread->ring;
    unsigned char *next = ht_ring_at(ring, thread->head);
    int64_t bytes = ring->data + ring->data_bytes + OVERHANG_BYTES - next;

    if (bytes > (int64_t)ring->data_bytes / 8)
        bytes = (int64_t)ring->data_bytes / 8;
    ht_local.next = next;
    ht_local.room_end = (uintptr_t)next + (uintptr_t)(bytes < free_bytes ? bytes : free_bytes);
}

static bool find_room(struct ht_thread *thread, size_t bytes, bool is_span_end)
{
    const struct ht_ring *ring = &thread->ring;
    struct ht_stretch used;
    uint64_t tail;
    bool is_sound;

    if (!ring->header)
        return false;
    /* Pairs with the drain's release: what lies before the tail is in the spool. */
    tail = ht_unseal(atomic_load_explicit(&ring->header->tail, memory_order_acquire));
    /* An overwritten tail is put right by the drain's next round. */
    is_sound = ht_ring_stretch(ring, tail, thread->head, &used);
    if (!is_sound || used.bytes >= ring->data_bytes / 4)
        wake_collector(&thread->seat.channel);
    if (!is_sound || used.bytes + bytes > usable_bytes(ring, is_span_end))
        return false;
    open_room(thread, (int64_t)usable_bytes(ring, false) - used.bytes);
    return true;
}

static bool collector_lives(const struct ht_channel *channel)
{
    int fd = ht_channel_open(channel);
    bool lives = fd != -ENOENT && (fd < 0 || ht_channel_is_locked(fd, HT_LOCK_COLLECTOR));

    if (fd >= 0)
        close(fd);
    return lives;
}

static bool wait_for_room(struct ht_thread *thread, size_t bytes, bool is_span_end)
{
    const struct ht_control *control = thread->seat.channel.control;
    uint64_t heartbeat = atomic_load(&control->heartbeat);
    int64_t checked_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int64_t beat_ns = checked_ns;

    if (!control->wait_when_full || bytes > usable_bytes(&thread->ring, is_span_end) ||
        (thread->gave_up_waiting && heartbeat == thread->given_up_heartbeat))
        return false;
    while (thread->ticket == ht_process_ticket(ht_process_session())) {
        int64_t now_ns;

        ht_clock_sleep(WAIT_STEP_NS);
        if (find_room(thread, bytes, is_span_end) || grow(thread, bytes))
            return find_room(thread, bytes, is_span_end);
        now_ns = ht_clock_ns(CLOCK_MONOTONIC);
        if (now_ns - checked_ns < WAIT_CHECK_NS)
            continue;
        checked_ns = now_ns;
        if (atomic_load(&control->heartbeat) != heartbeat) {
            heartbeat = atomic_load(&control->heartbeat);
            beat_ns = now_ns;
        } else if (now_ns - beat_ns > WAIT_PATIENCE_NS || !collector_lives(&thread->seat.channel)) {
            break;
        }
    }
    thread->gave_up_waiting = true;
    thread->given_up_heartbeat = heartbeat;
    return false;
}

/* Records must not use names that the collector cannot have, so until they fit, events drop. */
static bool names_are_published(struct ht_thread *thread)
{
    struct ht_seat seat;

    if (!atomic_load_explicit(&ht_process_names_error, memory_order_relaxed))
        return true;
    ht_local.room_end = 0;
    if (ht_clock_ns(CLOCK_MONOTONIC) < thread->names_retry_ns || !ht_process_lock_to_record())
        return false;
    ht_process_join(&seat);
    ht_process_unlock();
    if (!atomic_load(&ht_process_names_error))
        return true;
    thread->names_retry_ns = ht_clock_ns(CLOCK_MONOTONIC) + GROW_RETRY_NS;
    return false;
}

static enum ht_loss cause_of_drop(const struct ht_thread *thread, size_t bytes)
{
    int names_error = atomic_load(&ht_process_names_error);

    if (!thread || names_error)
        return names_error == ENOSPC ? HT_LOSS_SHM_FULL : HT_LOSS_NO_MEMORY;
    if (atomic_load_explicit(&thread->seat.channel.control->stalled, memory_order_relaxed))
        return HT_LOSS_SPOOL_FULL;
    if (thread->shm_was_full)
        return HT_LOSS_SHM_FULL;
    return bytes <= usable_bytes(&thread->ring, false) ? HT_LOSS_RING_FULL : HT_LOSS_NO_MEMORY;
}

struct ht_thread *ht_room_make(size_t bytes, bool is_span_end)
{
    struct ht_thread *thread;
    int error = errno;
    int cancel_state;
    bool found;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    thread = ht_thread_join();
    found = thread && names_are_published(thread) &&
            (find_room(thread, bytes, is_span_end) ||
             (grow(thread, bytes) && find_room(thread, bytes, is_span_end)) ||
             wait_for_room(thread, bytes, is_span_end));
    /* If its recording has ended meanwhile, the call comes after that, and is no loss. */
    if (!found && (!thread || thread->ticket == ht_process_ticket(ht_process_session())))
        ht_process_count_loss(is_span_end ? HT_LOSS_SPAN_END : cause_of_drop(thread, bytes), 1);
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
    return found ? thread : NULL;
}
