/* One round: read the heads, write anchors, names and records, and only then advance the tails. */
#include "collector/drain.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "storage/failure.h"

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

static struct round_batch *add_batch(struct drain *drain, struct ht_batch header,
                                     const void *payload)
{
    struct round_batch *batch = array_push(&drain->batches);

    *batch = (struct round_batch){header, payload, false};
    return batch;
}

static void sample_feed(struct drain *drain, struct feed *feed)
{
    struct ht_ring_header *header = feed->ring.header;
    /* Each pairs with a release by the producer. In this order, a retired ring's head is final. */
    bool retired = atomic_load_explicit(&header->retired, memory_order_acquire) == 1;
    uint64_t head = atomic_load_explicit(&header->head, memory_order_acquire);
    uint64_t bytes = head - feed->tail;
    bool is_sound = bytes <= feed->ring.data_bytes && head % 8 == 0;
    unsigned percent = is_sound ? (unsigned)(100 * bytes / feed->ring.data_bytes) : 0;

    /* An overwritten head is put right by the producer's next record, if there is one. */
    feed->head = is_sound ? head : feed->tail;
    feed->retired = retired && is_sound;
    feed->worker->has_records |= feed->head != feed->tail;
    feed->worker->sampled.damaged_rings +=
        !is_sound && roster_is_last_round(drain->roster, feed->worker);
    if (percent > drain->fullest_percent)
        drain->fullest_percent = percent;
}

static void sample_worker(const struct roster *roster, struct worker *worker)
{
    const struct ht_slot *slot = worker->slot;
    int64_t exited_ns = atomic_load(&slot->exited_ns);

    worker->has_records = worker->in_round = false;
    worker->sampled = (struct ht_process_state){
        .pid = slot->pid,
        .ppid = slot->ppid,
        .started_ns = slot->started_ns,
        .ended_ns = worker->gone_ns && exited_ns ? exited_ns : worker->gone_ns,
        .last = worker->serial && roster_is_last_round(roster, worker),
        .damaged_rings = worker->damaged_rings};
    for (size_t i = 0; i < HT_LOSS_CAUSES; i++)
        worker->sampled.lost[i] = atomic_load_explicit(&slot->lost[i], memory_order_relaxed);
}

/* Names that cannot be read are left out, and the loader counts the records that needed them. */
static void add_names(struct drain *drain, struct worker *worker, uint32_t end)
{
    const struct roster *roster = drain->roster;
    struct ht_segment_name name = ht_channel_segment(
        roster->channel, roster->session, HT_SEGMENT_NAMES, (uint32_t)(worker - roster->by_slot));
    struct ht_batch header = {.type = HT_BATCH_NAMES,
                              .bytes = end - worker->spooled_names_bytes,
                              .process = worker->serial,
                              .offset = worker->spooled_names_bytes};
    void *names = allocate_zeroed(header.bytes);
    int fd = ht_segment_open(name.text, O_RDONLY);

    if (fd >= 0 && pread(fd, names, header.bytes, (off_t)header.offset) == header.bytes) {
        add_batch(drain, header, names)->owns_payload = true;
        worker->sampled_names_bytes = end;
    } else {
        free(names);
    }
    if (fd >= 0)
        close(fd);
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

static void gather(struct drain *drain)
{
    struct roster *roster = drain->roster;

    drain->fullest_percent = 0;
    for (size_t i = 0; i < roster->workers.count; i++)
        sample_worker(roster, roster->workers.at[i]);
    for (size_t i = 0; i < roster->feeds.count; i++)
        sample_feed(drain, &roster->feeds.at[i]);
    /* Taken after the heads, so that every record lies between this anchor and an earlier one. */
    drain->anchors[0] = drain->anchors[1];
    drain->anchors[1] = ht_clock_anchor(drain->header.clock);
    add_batch(drain, (struct ht_batch){.type = HT_BATCH_ANCHORS, .bytes = sizeof(drain->anchors)},
              drain->anchors);
    for (size_t i = 0; i < roster->workers.count; i++)
        describe_worker(drain, roster->workers.at[i]);
    for (const struct feed *feed = roster->feeds.at; feed < roster->feeds.at + roster->feeds.count;
         feed++) {
        if (feed->head != feed->tail)
            add_batch(drain,
                      (struct ht_batch){.type = HT_BATCH_RECORDS,
                                        .ring = feed->index,
                                        .bytes = (uint32_t)(feed->head - feed->tail),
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
    return 0;
}

static void advance(struct roster *roster)
{
    for (size_t i = 0; i < roster->feeds.count; i++) {
        struct feed *feed = &roster->feeds.at[i];

        feed->tail = feed->head;
        /* Pairs with the producer's acquire: it may now overwrite those bytes. */
        atomic_store_explicit(&feed->ring.header->tail, feed->tail, memory_order_release);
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

int drain_round(struct drain *drain)
{
    int error = 0;

    if (drain->needs_cut && ftruncate(drain->fd, drain->written.offset) < 0)
        return fail_errno("%s: cannot undo a failed write", drain->spool->path);
    drain->needs_cut = false;
    if (drain->written.offset >= SPOOL_SEGMENT_BYTES && (error = drain_next_segment(drain)))
        return error;
    gather(drain);
    if (drain->batches.count > 1)
        error = write_batches(drain);
    for (size_t i = 0; i < drain->batches.count; i++) {
        if (drain->batches.at[i].owns_payload)
            free((void *)drain->batches.at[i].payload);
    }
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
    for (size_t i = 0; roster && i < roster->feeds.count; i++) {
        struct feed *feed = &roster->feeds.at[i];

        if (feed->generation == batch->generation && batch->offset + batch->bytes > feed->tail) {
            feed->head = feed->tail = batch->offset + batch->bytes;
            atomic_store_explicit(&feed->ring.header->tail, feed->tail, memory_order_release);
        }
    }
}

int drain_take_over(const struct spool *spool, struct roster *roster, struct spool_position *end,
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
        if (batch.type == HT_BATCH_RECORDS)
            skip_spooled(roster, &batch);
    }
    if (result == SPOOL_END && ftruncate(fd, end->offset) < 0)
        result = fail_errno("%s: cannot cut a torn write", spool->path);
    close(fd);
    return result;
}
