/* One round: read the heads, write anchors, names and records, and only then advance the tails. */
#include "collector/drain.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "storage/failure.h"

enum {
    ROUND_MIN_BYTES = 256 << 10 /* the largest record fits */
};

/* The spool takes at most half of the disk space that it could. Were it to fill the disk, the
 * trace could not grow, and so the spool could never be emptied. */
static void find_limit(struct drain *drain)
{
    int64_t now_ns = ht_clock_ns(CLOCK_MONOTONIC);
    int64_t half_bytes;

    if (drain->limit_bytes && now_ns - drain->limit_found_ns < HT_SECOND / 2)
        return;
    drain->limit_found_ns = now_ns;
    half_bytes = filesystem_disk_of(drain->spool->path).free_bytes / 2 +
                 atomic_load(&drain->spool->bytes) / 2;
    drain->limit_bytes = half_bytes > SPOOL_LIMIT_MIN_BYTES ? half_bytes : SPOOL_LIMIT_MIN_BYTES;
    if (drain->limit_bytes > drain->spool_limit_bytes)
        drain->limit_bytes = drain->spool_limit_bytes;
}

/* Room is freed a segment at a time, so the limit holds several. */
static int64_t segment_bytes(const struct drain *drain)
{
    return drain->limit_bytes / 4 < SPOOL_SEGMENT_BYTES ? drain->limit_bytes / 4
                                                        : SPOOL_SEGMENT_BYTES;
}

/* For records; an eighth of the limit is kept for names and headers. The last round takes all,
 * since the rings end with it. */
static int64_t room_bytes(const struct drain *drain)
{
    if (drain->roster->closing)
        return INT64_MAX;
    return drain->limit_bytes - drain->limit_bytes / 8 - atomic_load(&drain->spool->bytes);
}

int drain_next_segment(struct drain *drain)
{
    int fd = spool_create_segment(drain->spool, drain->written.segment + 1, &drain->header);

    if (fd < 0)
        return fd;
    if (drain->fd >= 0)
        close(drain->fd);
    drain->fd = fd;
    drain->written = (struct spool_position){drain->written.segment + 1, sizeof(drain->header)};
    /* A segment repeats the names that it uses, so older ones can be deleted. */
    for (size_t i = 0; i < drain->roster->workers.count; i++) {
        drain->roster->workers.at[i]->described = false;
        drain->roster->workers.at[i]->spooled_names_bytes = 0;
    }
    return 0;
}

static void add_batch(struct drain *drain, struct ht_batch header, const void *payload)
{
    *array_push(&drain->batches) = (struct round_batch){header, payload};
}

static void sample_feed(struct drain *drain, struct feed *feed)
{
    struct ht_ring_header *header = feed->ring.header;
    /* Each pairs with a release by the producer. In this order, a retired ring's head is final. */
    bool retired = atomic_load_explicit(&header->retired, memory_order_acquire) == HT_RING_RETIRED;
    uint64_t head = ht_unseal(atomic_load_explicit(&header->head, memory_order_acquire));
    /* An overwritten head is put right by the producer's next record, if there is one. */
    bool is_sound = ht_ring_stretch(&feed->ring, feed->tail, head, &feed->taken);
    unsigned percent = (unsigned)(UINT64_C(100) * feed->taken.bytes / feed->ring.data_bytes);

    feed->retired = retired && is_sound;
    feed->worker->has_records |= feed->taken.bytes > 0;
    feed->worker->sampled.damaged_rings +=
        !is_sound && (feed->worker->gone_ns || drain->roster->closing);
    if (percent > drain->fullest_percent)
        drain->fullest_percent = percent;
}

/* Takes whole records up to `share_bytes`, or just one if that needs no more than `most_bytes`.
 * Past a bad record, the loader only counts, so any cut would do; but it must carry the count. */
