/* Commits rows with their spool position, so any failure is mended by starting again from there. */
#include "collector/loader.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/cadence.h"
#include "collector/decoder.h"
#include "storage/failure.h"

#define RETRY_NS HT_SECOND
#define YIELD_NS (5 * HT_MS)

enum {
    STRIDE_RECORDS = 4096,
    YIELDS_PER_STRIDE_MAX = 8,
};

struct loader {
    struct loader_options options;
    pthread_t thread;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct spool_position written;
    int64_t written_ns;
    bool stopping;
    _Atomic int64_t yield_until_ns;
    _Atomic unsigned blind_spots;
    _Atomic bool spool_has_room;
    _Atomic bool is_stuck;

    /* The rest belongs to the thread, and after it has stopped to loader_finish. */
    struct writer *writer;
    struct recording recording;
    struct decoder *decoder;
    struct spool_position next; /* behind recording.loaded while names are read again */
    int fd;
    struct buffer payload;
    int64_t kept_segment;
    struct cadence cadence;
    int64_t heard_ns; /* when the spool was as long as the thread knows it to be */
    unsigned heard_blind_spots;
    unsigned stored_blind_spots;
    bool is_caught_up;
    bool has_warned_of_disk;
    bool has_news;
    bool has_failed_sync; /* as the last writer's journal had it */
    const struct progress *progress;
};

static bool is_before(struct spool_position a, struct spool_position b)
{
    return a.segment != b.segment ? a.segment < b.segment : a.offset < b.offset;
}

static void close_segment(struct loader *loader)
{
    if (loader->fd >= 0)
        close(loader->fd);
    loader->fd = -1;
}

static void drop_writer(struct loader *loader)
{
    close_segment(loader);
    decoder_free(loader->decoder);
    if (loader->writer)
        loader->has_failed_sync = journal_has_failed_sync(writer_journal(loader->writer));
    writer_close(loader->writer);
    loader->decoder = NULL;
    loader->writer = NULL;
}

/* Picks up from the last commit. */
static int take_up(struct loader *loader)
{
    int64_t last;
    int error = 0;

    if (loader->decoder)
        return 0;
    if (!loader->writer) {
        error = writer_open(&loader->writer, loader->options.trace_path, WRITER_LIVE);
        if (error)
            return error;
        writer_journal(loader->writer)->has_failed_sync = loader->has_failed_sync;
        error = writer_find_recording(loader->writer, &loader->recording);
    }
    if (!error)
        error = writer_go_live(loader->writer, &loader->recording, loader->options.retention,
                               loader->options.log_limit_bytes);
    if (error)
        return error;
    spool_segments(loader->options.spool, &loader->kept_segment, &last);
    loader->next = (struct spool_position){loader->recording.loaded.segment, 0};
    if (loader->next.segment < loader->kept_segment)
        loader->next.segment = loader->kept_segment;
    loader->decoder = decoder_new(loader->writer, &loader->recording);
    loader->stored_blind_spots = 0;
    loader->cadence.loaded_bytes = loader->cadence.aside_bytes = 0;
    loader->has_news = true;
    return 0;
}

/* When behind, it loads on during most of a checkpoint, and leaves the rest to the next commit. */
static int checkpoint(struct loader *loader)
{
    struct journal *journal = writer_journal(loader->writer);
    bool has_left_segment = loader->recording.loaded.segment > loader->kept_segment;

    if (!loader->is_caught_up && atomic_load(&loader->spool_has_room) &&
        journal_start_checkpoint(journal)) {
        loader->has_news = true;
        return 0;
    }
    if (has_left_segment) {
        int error = journal_make_durable(journal);

        if (error)
            return error;
        loader->kept_segment = loader->recording.loaded.segment;
        spool_remove_segments(loader->options.spool, loader->kept_segment);
    } else if (journal_wants_checkpoint(journal)) {
        journal_checkpoint(journal);
    }
    return 0;
}

