/* Keeps each worker's names while a segment loads, and makes an entry of each record. */
#include "collector/decoder.h"

#include <errno.h>

#include "collector/details.h"
#include "collector/timebase.h"
#include "storage/dictionary.h"
#include "storage/shapes.h"

enum {
    SEEN_MAX = 1 << 14,
    SEEN_DETAILS_MAX_BYTES = 256,
};

static const struct {
    const char *name;
    bool is_drop;
} worker_losses[HT_LOSS_CAUSES] = {
    [HT_LOSS_RING_FULL] = {"ring_full", true},
    [HT_LOSS_NO_MEMORY] = {"no_shared_memory", true},
    [HT_LOSS_REENTRY] = {"reentry", true},
    [HT_LOSS_BAD_CALL] = {"bad_call", true},
    [HT_LOSS_SPAN_END] = {"span_end", false},
    [HT_LOSS_LABEL] = {"label", false},
    [HT_LOSS_SHM_FULL] = {"shm_full", true},
    [HT_LOSS_SPOOL_FULL] = {"spool_full", true},
    [HT_LOSS_GPU_POOL_FULL] = {"gpu_pool_full", true},
    [HT_LOSS_GPU_CAPTURE] = {"gpu_capture", true},
    [HT_LOSS_GPU_ERROR] = {"gpu_error", true},
};

const char *decoder_loss_name(enum ht_loss cause)
{
    return worker_losses[cause].name;
}

/* What a record came to, for the next with the same type, name, stage and details. */
struct seen {
    uint32_t shape;
    int64_t chunk_id;
};

struct producer {
    uint64_t serial;
    uint32_t process; /* its row, or 0 until that is needed */
    struct name_table names;
    uint32_t number;
};

struct decoder {
    struct writer *writer;
    const struct recording *recording;
    struct dictionary serials; /* their numbers index `producers` */
    ARRAY(struct producer *) producers;
    struct dictionary seen_numbers; /* their numbers index `seen` */
    ARRAY(struct seen) seen;
    struct details details;
    struct buffer scratch;
    struct timebase timebase;
};

struct decoder *decoder_new(struct writer *writer, const struct recording *recording)
{
    struct decoder *decoder = allocate_zeroed(sizeof(*decoder));

    decoder->writer = writer;
    decoder->recording = recording;
    details_init(&decoder->details);
    return decoder;
}

void decoder_forget_shapes(struct decoder *decoder)
{
    dictionary_clear(&decoder->seen_numbers);
}

static void forget(struct producer **producer)
{
    if (*producer)
        name_table_free(&(*producer)->names);
    free(*producer);
    *producer = NULL;
}

static void forget_all(struct decoder *decoder)
{
    while (decoder->producers.count)
        forget(&decoder->producers.at[--decoder->producers.count]);
    dictionary_clear(&decoder->serials);
    decoder_forget_shapes(decoder);
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    forget_all(decoder);
    dictionary_free(&decoder->serials);
    array_free(&decoder->producers);
    dictionary_free(&decoder->seen_numbers);
    array_free(&decoder->seen);
    details_free(&decoder->details);
    buffer_free(&decoder->scratch);
    free(decoder);
}

void decoder_begin_segment(struct decoder *decoder, const struct ht_spool_header *header)
{
    forget_all(decoder);
    if (!decoder->timebase.count)
        timebase_init(&decoder->timebase, header);
}

static struct producer **find_producer(struct decoder *decoder, uint64_t serial)
{
    uint32_t number = dictionary_add(&decoder->serials, serial, TEXT(""));
    struct producer **producer;

    array_extend(&decoder->producers, number);
    producer = &decoder->producers.at[number - 1];
    if (!*producer) {
        *producer = allocate_zeroed(sizeof(**producer));
        (*producer)->number = number;
        (*producer)->serial = serial;
    }
    return producer;
}

