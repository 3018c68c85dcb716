/* The recording calls: each is the one inlined encoder, specialised by the compiler. */
#define HOPTRACE_NO_INLINE
#include <errno.h>

#include "client/room.h"
#include "proto/hash.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define SPAN_KEY_MASK ((UINT64_C(1) << HT_SPAN_KEY_BITS) - 1)

/* Span keys come from the channel in blocks, so they are unique with no traffic per span. */
#define SPAN_BLOCK 256

#define SAME(kind) ((unsigned)HOPTRACE_##kind == (unsigned)HT_RECORD_##kind)
_Static_assert(SAME(MARK) && SAME(SENT) && SAME(RECEIVED) && SAME(GAUGE) && SAME(BEGIN) &&
                   SAME(END) && SAME(SPAN) && SAME(MEASURED),
               "a kind is its record type");
/* NOLINTNEXTLINE(misc-redundant-expression): that they are the same is the point */
_Static_assert(HOPTRACE_NO_CHUNK == HT_NO_VALUE && HOPTRACE_NO_ITEMS == HT_NO_VALUE, "one marker");

/* A span id is the epoch above the key, which lets a forked child disown its parent's spans. */
HT_INLINE bool is_of_epoch(uint64_t span_id, uint64_t ticket)
{
    return span_id >> HT_SPAN_KEY_BITS == (uint16_t)(ticket >> 32);
}

HT_INLINE size_t at_most(size_t value, size_t limit)
{
    return value < limit ? value : limit;
}

HT_INLINE size_t metadata_bytes(const struct hoptrace_record *record)
{
    size_t bytes = record->msgpack ? sizeof(struct ht_detail) + record->msgpack_bytes : 0;

    for (size_t i = 0; record->attrs && i < record->n_attrs; i++) {
        const hoptrace_attr *attr = &record->attrs[i];

        bytes += sizeof(struct ht_detail) + 8;
        if (UNLIKELY(attr->type == HOPTRACE_ATTR_TEXT && attr->value.text))
            bytes += strnlen(attr->value.text, HT_METADATA_MAX_BYTES);
    }
    return at_most(bytes, HT_METADATA_MAX_BYTES);
}

/* Cuts at a character's boundary. */
HT_INLINE size_t fitting_bytes(const char *text, size_t limit, uint8_t *flags)
{
    size_t bytes = strnlen(text, limit + 1);

    if (LIKELY(bytes <= limit))
        return bytes;
    *flags |= HT_RECORD_CUT;
    for (bytes = limit; bytes > 0 && limit - bytes < 3 && (text[bytes] & 0xc0) == 0x80;)
        bytes--;
    return bytes;
}

/* Ends what was kept of a long request id with a hash of the whole, which keeps such ids apart. */
__attribute__((cold)) static void end_with_hash(unsigned char *kept, size_t bytes, const char *id)
{
    uint64_t hash = ht_hash(0, id, strlen(id));
    unsigned char *at = kept + bytes;

    for (int digit = 0; digit < 16; digit++, hash >>= 4)
        *--at = (unsigned char)"0123456789abcdef"[hash & 15];
    *--at = '#';
    for (int dots = 0; dots < 3 || (dots < 6 && (id[at - kept] & 0xc0) == 0x80); dots++)
        *--at = '.';
}