static int commit(struct loader *loader)
{
    static const char *const causes[BLIND_SPOTS] = {"rings_gone",      "spool_gone",
                                                    "channel_gone",    "other_version",
                                                    "channel_damaged", "trace_gone"};
    unsigned spots = atomic_load(&loader->blind_spots);
    bool had_news = loader->cadence.loaded_bytes || loader->is_caught_up;
    int error;

    for (unsigned spot = 0; spot < BLIND_SPOTS; spot++) {
        if (spots & ~loader->stored_blind_spots & 1U << spot)
            decoder_note_unknown_loss(loader->decoder, 0, causes[spot]);
    }
    loader->stored_blind_spots = spots;
    error = writer_commit(loader->writer, &loader->recording);
    if (writer_outcome(loader->writer).has_swept)
        decoder_forget_shapes(loader->decoder);
    if (writer_outcome(loader->writer).is_for_disk && !loader->has_warned_of_disk) {
        loader->has_warned_of_disk = true;
        loader->options.notice(
            "warning: the disk is nearly full, so the oldest events expire early");
    }
    cadence_note_commit(&loader->cadence, loader->is_caught_up ? loader->heard_ns : 0);
    loader->has_news = false;
    if (!error)
        error = checkpoint(loader);
    if (!error && had_news && atomic_exchange(&loader->is_stuck, false))
        loader->options.notice("loading goes on");
    return error;
}

static struct batch_rest rest_of(const struct loader *loader, const struct ht_batch *batch)
{
    const unsigned char *start = (const unsigned char *)loader->payload.at;

    return (struct batch_rest){
        batch->process, {start, start + loader->payload.count}, batch->records};
}

static int load_records(struct loader *loader, const struct ht_batch *batch)
{
    struct batch_rest rest = rest_of(loader, batch);
    int error = 0;

    while (!error && (rest.reader.at < rest.reader.end || rest.records)) {
        for (int yields = 0; yields < YIELDS_PER_STRIDE_MAX &&
                             ht_clock_ns(CLOCK_MONOTONIC) < atomic_load(&loader->yield_until_ns);
             yields++)
            ht_clock_sleep(YIELD_NS);
        error = decoder_take_records(loader->decoder, &rest, STRIDE_RECORDS);
    }
    return error;
}

static void set_aside(struct loader *loader, const struct ht_batch *batch)
{
    struct batch_rest rest = rest_of(loader, batch);

    if (batch->type == HT_BATCH_RECORDS)
        decoder_set_aside(loader->decoder, &rest);
    else
        decoder_note_unknown_loss(loader->decoder, batch->process, "damaged");
}

static int open_segment(struct loader *loader)
{
    struct ht_spool_header header;

    loader->fd = spool_open_segment(loader->options.spool, loader->next.segment, &header);
    if (loader->fd < 0)
        return loader->fd;
    loader->next.offset = header.header_bytes;
    decoder_begin_segment(loader->decoder, &header);
    return 0;
}

/* Nothing more can be read of what the segment should hold, so move past it. */
static void leave_segment(struct loader *loader, struct spool_position written)
{
    struct stat status;
    bool is_last = loader->next.segment == written.segment;

    if (is_last || (fstat(loader->fd, &status) == 0 && status.st_size != loader->next.offset))
        decoder_note_unknown_loss(loader->decoder, 0, "damaged");
    if (is_last) {
        loader->next = written;
        return;
    }
    close_segment(loader);
    loader->next = (struct spool_position){loader->next.segment + 1, 0};
}

static int load_batch(struct loader *loader, struct spool_position written)
{
    bool is_new = !is_before(loader->next, loader->recording.loaded);
    struct ht_batch batch;
    int error = 0;
    int result;

    if (loader->fd < 0)
        return open_segment(loader);
    result = spool_read_batch(loader->options.spool, loader->fd, &loader->next.offset, &batch,
                              &loader->payload);
    if (result == SPOOL_END)
        leave_segment(loader, written);
    else if (result == SPOOL_DAMAGED_BATCH && is_new)
        set_aside(loader, &batch);
    else if (result == SPOOL_BATCH && batch.type != HT_BATCH_RECORDS)
        decoder_take_description(loader->decoder, &batch, buffer_text(&loader->payload), is_new);
    else if (result == SPOOL_BATCH && is_new)
        error = load_records(loader, &batch);
    if (is_new) {
        loader->cadence.loaded_bytes += result > SPOOL_END ? batch.bytes : 0;
        loader->recording.loaded = loader->next;
    }
    loader->has_news = true;
    return result < 0 ? result : error;
}

static bool is_stopping(struct loader *loader)
{
    bool stopping;

    pthread_mutex_lock(&loader->mutex);
    stopping = loader->stopping;
    pthread_mutex_unlock(&loader->mutex);
    return stopping;
}

static int64_t progress_of(struct spool_position position)
{
    return position.segment * SPOOL_SEGMENT_BYTES +
           (position.offset < SPOOL_SEGMENT_BYTES ? position.offset : SPOOL_SEGMENT_BYTES);
}