static uint32_t process_of(struct decoder *decoder, struct producer *producer)
{
    if (!producer->process)
        producer->process = writer_process(decoder->writer, decoder->recording,
                                           (int64_t)(producer->serial & INT64_MAX), HT_NO_VALUE);
    return producer->process;
}

static void add_loss(struct decoder *decoder, uint64_t serial, const char *cause, int64_t count,
                     bool is_drop)
{
    uint32_t process = process_of(decoder, *find_producer(decoder, serial));

    writer_add_loss(decoder->writer, &(struct loss){process, text_of(cause), count, is_drop});
}

void decoder_note_unknown_loss(struct decoder *decoder, uint64_t process, const char *cause)
{
    add_loss(decoder, process, cause, HT_NO_VALUE, true);
}

static int64_t known(int64_t value)
{
    return value ? value : HT_NO_VALUE;
}

static void store_state(struct decoder *decoder, struct producer *producer,
                        const struct ht_process_state *state)
{
    struct process process = UNKNOWN_PROCESS;
    uint32_t id = process_of(decoder, producer);

    process.pid = known(state->pid);
    process.ppid = known(state->ppid);
    process.started_ns = known(state->started_ns);
    process.ended_ns = known(state->ended_ns);
    process.exited = state->exited;
    writer_describe_process(decoder->writer, id, &process);
    for (size_t i = 0; i < HT_LOSS_CAUSES; i++) {
        if (state->lost[i] && worker_losses[i].name)
            writer_set_loss(
                decoder->writer,
                &(struct loss){id, text_of(worker_losses[i].name),
                               state->lost[i] >> 52 ? HT_NO_VALUE : (int64_t)state->lost[i],
                               worker_losses[i].is_drop});
    }
    if (state->damaged_rings)
        decoder_note_unknown_loss(decoder, producer->serial, "damaged");
}

static void take_state(struct decoder *decoder, uint64_t serial, const void *payload, bool is_new)
{
    struct producer **producer = find_producer(decoder, serial);
    struct ht_process_state state;

    memcpy(&state, payload, sizeof(state));
    if (is_new)
        store_state(decoder, *producer, &state);
    if (state.last)
        forget(producer);
}

static void take_names(struct decoder *decoder, const struct ht_batch *batch, struct text log,
                       bool is_new)
{
    struct producer *producer = *find_producer(decoder, batch->process);
    struct process process = UNKNOWN_PROCESS;

    /* If this fails, the records that use the missing names are counted as they come. */
    name_table_extend(&producer->names, batch->offset, log);
    if (!is_new)
        return;
    decoder->scratch.count = 0;
    name_table_add_labels(&producer->names, &decoder->scratch);
    process.labels = buffer_text(&decoder->scratch);
    if (producer->names.command.count)
        process.command = buffer_text(&producer->names.command);
    writer_describe_process(decoder->writer, process_of(decoder, producer), &process);
}

static void take_anchors(struct decoder *decoder, struct text payload)
{
    struct ht_anchor anchor = {0};

    for (size_t at = 0; at + sizeof(anchor) <= payload.bytes; at += sizeof(anchor)) {
        memcpy(&anchor, payload.at + at, sizeof(anchor));
        timebase_add(&decoder->timebase, anchor);
    }
    if (anchor.wall_ns > 0 && time_is_storable(anchor.wall_ns))
        writer_set_clock(decoder->writer, anchor.wall_ns);
}

void decoder_take_description(struct decoder *decoder, const struct ht_batch *batch,
                              struct text payload, bool is_new)
{
    if (batch->type == HT_BATCH_NAMES)
        take_names(decoder, batch, payload, is_new);
    if (batch->type == HT_BATCH_PROCESS && payload.bytes >= sizeof(struct ht_process_state))
        take_state(decoder, batch->process, payload.at, is_new);
    if (batch->type == HT_BATCH_ANCHORS)
        take_anchors(decoder, payload);
}

static bool read_span_id(const struct decoder *decoder, int64_t key, int64_t *id)
{
    if (key < 0 || key >> HT_SPAN_KEY_BITS)
        return false;
    *id = key ? decoder->recording->span_base + key : 0;
    return true;
}