static void shorten(struct feed *feed, int64_t share_bytes, int64_t most_bytes)
{
    const unsigned char *start = ht_ring_at(&feed->ring, feed->tail);
    struct ht_reader reader = {start, start + feed->taken.bytes};
    struct ht_stretch part = {0};
    struct ht_decoded record;
    int result;

    while ((result = ht_record_next(&reader, &record)) > 0 &&
           reader.at - start <= (part.bytes ? share_bytes : most_bytes))
        part = (struct ht_stretch){(uint32_t)(reader.at - start),
                                   part.records + !ht_record_is_end(record.header.type)};
    if (result > 0 && part.records <= feed->taken.records &&
        feed->taken.records - part.records <=
            (feed->taken.bytes - part.bytes) / sizeof(struct ht_record)) {
        feed->taken = part;
        feed->worker->has_old_ring_left |= feed->retired;
        feed->worker->is_behind = true;
    }
}

/* Shares the room among the rings, so that no thread starves. */
static void ration(struct drain *drain, int64_t room)
{
    struct roster *roster = drain->roster;
    int64_t wanted_bytes = 0;
    int64_t waiting = 0;

    for (size_t i = 0; i < roster->feeds.count; i++) {
        wanted_bytes += roster->feeds.at[i].taken.bytes;
        waiting += roster->feeds.at[i].taken.bytes > 0;
    }
    drain->is_at_limit = wanted_bytes > room;
    for (size_t i = 0; drain->is_at_limit && waiting; i++) {
        struct feed *feed = &roster->feeds.at[i];

        if (!feed->taken.bytes)
            continue;
        if (feed->worker->has_old_ring_left)
            feed->taken = (struct ht_stretch){0};
        else if (feed->taken.bytes > room / waiting)
            shorten(feed, room / waiting, room);
        if (feed->worker->is_behind) {
            feed->worker->sampled.last = false;
            feed->worker->sampled.ended_ns = 0;
        }
        room -= feed->taken.bytes;
        waiting--;
    }
}

static void sample_worker(struct drain *drain, struct worker *worker)
{
    const struct ht_slot *slot = worker->slot;
    int64_t exited_ns = atomic_load(&slot->exited_ns);

    worker->has_records = worker->in_round = worker->is_behind = worker->has_old_ring_left = false;
    worker->sampled = (struct ht_process_state){
        .pid = slot->pid,
        .ppid = slot->ppid,
        .started_ns = slot->started_ns,
        .ended_ns = worker->gone_ns && exited_ns ? exited_ns : worker->gone_ns,
        .last = worker->serial && roster_is_last_round(drain->roster, worker),
        .exited = worker->gone_ns && exited_ns,
        .damaged_rings = worker->damaged_rings};
    for (size_t i = 0; i < HT_LOSS_CAUSES; i++) {
        worker->sampled.lost[i] = atomic_load_explicit(&slot->lost[i], memory_order_relaxed);
        drain->loss_causes |= worker->sampled.lost[i] ? 1U << i : 0;
    }
}

/* Names that cannot be read are left out, and the loader counts the records that needed them. */
static void add_names(struct drain *drain, struct worker *worker, uint32_t end)
{
    const struct roster *roster = drain->roster;
    struct buffer *names = &worker->names;

    if (end > names->count) {
        struct ht_segment_name name =
            ht_channel_segment(roster->channel, roster->session, HT_SEGMENT_NAMES,
                               (uint32_t)(worker - roster->by_slot));
        size_t bytes = end - names->count;
        int fd = ht_segment_open(name.text, O_RDONLY);

        if (fd >= 0 &&
            pread(fd, buffer_room(names, bytes), bytes, (off_t)names->count) == (ssize_t)bytes)
            names->count = end;
        if (fd >= 0)
            close(fd);
    }
    if (names->count == worker->spooled_names_bytes)
        return;
    add_batch(drain,
              (struct ht_batch){.type = HT_BATCH_NAMES,
                                .bytes = (uint32_t)names->count - worker->spooled_names_bytes,
                                .process = worker->serial,
                                .offset = worker->spooled_names_bytes},
              names->at + worker->spooled_names_bytes);
    worker->sampled_names_bytes = (uint32_t)names->count;
}

