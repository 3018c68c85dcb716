/* The recording calls. Each inlines an encoder for short records, which calls nothing and so saves
 * few registers, and leaves all others to one that measures, cuts and makes room. */
#define HOPTRACE_NO_INLINE
#include <errno.h>

#include "client/encode.h"
#include "client/room.h"

#define OUT_OF_LINE __attribute__((noinline)) static

#define SPAN_KEY_MASK ((UINT64_C(1) << HT_SPAN_KEY_BITS) - 1)

/* Span keys come from the channel in blocks, so they are unique with no traffic per span. */
#define SPAN_BLOCK 256

/* A large ring has left the cache by the time that its writer comes round again. */
#define PREFETCH_BYTES 1024

/* A record within these limits fits in SHORT_BYTES and its MessagePack, without being measured. */
enum {
    SHORT_ATTRS = 8,
    SHORT_MSGPACK_BYTES = 1024,
    SHORT_BYTES = 704,
};
_Static_assert(sizeof(struct ht_record) + 2 * sizeof(uint64_t) + HT_COPY_INLINE_MAX_BYTES +
                       SHORT_ATTRS * (sizeof(struct ht_detail) + HT_COPY_INLINE_MAX_BYTES) +
                       sizeof(struct ht_detail) + 7 <=
                   SHORT_BYTES,
               "the header, words, request id, details and padding");

#define SAME(kind) ((unsigned)HOPTRACE_##kind == (unsigned)HT_RECORD_##kind)
_Static_assert(SAME(MARK) && SAME(SENT) && SAME(RECEIVED) && SAME(GAUGE) && SAME(BEGIN) &&
                   SAME(END) && SAME(SPAN) && SAME(MEASURED),
               "a kind is its record type");
/* NOLINTNEXTLINE(misc-redundant-expression): that they are the same is the point */
_Static_assert(HOPTRACE_NO_CHUNK == HT_NO_VALUE && HOPTRACE_NO_ITEMS == HT_NO_VALUE, "one marker");

/* A span id is the epoch above the key, which lets a forked child disown its parent's spans. */
HT_INLINE bool is_of_epoch(uint64_t span_id, uint64_t ticket)
{
    return (uint16_t)(span_id >> HT_SPAN_KEY_BITS) == (uint16_t)(ticket >> 32);
}

HT_INLINE uint64_t take_span_id(struct ht_thread *thread)
{
    if (UNLIKELY(thread->last_span % SPAN_BLOCK == 0)) {
        uint64_t first = atomic_fetch_add_explicit(&thread->seat.channel.control->next_span,
                                                   SPAN_BLOCK, memory_order_relaxed);

        thread->last_span = thread->ticket >> 32 << HT_SPAN_KEY_BITS | (first & SPAN_KEY_MASK);
    }
    return ++thread->last_span;
}

/* Spans that overlap, and do not nest, leave holes below the top. */
HT_INLINE uint64_t *find_hole(struct ht_thread *thread, const uint64_t *top)
{
    for (uint64_t *place = &thread->open[1]; place < top; place++) {
        if (!__atomic_load_n(place, __ATOMIC_RELAXED))
            return place;
    }
    return NULL;
}

/* Returns the innermost open span, and gives `span`, if there is one, a place within that. */
HT_INLINE uint64_t nest(struct ht_thread *thread, hoptrace_span *span)
{
    uint64_t *top = thread->top;
    uint64_t innermost = __atomic_load_n(top, __ATOMIC_RELAXED);

    /* Most spans follow a sibling, which leaves one empty place. */
    if (LIKELY(!innermost)) {
        do
            innermost = __atomic_load_n(--top, __ATOMIC_RELAXED);
        while (UNLIKELY(!innermost));
    }
    if (span && LIKELY(top < &thread->open[HT_OPEN_SPANS_MAX]))
        __atomic_store_n(span->place = ++top, span->id, __ATOMIC_RELAXED);
    else if (span && (span->place = find_hole(thread, top)))
        __atomic_store_n(span->place, span->id, __ATOMIC_RELAXED);
    thread->top = top;
    return innermost;
}