static bool read_time(struct decoder *decoder, const struct ht_record *header, int64_t *time_ns)
{
    *time_ns = (int64_t)header->stamp;
    if (header->flags & HT_RECORD_MONOTONIC) {
        if (__builtin_add_overflow(*time_ns, decoder->timebase.wall_offset_ns, time_ns))
            return false;
    } else if (!(header->flags & HT_RECORD_WALL_TIME) &&
               !timebase_convert(&decoder->timebase, header->stamp, time_ns)) {
        return false;
    }
    return time_is_storable(*time_ns);
}

/* Its stamp is the span's start, and the entry's time is to be the end. */
static bool read_measurement(int64_t duration_ns, struct entry *entry)
{
    entry->ending = duration_ns == HT_NO_VALUE ? ENDING_WITHDRAWN : ENDING_MEASURED;
    entry->duration_ns = duration_ns == HT_NO_VALUE ? 0 : duration_ns;
    if (entry->duration_ns < 0 || !time_is_storable(entry->duration_ns))
        return false;
    entry->time_ns += entry->duration_ns;
    return time_is_storable(entry->time_ns);
}

/* Fills in the time and the fields that depend on the record's type. */
static bool read_numbers(struct decoder *decoder, const struct ht_decoded *record,
                         struct entry *entry)
{
    const int64_t *words = record->words;
    bool is_given = record->header.flags & (HT_RECORD_WALL_TIME | HT_RECORD_MONOTONIC);
    bool is_whole = record->header.type == HT_RECORD_SPAN;

    if (!read_time(decoder, &record->header, &entry->time_ns) ||
        (record->header.type == HT_RECORD_MEASURED && !read_measurement(words[2], entry)))
        return false;
    switch (record->header.type) {
    case HT_RECORD_GAUGE:
        entry->kind = ENTRY_GAUGE;
        memcpy(&entry->value, words, sizeof(entry->value));
        return true;
    case HT_RECORD_END:
    case HT_RECORD_MEASURED:
        entry->kind = ENTRY_SPAN_END;
        entry->items = words[1];
        return words[0] && read_span_id(decoder, words[0], &entry->span);
    case HT_RECORD_BEGIN:
    case HT_RECORD_SPAN:
        if (is_whole && (words[2] < 0 || !time_is_storable(words[2])))
            return false;
        entry->kind = ENTRY_SPAN;
        entry->duration_ns = is_whole ? words[2] : HT_NO_VALUE;
        entry->items = is_whole ? words[3] : HT_NO_VALUE;
        entry->time_ns -= is_whole && !is_given ? words[2] : 0;
        return words[0] && read_span_id(decoder, words[0], &entry->span) &&
               read_span_id(decoder, words[1], &entry->parent) &&
               time_is_storable(entry->time_ns) &&
               time_is_storable(entry->time_ns + (is_whole ? words[2] : 0));
    default:
        return true;
    }
}

static int read_texts(struct decoder *decoder, const struct producer *producer,
                      const struct ht_decoded *record, const struct hop_event *hop,
                      struct entry *entry)
{
    struct text name;

    if (!name_table_find(&producer->names, record->header.name, &name) ||
        !name_table_find(&producer->names, record->header.stage, &entry->stage))
        return -ENOENT;
    entry->name = hop ? text_of(hop->name) : name.at ? name : TEXT("(unnamed)");
    if (!entry->stage.at)
        entry->stage = TEXT(UNKNOWN_STAGE);
    return details_decode(&decoder->details, &producer->names, record, hop, name, entry);
}

static void remember(struct decoder *decoder, uint64_t key, struct text details,
                     const struct entry *entry)
{
    uint32_t number;

    if (decoder->seen_numbers.entries.count == SEEN_MAX)
        dictionary_clear(&decoder->seen_numbers);
    number = dictionary_add(&decoder->seen_numbers, key, details);
    array_extend(&decoder->seen, number);
    decoder->seen.at[number - 1] = (struct seen){entry->shape, entry->chunk_id};
}

