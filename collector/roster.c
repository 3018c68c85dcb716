/* Finds workers and rings in the control segment, watches their locks, and frees their memory. */
#include "collector/roster.h"

#include <errno.h>
#include <sys/mman.h>

#define CHECK_NS (200 * HT_MS)
/* The kernel walks all of the file's locks for each test, which adds up with hundreds of workers.
 */
#define IDLE_CHECK_NS HT_SECOND
/* While processes come and go, their slots and memory are needed back sooner. */
#define BUSY_CHECK_NS (10 * HT_MS)

struct roster *roster_new(const struct ht_channel *channel, uint32_t session, int lock_fd)
{
    struct roster *roster = allocate_zeroed(sizeof(*roster));

    roster->channel = channel;
    roster->session = session;
    roster->lock_fd = lock_fd;
    roster->needs_scan = true;
    roster->unseated.slot = &channel->control->unseated;
    roster->unseated.described = true;
    *array_push(&roster->workers) = &roster->unseated;
    return roster;
}

void roster_free(struct roster *roster)
{
    if (!roster)
        return;
    for (size_t i = 0; i < roster->feeds.count; i++)
        ht_ring_unmap(&roster->feeds.at[i].ring);
    for (size_t i = 0; i < roster->workers.count; i++)
        buffer_free(&roster->workers.at[i]->names);
    array_free(&roster->feeds);
    array_free(&roster->workers);
    free(roster);
}

/* The file goes before the entry, so that the next claimant finds its name free. */
static void free_ring(const struct ht_channel *channel, uint32_t index)
{
    union ht_ring_entry entry = {atomic_load(&channel->control->rings[index])};

    shm_unlink(ht_channel_segment(channel, entry.session, HT_SEGMENT_RING, index).text);
    atomic_store(&channel->control->rings[index], 0);
}

static void free_slot(const struct ht_channel *channel, uint32_t index)
{
    struct ht_slot *slot = &channel->control->slots[index];

    shm_unlink(
        ht_channel_segment(channel, atomic_load(&slot->session), HT_SEGMENT_NAMES, index).text);
    atomic_store(&slot->session, 0);
}

static struct worker *adopt_worker(struct roster *roster, uint32_t index)
{
    struct ht_slot *slot = &roster->channel->control->slots[index];
    struct worker *worker = &roster->by_slot[index];
    /* Pairs with the worker's release, after which the slot's other fields are set. */
    uint32_t session =
        worker->slot ? 0 : atomic_load_explicit(&slot->session, memory_order_acquire);

    if (session == roster->session) {
        *worker = (struct worker){.slot = slot, .serial = slot->serial};
        *array_push(&roster->workers) = worker;
        roster->joined++;
    } else if (session) {
        free_slot(roster->channel, index); /* joined an earlier session just as it ended */
    }
    return worker->slot ? worker : NULL;
}

/* A new ring's header need not be trusted. After a killed collector, it alone says how far the
 * ring was drained; if it is overwritten, what the ring holds is passed over, not stored twice. */
static void place_feed(struct roster *roster, struct feed *feed)
{
    struct ht_ring_header *header = feed->ring.header;
    _Atomic uint64_t *next_serial = &roster->channel->control->next_serial;
    uint64_t head = ht_unseal(atomic_load(&header->head));
    bool is_sound;

    feed->generation = ht_unseal(header->generation);
    is_sound = feed->generation - 1 < atomic_load(next_serial);
    if (!is_sound)
        feed->generation = atomic_fetch_add(next_serial, 1) + 1;
    feed->tail = HT_RING_ORIGIN;
    if (!roster->resumed)
        return;
    feed->tail = ht_unseal(atomic_load(&header->tail));
    if (is_sound && ht_ring_stretch(&feed->ring, feed->tail, head, &(struct ht_stretch){0}))
        return;
    feed->tail = head;
    feed->worker->damaged_rings++;
}

static void adopt_ring(struct roster *roster, uint32_t index, union ht_ring_entry entry,
                       struct worker *worker)
{
    struct ht_segment_name name =
        ht_channel_segment(roster->channel, roster->session, HT_SEGMENT_RING, index);
    struct feed feed = {.worker = worker, .entry = entry, .index = (uint16_t)index};
    uint64_t bytes = UINT64_C(1) << (entry.log2_bytes & 63);
    int error = bytes < HT_RING_MIN_BYTES || bytes > HT_RING_MAX_BYTES
                    ? -EBADMSG
                    : ht_ring_open(&feed.ring, name.text, (uint32_t)bytes);

    if (!error) {
        place_feed(roster, &feed);
        *array_push(&roster->feeds) = feed;
        roster->is_fed[index] = true;
    } else if (!worker->gone_ns && !roster->closing) {
        /* The entry stays taken for as long as its worker may write there. */
        roster->needs_scan |= error != -EBADMSG && error != -ENOENT;
    } else if (error != -ENOENT || !(roster->closing || roster->resumed)) {
        /* A ring is also missing, but empty, if its maker saw the gate close, or if a collector
         * was killed while freeing it. */
        worker->damaged_rings++;
    }
}

static int compare_feeds(const void *a, const void *b)
{
    return COMPARE(((const struct feed *)a)->generation, ((const struct feed *)b)->generation);
}