/* Each commit rewrites the pages that are being filled, so it waits unless the drain may soon need
 * the room of the segments that have been left behind. */
static bool should_free_segments(const struct loader *loader)
{
    return loader->recording.loaded.segment > loader->kept_segment &&
           !atomic_load(&loader->spool_has_room);
}

static int commit_midway_if_due(struct loader *loader)
{
    struct journal *journal = writer_journal(loader->writer);

    if (is_before(loader->next, loader->recording.loaded))
        return 0;
    if (should_free_segments(loader) || journal_awaits_checkpoint(journal) ||
        cadence_is_overdue(&loader->cadence, journal->limit_bytes))
        return commit(loader);
    if (!cadence_wants_commit_aside(&loader->cadence))
        return 0;
    loader->cadence.aside_bytes = loader->cadence.loaded_bytes;
    return writer_start_commit(loader->writer, &loader->recording);
}

/* A commit aside never fills it, and has the journal's figures to itself until the next full one.
 */
static bool is_log_full(const struct loader *loader)
{
    return !loader->cadence.aside_bytes && journal_is_full(writer_journal(loader->writer));
}

/* With `may_pause`, stops short rather than let the write-ahead log pass its limit. */
static int catch_up(struct loader *loader, struct spool_position written, bool may_pause)
{
    int error = take_up(loader);
    int64_t origin = progress_of(loader->next);

    loader->is_caught_up = false;
    /* Once asked to stop, the thread leaves the rest to its caller, who can show progress. */
    while (!error && is_before(loader->next, written) && !is_stopping(loader) &&
           !(may_pause && is_log_full(loader))) {
        error = load_batch(loader, written);
        if (!error)
            error = commit_midway_if_due(loader);
        progress_update(loader->progress, "loading the spool",
                        (uint64_t)(progress_of(loader->next) - origin),
                        (uint64_t)(progress_of(written) - origin));
    }
    loader->is_caught_up = !is_before(loader->next, written);
    return error;
}

static int64_t next_commit_ns(const struct loader *loader)
{
    int64_t earliest_ns = cadence_earliest_ns(&loader->cadence);
    int64_t retry_ns = loader->cadence.committed_ns + RETRY_NS;
    bool has_news =
        loader->has_news || atomic_load(&loader->blind_spots) != loader->stored_blind_spots;
    int64_t due_ns =
        has_news ? cadence_news_due_ns(&loader->cadence) : writer_next_due_ns(loader->writer);

    if (writer_journal(loader->writer)->owes_checkpoint && due_ns > retry_ns)
        due_ns = retry_ns;
    return due_ns > earliest_ns ? due_ns : earliest_ns;
}

/* Sleeps until the deadline or, if `for_news`, until the spool grows. False when asked to stop. */
static bool wait_until(struct loader *loader, int64_t deadline_ns, bool for_news,
                       struct spool_position *written)
{
    struct timespec deadline = {deadline_ns / HT_SECOND, deadline_ns % HT_SECOND};
    unsigned spots = loader->heard_blind_spots;
    bool running;

    pthread_mutex_lock(&loader->mutex);
    while (!loader->stopping &&
           !(for_news && (is_before(*written, loader->written) ||
                          atomic_load(&loader->blind_spots) != spots)) &&
           pthread_cond_timedwait(&loader->changed, &loader->mutex, &deadline) == 0)
        ;
    *written = loader->written;
    loader->heard_ns = loader->written_ns;
    loader->heard_blind_spots = atomic_load(&loader->blind_spots);
    running = !loader->stopping;
    pthread_mutex_unlock(&loader->mutex);
    return running;
}

static void notice(const struct loader *loader, const char *cause, const char *consequence)
{
    CLEANUP(buffer_free) struct buffer message = {0};

    buffer_printf(&message, "warning: %s%s", cause, consequence);
    loader->options.notice(buffer_string(&message));
}

static void get_stuck(struct loader *loader)
{
    if (!atomic_load(&loader->is_stuck))
        notice(loader, failure_message(), "; events wait in the spool until that is mended");
    atomic_store(&loader->is_stuck, true);
}