/* Returns the cause if the record cannot be stored. */
static const char *take_record(struct decoder *decoder, const struct producer *producer,
                               const struct ht_decoded *record, int *error)
{
    const struct ht_record *header = &record->header;
    struct text details = {(const char *)record->details.at,
                           (size_t)(record->details.end - record->details.at)};
    bool is_hop = header->type == HT_RECORD_SENT || header->type == HT_RECORD_RECEIVED;
    bool is_chunk = is_hop && record->words[0] != HT_NO_VALUE;
    /* A span's row holds its own metadata, so only one without details is like the last. */
    bool may_recur =
        details.bytes <= (header->type < HT_RECORD_BEGIN ? SEEN_DETAILS_MAX_BYTES : 0) &&
        !(header->flags & HT_RECORD_CUT) && !(is_chunk && record->words[0] < CHUNK_HASH_LIMIT);
    uint64_t key = (uint64_t)producer->number << 37 | (uint64_t)header->type << 33 |
                   (uint64_t)is_chunk << 32 | (uint64_t)header->name << 16 | header->stage;
    uint32_t seen = may_recur ? dictionary_find(&decoder->seen_numbers, key, details) : 0;
    struct entry entry = {.process = producer->process, .tid = header->tid};
    int result = 0;

    if (!read_numbers(decoder, record, &entry))
        return "bad_record";
    entry.request =
        text_sanitize((struct text){record->request_id, header->request_bytes}, &decoder->scratch);
    if (seen) {
        entry.shape = decoder->seen.at[seen - 1].shape;
        entry.chunk_id = is_chunk ? record->words[0] : decoder->seen.at[seen - 1].chunk_id;
    } else {
        result = read_texts(decoder, producer, record,
                            is_hop ? hop_event_for(header->type == HT_RECORD_SENT, is_chunk) : NULL,
                            &entry);
    }
    if (result)
        return result == -ENOENT ? "unknown_name" : "bad_record";
    result = writer_add(decoder->writer, &entry);
    if (result == -E2BIG)
        return "too_many_names";
    if (may_recur && !seen && (entry.shape || entry.kind == ENTRY_SPAN_END))
        remember(decoder, key, details, &entry);
    *error = result;
    return NULL;
}

void decoder_set_aside(struct decoder *decoder, struct batch_rest *rest)
{
    if (rest->records)
        add_loss(decoder, rest->process, "damaged", rest->records, true);
    /* The ring's head does not count span ends. */
    if (rest->reader.at < rest->reader.end)
        add_loss(decoder, rest->process, "bad_span_end", HT_NO_VALUE, false);
    rest->reader.at = rest->reader.end;
    rest->records = 0;
}

int decoder_take_records(struct decoder *decoder, struct batch_rest *rest, size_t limit)
{
    struct producer *producer = *find_producer(decoder, rest->process);
    struct ht_decoded record;
    int result = 1;
    int error = 0;

    process_of(decoder, producer);
    while (!error && limit-- > 0 && (result = ht_record_next(&rest->reader, &record)) > 0) {
        bool is_end = ht_record_is_end(record.header.type);
        /* More records than were published: this one is an overwritten end. */
        bool is_extra = !is_end && !rest->records;
        const char *cause = is_extra ? "" : take_record(decoder, producer, &record, &error);

        rest->records -= !is_end && !is_extra;
        if (cause && (is_end || is_extra))
            add_loss(decoder, rest->process, "bad_span_end", 1, false);
        else if (cause)
            add_loss(decoder, rest->process, cause, 1, true);
        else if (record.header.flags & HT_RECORD_CUT)
            add_loss(decoder, rest->process, "cut", 1, false);
    }
    /* Past a bad length there is no telling where records begin. */
    if (result < 0 || rest->reader.at == rest->reader.end)
        decoder_set_aside(decoder, rest);
    return error;
}