/* Fills in the key and the parent of a new span. */
HT_INLINE hoptrace_span start_span(struct ht_thread *thread, const struct hoptrace_record *record,
                                   uint64_t *words)
{
    hoptrace_span span = {take_span_id(thread), NULL};
    uint64_t parent = 0;

    if (!(record->flags & HOPTRACE_HAS_PARENT))
        parent = nest(thread, record->kind == HOPTRACE_BEGIN ? &span : NULL);
    else if (is_of_epoch(record->parent.id, thread->ticket))
        parent = record->parent.id;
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

HT_INLINE bool enter(void)
{
    if (UNLIKELY(ht_local.busy))
        return false;
    ht_local.busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static bool enter_or_count(enum ht_loss cause)
{
    if (enter())
        return true;
    ht_process_count_loss(cause, 1);
    return false;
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

HT_INLINE unsigned char *after_words(struct ht_record *header, const struct hoptrace_record *record)
{
    return (unsigned char *)(header + 1) + 8 * ht_record_words(record->kind);
}

/* These are neighbours, so what is constant in them takes one store. */
HT_INLINE void put_shape(struct ht_record *header, size_t request_bytes, uint32_t kind,
                         uint8_t flags)
{
    header->request_bytes = (uint16_t)request_bytes;
    header->type = (uint8_t)kind;
    header->flags = flags;
}

/* Fills in the header and the words of a record whose rest is written, and hands it over. */
HT_INLINE hoptrace_span publish(struct ht_thread *thread, struct ht_record *header,
                                const unsigned char *end, const struct hoptrace_record *record,
                                uint64_t ended_id)
{
    hoptrace_span span = put_words(thread, record, ended_id, (uint64_t *)(header + 1));
    size_t bytes = (size_t)(end - (unsigned char *)header);

    header->bytes = (uint32_t)bytes;
    header->tid = thread->tid;
    header->name = (uint16_t)record->name;
    header->stage = stage_of(record);
    bytes = ht_record_padded(bytes);
    ht_local.next = (unsigned char *)header + bytes;
    __builtin_prefetch((unsigned char *)header + PREFETCH_BYTES, 1);
    thread->head = ht_ring_after(
        thread->head, (struct ht_stretch){(uint32_t)bytes, !ht_record_is_end(record->kind)});
    /* Pairs with the drain's acquire. Until this store, dying leaves no trace of the record. */
    atomic_store_explicit(&thread->ring.header->head, ht_seal(thread->head), memory_order_release);
    return span;
}

/* If so, the thread has its state too. */
HT_INLINE bool has_room(size_t bytes)
{
    return LIKELY((uintptr_t)ht_local.next + bytes <= ht_local.room_end);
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
    unsigned char *end;

    if (!session || !enter_or_count(is_end ? HT_LOSS_SPAN_END : HT_LOSS_REENTRY))
        return span;
    plan = plan_record(record);
    thread = ht_local.thread;
    if (!has_room(plan.all_bytes) || UNLIKELY(thread->ticket != ht_process_ticket(session))) {
        thread = ht_room_make(plan.all_bytes, is_end);
        /* Joining may have begun a new epoch, in which this span never began. */
        if (!thread || (is_end && !is_of_epoch(ended_id, thread->ticket))) {
            leave();
            return span;
        }
    }

    header = (struct ht_record *)ht_local.next;
    header->stamp = record->flags & HOPTRACE_HAS_TIME ? (uint64_t)record->timestamp_ns
                                                      : ht_clock_stamp(thread->clock);
    end = put_rest(after_words(header, record), record, &plan);
    put_shape(header, plan.request_bytes, record->kind, plan.flags);
    span = publish(thread, header, end, record, ended_id);
    leave();
    return span;
}

/* Texts take more registers, which every call would have to save, so they wait for a second try. */
enum texts {
    NO_TEXTS,
    WITH_TEXTS
};

/* `count` is not 0. Unrolled, the loop needs no register for its place or its end. */
HT_INLINE bool put_short_attrs(unsigned char **at, const hoptrace_attr *attrs, size_t count,
                               enum texts texts)
{
    if (UNLIKELY(count > SHORT_ATTRS))
        return false;
#pragma GCC unroll 8
    for (size_t i = 0; i < SHORT_ATTRS; i++) {
        if (UNLIKELY(!put_unless_text(at, &attrs[i])) &&
            (texts == NO_TEXTS || !put_short_text(at, &attrs[i])))
            return false;
        if (count == i + 1)
            break;
    }
    return true;
}

HT_INLINE bool put_short(const struct hoptrace_record *record, enum texts texts, uint64_t ended_id,
                         hoptrace_span *span)
{
    size_t request_bytes = record->request_id ? ht_short_text_bytes(record->request_id) : 0;
    struct ht_record *header = (struct ht_record *)ht_local.next;
    unsigned char *at;

    if (!has_room(SHORT_BYTES + record->msgpack_bytes) ||
        UNLIKELY(ht_local.thread->tsc_ticket != ht_process_ticket(ht_process_session())))
        return false;
    at = after_words(header, record);
    if (UNLIKELY(!ht_copy_inline(at, record->request_id, request_bytes)))
        return false;
    put_shape(header, request_bytes, record->kind, 0);
    at += request_bytes;
    if (record->n_attrs && LIKELY(record->attrs) &&
        !put_short_attrs(&at, record->attrs, record->n_attrs, texts))
        return false;
    if (record->msgpack && record->msgpack_bytes)
        at = ht_detail_put(at, HT_DETAIL_MSGPACK, 0, record->msgpack, record->msgpack_bytes);
    /* Last, or a record that is refused above would read the clock again on its next try. */
    header->stamp = ht_clock_stamp(HT_CLOCK_TSC);
    *span = publish(ht_local.thread, header, at, record, ended_id);
    return true;
}

/* For a record with no batch, device or time of its own. False if it is not short or
 * finds its thread unready; then nothing has changed. */
HT_INLINE bool try_short(const struct hoptrace_record *record, enum texts texts, uint64_t ended_id,
                         hoptrace_span *span)
{
    bool is_done;

    if (!HT_HAS_TSC || UNLIKELY(record->msgpack_bytes > SHORT_MSGPACK_BYTES) || !enter())
        return false;
    is_done = put_short(record, texts, ended_id, span);
    leave();
    return is_done;
}

/* Takes the span out of its thread's nesting, and says whether this process began it. */
HT_INLINE bool close_span(hoptrace_span span)
{
    ht_thread_unnest(span);
    return LIKELY(span.id && is_of_epoch(span.id, ht_process_ticket(0)));
}

/* These stand for their records in each function that has the arguments, so that the compiler knows
 * the other fields, and lays none out in memory. */
#define NAMED_RECORD                                     \
    (&(struct hoptrace_record){.kind = kind,             \
                               .name = name,             \
                               .request_id = request_id, \
                               .chunk_id = chunk_id,     \
                               .attrs = attrs,           \
                               .n_attrs = n_attrs})
#define END_RECORD              \
    (&(struct hoptrace_record){ \
        .kind = HOPTRACE_END, .items = items, .attrs = attrs, .n_attrs = n_attrs})

OUT_OF_LINE hoptrace_span emit_any_named(hoptrace_name name, const char *request_id,
                                         const hoptrace_attr *attrs, size_t n_attrs,
                                         int64_t chunk_id, enum hoptrace_kind kind)
{
    hoptrace_span span;

    return try_short(NAMED_RECORD, WITH_TEXTS, 0, &span) ? span : emit(NAMED_RECORD, 0);
}

HT_INLINE hoptrace_span emit_named(enum hoptrace_kind kind, hoptrace_name name,
                                   const char *request_id, int64_t chunk_id,
                                   const hoptrace_attr *attrs, size_t n_attrs)
{
    hoptrace_span span;

    if (LIKELY(try_short(NAMED_RECORD, NO_TEXTS, 0, &span)))
        return span;
    return emit_any_named(name, request_id, attrs, n_attrs, chunk_id, kind);
}

void hoptrace_mark(hoptrace_name name, const char *request_id, const hoptrace_attr *attrs,
                   size_t n_attrs)
{
    emit_named(HOPTRACE_MARK, name, request_id, 0, attrs, n_attrs);
}

void hoptrace_sent(hoptrace_name to_stage, const char *request_id, int64_t chunk_id,
                   const hoptrace_attr *attrs, size_t n_attrs)
{
    emit_named(HOPTRACE_SENT, to_stage, request_id, chunk_id, attrs, n_attrs);
}

void hoptrace_received(hoptrace_name from_stage, const char *request_id, int64_t chunk_id,
                       const hoptrace_attr *attrs, size_t n_attrs)
{
    emit_named(HOPTRACE_RECEIVED, from_stage, request_id, chunk_id, attrs, n_attrs);
}

OUT_OF_LINE hoptrace_span begin_any(hoptrace_name name, const char *request_id)
{
    return emit_named(HOPTRACE_BEGIN, name, request_id, 0, NULL, 0);
}

/* Without a request id, the record's length is a constant. */
hoptrace_span hoptrace_begin(hoptrace_name name, const char *request_id)
{
    const struct hoptrace_record bare = {.kind = HOPTRACE_BEGIN, .name = name};
    hoptrace_span span;

    if (LIKELY(!request_id && try_short(&bare, NO_TEXTS, 0, &span)))
        return span;
    return begin_any(name, request_id);
}

OUT_OF_LINE void emit_any_end(uint64_t id, int64_t items, const hoptrace_attr *attrs,
                              size_t n_attrs)
{
    if (!try_short(END_RECORD, WITH_TEXTS, id, &(hoptrace_span){0}))
        emit(END_RECORD, id);
}

void hoptrace_end(hoptrace_span span, int64_t items, const hoptrace_attr *attrs, size_t n_attrs)
{
    if (!close_span(span))
        return;
    if (UNLIKELY(n_attrs))
        emit_any_end(span.id, items, attrs, n_attrs);
    else if (UNLIKELY(!try_short(END_RECORD, NO_TEXTS, span.id, &(hoptrace_span){0})))
        emit_any_end(span.id, items, NULL, 0);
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

void ht_emit_loss(enum ht_loss cause)
{
    int error = errno;

    if (!ht_process_session() || !enter_or_count(HT_LOSS_REENTRY))
        return;
    ht_thread_join(); /* so that the loss is counted under this process */
    errno = error;
    ht_process_count_loss(cause, 1);
    leave();
}

OUT_OF_LINE hoptrace_span emit_whole(const struct hoptrace_record *record, uint64_t ended_id)
{
    return emit(record, ended_id);
}

/* Tells the compiler the kind, and that most fields are unused. */
HT_INLINE bool try_plain(enum hoptrace_kind kind, const struct hoptrace_record *record,
                         uint64_t ended_id, hoptrace_span *span)
{
    return record->kind == kind &&
           try_short(&(struct hoptrace_record){.kind = kind,
                                               .flags = record->flags & HOPTRACE_HAS_PARENT,
                                               .name = record->name,
                                               .stage = record->stage,
                                               .request_id = record->request_id,
                                               .msgpack = record->msgpack,
                                               .msgpack_bytes = record->msgpack_bytes,
                                               .chunk_id = record->chunk_id,
                                               .parent = record->parent,
                                               .items = record->items},
                     NO_TEXTS, ended_id, span);
}

/* Bindings make all their calls through hoptrace_emit, so its usual records are specialised too. */
HT_INLINE hoptrace_span emit_any(const struct hoptrace_record *record, uint64_t ended_id)
{
    hoptrace_span span;

    if (!(record->flags & ~(uint32_t)HOPTRACE_HAS_PARENT || record->attrs || record->request_ids ||
          record->device) &&
        (try_plain(HOPTRACE_MARK, record, 0, &span) ||
         try_plain(HOPTRACE_BEGIN, record, 0, &span) ||
         try_plain(HOPTRACE_END, record, ended_id, &span) ||
         try_plain(HOPTRACE_SENT, record, 0, &span) ||
         try_plain(HOPTRACE_RECEIVED, record, 0, &span)))
        return span;
    return emit_whole(record, ended_id);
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