/* Returns when to come back, if the spool does not grow before. */
static int64_t take_turn(struct loader *loader, struct spool_position written)
{
    int error = catch_up(loader, written, true);

    if (!error && is_log_full(loader)) {
        if (journal_empty(writer_journal(loader->writer)))
            get_stuck(loader);
        return 0;
    }
    if (!error && !is_before(loader->next, loader->recording.loaded) &&
        ht_clock_ns(CLOCK_MONOTONIC) >= next_commit_ns(loader))
        error = commit(loader);
    if (!error)
        return next_commit_ns(loader);
    get_stuck(loader);
    drop_writer(loader);
    return ht_clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
}

static void *follow(void *argument)
{
    struct loader *loader = argument;
    struct spool_position written = {0};

    for (int64_t deadline_ns = 0; wait_until(loader, deadline_ns, loader->writer, &written);)
        deadline_ns = take_turn(loader, written);
    return NULL;
}

static void free_loader(struct loader *loader)
{
    drop_writer(loader);
    buffer_free(&loader->payload);
    pthread_cond_destroy(&loader->changed);
    pthread_mutex_destroy(&loader->mutex);
    free(loader);
}

int loader_start(struct loader **result, const struct loader_options *options)
{
    struct loader *loader = allocate_zeroed(sizeof(*loader));
    pthread_condattr_t attributes;
    sigset_t all;
    sigset_t saved;
    int error;

    loader->options = *options;
    loader->writer = options->writer;
    loader->recording = options->recording;
    loader->written = options->written;
    loader->cadence.is_shared = options->spool->filesystem.shared_kind;
    loader->cadence.has_retention = options->retention.age_ns || options->retention.max_bytes;
    loader->fd = -1;
    pthread_mutex_init(&loader->mutex, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&loader->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    error = pthread_create(&loader->thread, NULL, follow, loader);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error) {
        free_loader(loader);
        return fail(error, "cannot start the loader's thread: %s", strerror(error));
    }
    pthread_setname_np(loader->thread, "hoptrace-loader");
    *result = loader;
    return 0;
}

void loader_announce(struct loader *loader, struct spool_position written, struct drain_state drain)
{
    atomic_store(&loader->spool_has_room, drain.spool_has_room);
    if (drain.rings_are_filling)
        atomic_store(&loader->yield_until_ns, ht_clock_ns(CLOCK_MONOTONIC) + 4 * YIELD_NS);
    pthread_mutex_lock(&loader->mutex);
    if (is_before(loader->written, written)) {
        loader->written = written;
        loader->written_ns = ht_clock_ns(CLOCK_MONOTONIC);
        pthread_cond_signal(&loader->changed);
    }
    pthread_mutex_unlock(&loader->mutex);
}

bool loader_is_stuck(const struct loader *loader)
{
    return atomic_load(&loader->is_stuck);
}

void loader_note(struct loader *loader, enum blind_spot spot)
{
    pthread_mutex_lock(&loader->mutex);
    if (!(atomic_fetch_or(&loader->blind_spots, 1U << spot) & 1U << spot))
        pthread_cond_signal(&loader->changed);
    pthread_mutex_unlock(&loader->mutex);
}

static int commit_within_retention(struct loader *loader)
{
    int error;

    while (!(error = commit(loader)) && writer_outcome(loader->writer).is_expiring)
        ;
    return error;
}

static int finish(struct loader *loader, int64_t ended_ns)
{
    int error = catch_up(loader, loader->written, false);

    if (!error)
        error = commit_within_retention(loader);
    /* Pairs take room too. */
    if (!error) {
        writer_settle(loader->writer, loader->progress);
        error = commit_within_retention(loader);
    }
    if (!error && ended_ns)
        error = writer_finish(loader->writer, ended_ns, true, loader->progress);
    return error;
}

int loader_finish(struct loader *loader, int64_t ended_ns, const struct progress *progress)
{
    int error;

    pthread_mutex_lock(&loader->mutex);
    loader->stopping = true;
    pthread_cond_signal(&loader->changed);
    pthread_mutex_unlock(&loader->mutex);
    pthread_join(loader->thread, NULL);
    loader->stopping = false;
    atomic_store(&loader->is_stuck, false);
    loader->progress = progress;
    atomic_store(&loader->yield_until_ns, 0);
    error = finish(loader, ended_ns);
    if (!error && ended_ns)
        error = journal_make_durable(writer_journal(loader->writer));
    if (!error && ended_ns) {
        if (journal_end(writer_journal(loader->writer)))
            notice(loader, failure_message(), "");
        spool_remove_segments(loader->options.spool, INT64_MAX);
    }
    free_loader(loader);
    return error;
}