static void describe_worker(struct drain *drain, struct worker *worker)
{
    /* Pairs with the worker's release. Read after the heads, it covers every name they use. */
    uint32_t names_bytes = atomic_load_explicit(&worker->slot->names_bytes, memory_order_acquire);
    bool changed = memcmp(&worker->sampled, &worker->spooled, sizeof(worker->sampled)) != 0;

    if (!worker->serial || names_bytes > HT_NAME_LOG_MAX_BYTES)
        names_bytes = 0;
    worker->in_round = changed || worker->has_records || names_bytes > worker->sampled_names_bytes;
    if (!worker->in_round)
        return;
    worker->sampled_names_bytes = worker->spooled_names_bytes;
    if (names_bytes > worker->spooled_names_bytes)
        add_names(drain, worker, names_bytes);
    worker->needs_state = changed || !worker->described;
}

static void gather(struct drain *drain, int64_t room)
{
    struct roster *roster = drain->roster;

    for (size_t i = 0; i < roster->workers.count; i++)
        sample_worker(drain, roster->workers.at[i]);
    /* Newest first: a thread that has begun a new ring has finished its old one. */
    for (size_t i = roster->feeds.count; i-- > 0;)
        sample_feed(drain, &roster->feeds.at[i]);
    ration(drain, room);
    /* Taken after the heads, so that every record lies between this anchor and an earlier one. */
    drain->anchors[0] = drain->anchors[1];
    drain->anchors[1] = ht_clock_anchor(drain->header.clock);
    add_batch(drain, (struct ht_batch){.type = HT_BATCH_ANCHORS, .bytes = sizeof(drain->anchors)},
              drain->anchors);
    for (size_t i = 0; i < roster->workers.count; i++)
        describe_worker(drain, roster->workers.at[i]);
    for (const struct feed *feed = roster->feeds.at; feed < roster->feeds.at + roster->feeds.count;
         feed++) {
        if (feed->taken.bytes)
            add_batch(drain,
                      (struct ht_batch){.type = HT_BATCH_RECORDS,
                                        .ring = feed->index,
                                        .bytes = feed->taken.bytes,
                                        .records = feed->taken.records,
                                        .process = feed->worker->serial,
                                        .generation = feed->generation,
                                        .offset = feed->tail},
                      ht_ring_at(&feed->ring, feed->tail));
    }
    for (size_t i = 0; i < roster->workers.count; i++) {
        const struct worker *worker = roster->workers.at[i];

        if (worker->in_round && worker->needs_state)
            add_batch(drain,
                      (struct ht_batch){.type = HT_BATCH_PROCESS,
                                        .bytes = sizeof(worker->sampled),
                                        .process = worker->serial},
                      &worker->sampled);
    }
    if (roster->closing)
        add_batch(drain, (struct ht_batch){.type = HT_BATCH_END}, "");
}

static int write_batches(struct drain *drain)
{
    int64_t bytes = 0;
    int error;

    drain->parts.count = 0;
    for (size_t i = 0; i < drain->batches.count; i++) {
        struct round_batch *batch = &drain->batches.at[i];

        ht_batch_seal(&batch->header, batch->payload);
        *array_push(&drain->parts) = (struct iovec){&batch->header, sizeof(batch->header)};
        *array_push(&drain->parts) = (struct iovec){(void *)batch->payload, batch->header.bytes};
        bytes += (int64_t)sizeof(batch->header) + batch->header.bytes;
    }
    error = io_write_all(drain->io, drain->fd, drain->parts.at, drain->parts.count,
                         drain->written.offset);
    if (error) {
        drain->needs_cut = ftruncate(drain->fd, drain->written.offset) < 0;
        return fail(-error, "%s: cannot write: %s", drain->spool->path, strerror(-error));
    }
    drain->written.offset += bytes;
    atomic_fetch_add(&drain->spool->bytes, bytes);
    return 0;
}

/* This also puts right what a worker may have overwritten. */
static void move_tail(struct feed *feed, uint64_t tail)
{
    struct ht_ring_header *header = feed->ring.header;

    feed->tail = tail;
    if (header->generation != ht_seal(feed->generation))
        header->generation = ht_seal(feed->generation);
    /* Pairs with the producer's acquire: it may now overwrite the bytes before the tail. */
    atomic_store_explicit(&header->tail, ht_seal(tail), memory_order_release);
}