HT_INLINE unsigned char *put_metadata(unsigned char *at, size_t room_bytes,
                                      const struct hoptrace_record *record, uint8_t *flags)
{
    const unsigned char *end = at + room_bytes;

    for (size_t i = 0; record->attrs && i < record->n_attrs; i++) {
        const hoptrace_attr *attr = &record->attrs[i];
        uint16_t key = (uint16_t)attr->key;

        if (UNLIKELY((size_t)(end - at) < sizeof(struct ht_detail) + 8)) {
            *flags |= HT_RECORD_CUT;
            break;
        }
        if (attr->type == HOPTRACE_ATTR_INT) {
            at = ht_detail_put(at, HT_DETAIL_INT, key, &attr->value, 8);
        } else if (attr->type == HOPTRACE_ATTR_SYMBOL) {
            at = ht_detail_put(at, HT_DETAIL_SYMBOL, key, &(uint16_t){(uint16_t)attr->value.symbol},
                               2);
        } else if (attr->type == HOPTRACE_ATTR_DOUBLE) {
            at = ht_detail_put(at, HT_DETAIL_DOUBLE, key, &attr->value, 8);
        } else if (attr->type == HOPTRACE_ATTR_TEXT && attr->value.text) {
            size_t limit = (size_t)(end - at) - sizeof(struct ht_detail);

            at = ht_detail_put(at, HT_DETAIL_TEXT, key, attr->value.text,
                               fitting_bytes(attr->value.text, limit, flags));
        } else {
            at = ht_detail_put(at, HT_DETAIL_SYMBOL, key, &(uint16_t){0}, 2); /* null */
        }
    }
    if (record->msgpack && record->msgpack_bytes) {
        if (record->msgpack_bytes <= HT_METADATA_MAX_BYTES &&
            sizeof(struct ht_detail) + record->msgpack_bytes <= (size_t)(end - at))
            return ht_detail_put(at, HT_DETAIL_MSGPACK, 0, record->msgpack, record->msgpack_bytes);
        *flags |= HT_RECORD_CUT;
    }
    return at;
}

HT_INLINE size_t batch_bytes(const struct hoptrace_record *record)
{
    size_t bytes = 0;

    for (size_t i = 0; record->request_ids && i < record->n_request_ids; i++) {
        if (record->request_ids[i])
            bytes +=
                sizeof(struct ht_detail) + strnlen(record->request_ids[i], HT_REQUEST_ID_MAX_BYTES);
    }
    return at_most(bytes, HT_BATCH_MAX_BYTES);
}

HT_INLINE unsigned char *put_batch(unsigned char *at, size_t room_bytes,
                                   const struct hoptrace_record *record, uint8_t *flags)
{
    const unsigned char *end = at + room_bytes;

    for (size_t i = 0; record->request_ids && i < record->n_request_ids; i++) {
        const char *member = record->request_ids[i];
        size_t bytes = member ? fitting_bytes(member, HT_REQUEST_ID_MAX_BYTES, flags) : 0;

        if (bytes && sizeof(struct ht_detail) + bytes > (size_t)(end - at)) {
            *flags |= HT_RECORD_CUT;
        } else if (bytes) {
            at = ht_detail_put(at, HT_DETAIL_MEMBER, 0, member, bytes);
            if (member[bytes])
                end_with_hash(at - bytes, bytes, member);
        }
    }
    return at;
}

HT_INLINE uint64_t take_span_id(struct ht_thread *thread)
{
    if (UNLIKELY(thread->spans_left == 0)) {
        uint64_t first = atomic_fetch_add_explicit(&thread->seat.channel.control->next_span,
                                                   SPAN_BLOCK, memory_order_relaxed);

        thread->next_span = thread->ticket >> 32 << HT_SPAN_KEY_BITS | (first & SPAN_KEY_MASK);
        thread->spans_left = SPAN_BLOCK;
    }
    thread->spans_left--;
    return ++thread->next_span;
}

HT_INLINE uint64_t innermost_open_span(struct ht_thread *thread)
{
    for (; thread->depth > 0; thread->depth--) {
        uint64_t id = __atomic_load_n(&thread->open[thread->depth - 1], __ATOMIC_RELAXED);

        if (id)
            return id;
    }
    return 0;
}

/* Spans that overlap, and do not nest, leave holes below the top. */
static uint64_t *find_hole(struct ht_thread *thread)
{
    for (size_t i = 0; i < HT_OPEN_SPANS_MAX; i++) {
        if (!__atomic_load_n(&thread->open[i], __ATOMIC_RELAXED))
            return &thread->open[i];
    }
    return NULL;
}

