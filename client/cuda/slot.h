/* A pooled pair of timing events, with the record that is emitted once the GPU has passed both. */
#pragma once

#include "client/cuda/context.h"

/* The metadata keys and event names of this folder. */
enum ht_cuda_word {
    HT_WORD_STREAM,
    HT_WORD_LAUNCH_DELAY,
    HT_WORD_CLOCK_ERROR,
    HT_WORD_SENT,
    HT_WORD_RECEIVED,
    HT_WORD_TO_STAGE,
    HT_WORD_FROM_STAGE,
    HT_WORD_CHUNK_ID,
    HT_WORD_SIZE,
    HT_WORD_QUEUE,
    HT_WORD_OPEN,
    HT_WORD_GPU_WAIT,
    HT_WORD_BACKLOG,
    HT_WORD_DEVICE,
    HT_WORD_USED,
    HT_WORD_TOTAL,
    HT_WORDS,
};

/* A copy of a record and of all that it points to, with room for attributes of ours in front. */
struct ht_kept_record {
    struct hoptrace_record record;
    void *memory;
    size_t capacity_bytes;
};

/* Never freed. It passes from the pool to a recording thread, to the resolver, and back. */
struct hoptrace_cuda_slot {
    struct ht_cuda_context *context;
    struct hoptrace_cuda_slot *sibling; /* of all in the context */
    struct hoptrace_cuda_slot *next;    /* in the pool, or in the resolver's queue */
    struct CUevent_st *start, *end;
    struct CUstream_st *stream;
    uintptr_t stream_owner;
    int64_t launch_ns; /* just before `start` was recorded */
    /* While its span is open. Released by the begin; acquired by the resolver, which may then
     * place the start, and by the end, which takes the slot by clearing it. */
    _Atomic uint64_t open_id;
    hoptrace_span span;
    struct ht_kept_record kept;
    /* Emits the record. The duration is HOPTRACE_NEVER_TIMED if the events will never tell. */
    void (*finish)(struct hoptrace_cuda_slot *slot, int64_t duration_ns);
    bool has_failed;
    uint64_t turn; /* its place in the queue */

    struct ht_placement placement; /* of `start`, by the resolver alone; its time is 0 until then */
};

#pragma GCC visibility push(hidden)

hoptrace_name ht_cuda_word(enum ht_cuda_word word);

/* NULL if there is none, and the loss has then been counted. */
struct hoptrace_cuda_slot *ht_slot_take(struct ht_cuda_visit *visit);
void ht_slot_give_back(struct hoptrace_cuda_slot *slot);

/* The context's slots, linked by `sibling`. */
struct hoptrace_cuda_slot *ht_slots_of(struct ht_cuda_context *context);
bool ht_slots_are_in_use(void);

/* Keeps the request id and the metadata. If memory runs out, the copy is marked as cut. */
void ht_kept_copy(struct ht_kept_record *kept, const struct hoptrace_record *record);

/* Puts attributes before the caller's, where no cut reaches them; 8 at most, in all. */
void ht_kept_prepend(struct ht_kept_record *kept, const hoptrace_attr *attrs, size_t count);

#pragma GCC visibility pop