static void scan(struct roster *roster)
{
    roster->needs_scan = false;
    for (uint32_t i = 0; i < HT_PROCESSES_MAX; i++)
        adopt_worker(roster, i);
    for (uint32_t i = 0; i < HT_RINGS_MAX; i++) {
        /* Pairs with the exchange by which a thread publishes its ring's header. */
        union ht_ring_entry entry = {atomic_load(&roster->channel->control->rings[i])};
        struct worker *worker;

        if (!entry.word || roster->is_fed[i])
            continue;
        worker = entry.session == roster->session && entry.slot < HT_PROCESSES_MAX
                     ? adopt_worker(roster, entry.slot)
                     : NULL;
        if (worker && entry.state == HT_RING_READY)
            adopt_ring(roster, i, entry, worker);
        if (!worker || (worker->gone_ns && !roster->is_fed[i]))
            free_ring(roster->channel, i);
    }
    array_sort(&roster->feeds, compare_feeds);
}

static void check_locks(struct roster *roster)
{
    for (size_t i = 0; i < roster->workers.count; i++) {
        struct worker *worker = roster->workers.at[i];

        if (worker == &roster->unseated || worker->gone_ns ||
            ht_channel_is_locked(roster->lock_fd,
                                 HT_LOCK_FIRST_SLOT + (int)(worker - roster->by_slot)))
            continue;
        worker->gone_ns = ht_clock_ns(CLOCK_REALTIME);
        /* It may have died between publishing a ring and saying so. */
        roster->needs_scan = true;
    }
}

void roster_update(struct roster *roster, int64_t now_ns, bool is_idle)
{
    /* Pairs with the release that follows each new slot and ring. */
    uint32_t changes =
        atomic_load_explicit(&roster->channel->control->changes, memory_order_acquire);
    bool changed = changes != roster->seen_changes;
    int64_t check_ns = changed ? BUSY_CHECK_NS : is_idle ? IDLE_CHECK_NS : CHECK_NS;

    roster->seen_changes = changes;
    if (changed || roster->needs_scan || roster->closing)
        scan(roster);
    if (roster->closing || now_ns - roster->checked_ns >= check_ns) {
        roster->checked_ns = now_ns;
        check_locks(roster);
        if (roster->needs_scan)
            scan(roster);
    }
}

bool roster_has_room(const struct roster *roster)
{
    const struct ht_control *control = roster->channel->control;
    uint64_t budget_bytes = control->budget_bytes;
    uint64_t largest_bytes = HT_RING_MIN_BYTES;

    for (size_t i = 0; i < roster->feeds.count; i++) {
        if (roster->feeds.at[i].ring.data_bytes > largest_bytes)
            largest_bytes = roster->feeds.at[i].ring.data_bytes;
    }
    return ht_channel_used_bytes(control) + 2 * largest_bytes <=
               ht_growth_allowance_bytes(budget_bytes) &&
           !ht_shm_crowds_program(ht_shm_space(), budget_bytes, 2 * largest_bytes);
}

bool roster_repair(struct roster *roster)
{
    struct ht_control *control = roster->channel->control;
    bool was_overwritten = false;

    for (size_t i = 0; i < roster->feeds.count; i++) {
        const struct feed *feed = &roster->feeds.at[i];

        if (atomic_load(&control->rings[feed->index]) != feed->entry.word) {
            atomic_store(&control->rings[feed->index], feed->entry.word);
            was_overwritten = true;
        }
    }
    for (size_t i = 0; i < roster->workers.count; i++) {
        const struct worker *worker = roster->workers.at[i];

        if (worker->serial && atomic_load(&worker->slot->session) != roster->session) {
            worker->slot->serial = worker->serial;
            atomic_store(&worker->slot->session, roster->session);
            was_overwritten = true;
        }
    }
    return was_overwritten;
}

void roster_release(struct roster *roster)
{
    size_t kept = 0;

    for (size_t i = 0; i < roster->feeds.count; i++) {
        struct feed *feed = &roster->feeds.at[i];

        if (feed->worker->is_behind || (!feed->retired && !feed->worker->gone_ns)) {
            roster->feeds.at[kept++] = *feed;
            continue;
        }
        ht_ring_unmap(&feed->ring);
        free_ring(roster->channel, feed->index);
        roster->is_fed[feed->index] = false;
    }
    roster->feeds.count = kept;
    kept = 0;
    for (size_t i = 0; i < roster->workers.count; i++) {
        struct worker *worker = roster->workers.at[i];

        if (!worker->gone_ns || worker->is_behind) {
            roster->workers.at[kept++] = worker;
            continue;
        }
        free_slot(roster->channel, (uint32_t)(worker - roster->by_slot));
        buffer_free(&worker->names);
        worker->slot = NULL;
    }
    roster->workers.count = kept;
}

void roster_sweep(const struct ht_channel *channel)
{
    for (uint32_t i = 0; i < HT_RINGS_MAX; i++) {
        if (atomic_load(&channel->control->rings[i]))
            free_ring(channel, i);
    }
    for (uint32_t i = 0; i < HT_PROCESSES_MAX; i++) {
        if (atomic_load(&channel->control->slots[i].session))
            free_slot(channel, i);
    }
    for (size_t i = 0; i < HT_LOSS_CAUSES; i++)
        atomic_store(&channel->control->unseated.lost[i], 0);
}