/* Fills in the key and the parent of a new span, and nests it. */
HT_INLINE hoptrace_span start_span(struct ht_thread *thread, const struct hoptrace_record *record,
                                   uint64_t *words)
{
    hoptrace_span span = {take_span_id(thread), NULL};
    uint64_t parent = 0;

    if (!(record->flags & HOPTRACE_HAS_PARENT)) {
        parent = innermost_open_span(thread);
        if (record->kind == HOPTRACE_BEGIN)
            span.place = LIKELY(thread->depth < HT_OPEN_SPANS_MAX) ? &thread->open[thread->depth++]
                                                                   : find_hole(thread);
        if (span.place)
            __atomic_store_n(span.place, span.id, __ATOMIC_RELAXED);
    } else if (is_of_epoch(record->parent.id, thread->ticket)) {
        parent = record->parent.id;
    }
    words[0] = span.id & SPAN_KEY_MASK;
    words[1] = parent & SPAN_KEY_MASK;
    return span;
}

HT_INLINE hoptrace_span put_words(struct ht_thread *thread, const struct hoptrace_record *record,
                                  uint64_t ended_id, uint64_t *words)
{
    switch (record->kind) {
    case HOPTRACE_SENT:
    case HOPTRACE_RECEIVED:
        words[0] = (uint64_t)record->chunk_id;
        break;
    case HOPTRACE_GAUGE:
        memcpy(words, &record->value, sizeof(record->value));
        break;
    case HOPTRACE_MEASURED:
        words[2] = (uint64_t)record->duration_ns;
        __attribute__((fallthrough));
    case HOPTRACE_END:
        words[0] = ended_id & SPAN_KEY_MASK;
        words[1] = (uint64_t)record->items;
        break;
    case HOPTRACE_SPAN:
        words[2] = (uint64_t)record->duration_ns;
        words[3] = (uint64_t)record->items;
        return start_span(thread, record, words);
    case HOPTRACE_BEGIN:
        return start_span(thread, record, words);
    default:
        break;
    }
    return (hoptrace_span){0};
}