static void advance(struct roster *roster)
{
    for (size_t i = 0; i < roster->feeds.count; i++) {
        struct feed *feed = &roster->feeds.at[i];

        move_tail(feed, ht_ring_after(feed->tail, feed->taken));
    }
    for (size_t i = 0; i < roster->workers.count; i++) {
        struct worker *worker = roster->workers.at[i];

        if (worker->in_round) {
            worker->spooled = worker->sampled;
            worker->spooled_names_bytes = worker->sampled_names_bytes;
            worker->described = true;
        }
    }
    roster_release(roster);
}

/* Each segment repeats the names, so they end one only if that is the way to make room. */
static bool is_segment_done(const struct drain *drain)
{
    int64_t names_bytes = 0;

    if (drain->written.offset < segment_bytes(drain))
        return false;
    for (size_t i = 0; i < drain->roster->workers.count; i++)
        names_bytes += drain->roster->workers.at[i]->spooled_names_bytes;
    return drain->written.offset - names_bytes >= segment_bytes(drain) ||
           room_bytes(drain) < ROUND_MIN_BYTES;
}

int drain_round(struct drain *drain)
{
    int64_t room;
    int error = 0;

    drain->fullest_percent = 0;
    if (drain->needs_cut && ftruncate(drain->fd, drain->written.offset) < 0)
        return fail_errno("%s: cannot undo a failed write", drain->spool->path);
    drain->needs_cut = false;
    find_limit(drain);
    if (is_segment_done(drain) && (error = drain_next_segment(drain)))
        return error;
    room = room_bytes(drain);
    drain->is_at_limit = room < ROUND_MIN_BYTES;
    if (drain->is_at_limit)
        return 0;
    gather(drain, room);
    if (drain->batches.count > 1)
        error = write_batches(drain);
    drain->batches.count = 0;
    if (!error)
        advance(drain->roster);
    return error;
}

void drain_free(struct drain *drain)
{
    if (drain->fd >= 0)
        close(drain->fd);
    drain->fd = -1;
    array_free(&drain->batches);
    array_free(&drain->parts);
}

static void skip_spooled(struct roster *roster, const struct ht_batch *batch)
{
    uint64_t end = ht_ring_after(batch->offset, (struct ht_stretch){batch->bytes, batch->records});

    for (size_t i = 0; i < roster->feeds.count; i++) {
        struct feed *feed = &roster->feeds.at[i];

        if (feed->generation == batch->generation && (int64_t)(end - feed->tail) > 0)
            move_tail(feed, end);
    }
}

/* The killed collector may have said its last of a worker, and not yet freed the slot. */
static void skip_described(struct roster *roster, uint64_t serial, struct text payload)
{
    struct ht_process_state state;

    if (payload.bytes != sizeof(state))
        return;
    memcpy(&state, payload.at, sizeof(state));
    for (size_t i = 0; state.ended_ns && i < roster->workers.count; i++) {
        struct worker *worker = roster->workers.at[i];

        if (worker->serial == serial && worker->gone_ns) {
            worker->gone_ns = state.ended_ns;
            worker->spooled = state;
            worker->sampled_names_bytes = UINT32_MAX;
        }
    }
}

int drain_take_over(struct spool *spool, struct roster *roster, struct spool_position *end,
                    bool *ended)
{
    CLEANUP(buffer_free) struct buffer payload = {0};
    struct ht_spool_header header;
    struct ht_batch batch;
    int fd = spool_open_segment(spool, end->segment, &header);
    int result;

    if (fd < 0)
        return fd;
    *ended = false;
    end->offset = header.header_bytes;
    while ((result = spool_read_batch(spool, fd, &end->offset, &batch, &payload)) > SPOOL_END) {
        *ended |= batch.type == HT_BATCH_END;
        if (roster && batch.type == HT_BATCH_RECORDS)
            skip_spooled(roster, &batch);
        if (roster && batch.type == HT_BATCH_PROCESS && result == SPOOL_BATCH)
            skip_described(roster, batch.process, buffer_text(&payload));
    }
    if (result == SPOOL_END && ftruncate(fd, end->offset) < 0)
        result = fail_errno("%s: cannot cut a torn write", spool->path);
    close(fd);
    spool_measure(spool);
    return result;
}