HT_INLINE bool enter(enum ht_loss cause_if_busy)
{
    if (UNLIKELY(ht_local.busy)) {
        ht_process_count_loss(cause_if_busy, 1);
        return false;
    }
    ht_local.busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

HT_INLINE void leave(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    ht_local.busy = false;
}

HT_INLINE uint16_t stage_of(const struct hoptrace_record *record)
{
    if (ht_record_is_end(record->kind))
        return 0;
    return (uint16_t)(record->stage ? record->stage : ht_process_current_stage());
}

/* The most that each part of a record may take, and the header's flags so far. */
struct plan {
    size_t request_bytes;
    size_t batch_bytes;
    size_t metadata_bytes;
    size_t all_bytes;
    uint8_t flags;
};

HT_INLINE struct plan plan_record(const struct hoptrace_record *record)
{
    struct plan plan = {.flags = record->flags & HOPTRACE_TRUNCATED ? HT_RECORD_CUT : 0};

    if (record->flags & HOPTRACE_HAS_TIME)
        plan.flags |=
            record->flags & HOPTRACE_MONOTONIC ? HT_RECORD_MONOTONIC : HT_RECORD_WALL_TIME;
    plan.request_bytes = record->request_id ? strlen(record->request_id) : 0;
    if (UNLIKELY(plan.request_bytes > HT_REQUEST_ID_MAX_BYTES))
        plan.request_bytes =
            fitting_bytes(record->request_id, HT_REQUEST_ID_MAX_BYTES, &plan.flags);
    plan.batch_bytes = batch_bytes(record);
    plan.metadata_bytes = metadata_bytes(record);
    plan.all_bytes = ht_record_padded(
        sizeof(struct ht_record) + 8 * ht_record_words(record->kind) + plan.request_bytes +
        (record->device ? sizeof(struct ht_detail) : 0) + plan.batch_bytes + plan.metadata_bytes);
    return plan;
}

/* Writes what follows the words, and returns its end. */
HT_INLINE unsigned char *put_rest(unsigned char *at, const struct hoptrace_record *record,
                                  struct plan *plan)
{
    ht_copy_short(at, record->request_id, plan->request_bytes);
    if (UNLIKELY(plan->flags & HT_RECORD_CUT) && plan->request_bytes &&
        record->request_id[plan->request_bytes])
        end_with_hash(at, plan->request_bytes, record->request_id);
    at += plan->request_bytes;
    if (record->device)
        at = ht_detail_put(at, HT_DETAIL_DEVICE, (uint16_t)record->device, "", 0);
    at = put_batch(at, plan->batch_bytes, record, &plan->flags);
    return put_metadata(at, plan->metadata_bytes, record, &plan->flags);
}

HT_INLINE void publish(struct ht_thread *thread, size_t bytes, bool is_end)
{
    ht_local.room_bytes -= (int64_t)bytes;
    thread->head = ht_ring_after(thread->head, (struct ht_stretch){(uint32_t)bytes, !is_end});
    /* Pairs with the drain's acquire. Until this store, dying leaves no trace of the record. */
    atomic_store_explicit(&thread->ring.header->head, ht_seal(thread->head), memory_order_release);
}

/* Returns the span that the record begins, if it does. */
HT_INLINE hoptrace_span emit(const struct hoptrace_record *record, uint64_t ended_id)
{
    const bool is_end = ht_record_is_end(record->kind);
    uint32_t session = ht_process_session();
    hoptrace_span span = {0};
    struct ht_thread *thread;
    struct ht_record *header;
    struct plan plan;
    unsigned char *at;
    size_t bytes;

    if (!session || !enter(is_end ? HT_LOSS_SPAN_END : HT_LOSS_REENTRY))
        return span;
    plan = plan_record(record);
    thread = ht_local.thread;
    if (UNLIKELY(!thread || thread->ticket != ht_process_ticket(session) ||
                 (int64_t)plan.all_bytes > ht_local.room_bytes)) {
        thread = ht_room_make(plan.all_bytes, is_end);
        /* Joining may have begun a new epoch, in which this span never began. */
        if (!thread || (is_end && !is_of_epoch(ended_id, thread->ticket))) {
            leave();
            return span;
        }
    }

    header = (struct ht_record *)ht_ring_at(&thread->ring, thread->head);
    header->stamp = record->flags & HOPTRACE_HAS_TIME ? (uint64_t)record->timestamp_ns
                                                      : ht_clock_stamp(thread->clock);
    span = put_words(thread, record, ended_id, (uint64_t *)(header + 1));
    at = (unsigned char *)(header + 1) + 8 * ht_record_words(record->kind);
    bytes = (size_t)(put_rest(at, record, &plan) - (unsigned char *)header);
    header->bytes = (uint32_t)bytes;
    header->tid = thread->tid;
    header->name = (uint16_t)record->name;
    header->stage = stage_of(record);
    header->request_bytes = (uint16_t)plan.request_bytes;
    header->type = (uint8_t)record->kind;
    header->flags = plan.flags;
    publish(thread, ht_record_padded(bytes), is_end);
    leave();
    return span;
}

/* Takes the span out of its thread's nesting, and says whether this process began it. */
HT_INLINE bool close_span(hoptrace_span span)
{
    ht_thread_unnest(span);
    return span.id && is_of_epoch(span.id, ht_process_ticket(0));
}

void hoptrace_mark(hoptrace_name name, const char *request_id, const hoptrace_attr *attrs,
                   size_t n_attrs)
{
    emit(&(struct hoptrace_record){.kind = HOPTRACE_MARK,
                                   .name = name,
                                   .request_id = request_id,
                                   .attrs = attrs,
                                   .n_attrs = n_attrs},
         0);
}

hoptrace_span hoptrace_begin(hoptrace_name name, const char *request_id)
{
    return emit(
        &(struct hoptrace_record){.kind = HOPTRACE_BEGIN, .name = name, .request_id = request_id},
        0);
}

void hoptrace_end(hoptrace_span span, int64_t items, const hoptrace_attr *attrs, size_t n_attrs)
{
    if (close_span(span))
        emit(
            &(struct hoptrace_record){
                .kind = HOPTRACE_END, .items = items, .attrs = attrs, .n_attrs = n_attrs},
            span.id);
}

void hoptrace_gauge(hoptrace_name name, double value, const hoptrace_attr *attrs, size_t n_attrs)
{
    emit(&(struct hoptrace_record){.kind = HOPTRACE_GAUGE,
                                   .name = name,
                                   .value = value,
                                   .attrs = attrs,
                                   .n_attrs = n_attrs},
         0);
}

HT_INLINE void emit_hop(enum hoptrace_kind kind, hoptrace_name peer, const char *request_id,
                        int64_t chunk_id, const hoptrace_attr *attrs, size_t n_attrs)
{
    emit(&(struct hoptrace_record){.kind = kind,
                                   .name = peer,
                                   .request_id = request_id,
                                   .chunk_id = chunk_id,
                                   .attrs = attrs,
                                   .n_attrs = n_attrs},
         0);
}

void hoptrace_sent(hoptrace_name to_stage, const char *request_id, int64_t chunk_id,
                   const hoptrace_attr *attrs, size_t n_attrs)
{
    emit_hop(HOPTRACE_SENT, to_stage, request_id, chunk_id, attrs, n_attrs);
}

void hoptrace_received(hoptrace_name from_stage, const char *request_id, int64_t chunk_id,
                       const hoptrace_attr *attrs, size_t n_attrs)
{
    emit_hop(HOPTRACE_RECEIVED, from_stage, request_id, chunk_id, attrs, n_attrs);
}

void ht_emit_loss(enum ht_loss cause)
{
    int error = errno;

    if (!ht_process_session() || !enter(HT_LOSS_REENTRY))
        return;
    ht_thread_join(); /* so that the loss is counted under this process */
    errno = error;
    ht_process_count_loss(cause, 1);
    leave();
}

__attribute__((noinline)) static hoptrace_span emit_whole(const struct hoptrace_record *record,
                                                          uint64_t ended_id)
{
    return emit(record, ended_id);
}

/* Tells the compiler the kind, and that most fields are unused. */
HT_INLINE hoptrace_span emit_plain(enum hoptrace_kind kind, const struct hoptrace_record *record,
                                   uint64_t ended_id)
{
    return emit(&(struct hoptrace_record){.kind = kind,
                                          .flags = record->flags & HOPTRACE_HAS_PARENT,
                                          .name = record->name,
                                          .stage = record->stage,
                                          .request_id = record->request_id,
                                          .msgpack = record->msgpack,
                                          .msgpack_bytes = record->msgpack_bytes,
                                          .chunk_id = record->chunk_id,
                                          .parent = record->parent,
                                          .items = record->items},
                ended_id);
}

/* Bindings make all their calls through hoptrace_emit, so its usual records are specialised too. */
HT_INLINE hoptrace_span emit_any(const struct hoptrace_record *record, uint64_t ended_id)
{
    if (record->flags & ~(uint32_t)HOPTRACE_HAS_PARENT || record->attrs || record->request_ids ||
        record->device)
        return emit_whole(record, ended_id);
    switch (record->kind) {
    case HOPTRACE_MARK:
        return emit_plain(HOPTRACE_MARK, record, 0);
    case HOPTRACE_BEGIN:
        return emit_plain(HOPTRACE_BEGIN, record, 0);
    case HOPTRACE_END:
        return emit_plain(HOPTRACE_END, record, ended_id);
    default:
        return emit_whole(record, ended_id);
    }
}

void hoptrace_emit(const struct hoptrace_record *record)
{
    hoptrace_span span;

    /* This is the first layout, so nothing valid is shorter; a longer one's tail is ignored. */
    if (UNLIKELY(!record || record->size < sizeof(*record) || record->kind == HOPTRACE_REJECTED ||
                 record->kind > HOPTRACE_MEASURED)) {
        ht_emit_loss(HT_LOSS_BAD_CALL);
    } else if (ht_record_is_end(record->kind)) {
        if (record->span && close_span(*record->span))
            emit_any(record, record->span->id);
    } else {
        span = emit_any(record, 0);
        if (record->span)
            *record->span = span;
    }
}

bool hoptrace_enabled(void)
{
    return hoptrace_inline_enabled();
}

hoptrace_attr hoptrace_int(hoptrace_name key, int64_t value)
{
    return hoptrace_inline_int(key, value);
}

hoptrace_attr hoptrace_double(hoptrace_name key, double value)
{
    return hoptrace_inline_double(key, value);
}

hoptrace_attr hoptrace_text(hoptrace_name key, const char *value)
{
    return hoptrace_inline_text(key, value);
}

hoptrace_attr hoptrace_symbol(hoptrace_name key, hoptrace_name value)
{
    return hoptrace_inline_symbol(key, value);
}
