/* The CUDA contexts that the program uses, and how a thread visits one and leaves no trace. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "client/cuda/anchor.h"
#include "client/hoptrace_cuda.h"

static inline void ht_restore_errno(const int *saved)
{
    errno = *saved;
}

#define HT_KEEP_ERRNO \
    __attribute__((cleanup(ht_restore_errno), unused)) const int kept_errno = errno

/* Never freed, so a stale span or timer can always be told from a live one. */
struct ht_cuda_context {
    struct CUctx_st *handle;
    unsigned long long id; /* a reset keeps the handle, and changes this */
    int device;
    hoptrace_name name; /* cuda:N */
    struct ht_cuda_context *next;

    /* Under the pool's lock. */
    struct hoptrace_cuda_slot *slots, *free_slots;
    size_t slot_count;

    struct ht_anchors anchors; /* under the resolver's lock */
    uint32_t export_count;     /* under the tickets' lock */
};

struct ht_cuda_visit {
    struct ht_cuda_context *context;
    const struct ht_cuda_calls *calls;
    bool is_pushed, is_relaxed;
    unsigned capture_mode; /* the caller's, while relaxed */
};

/* The per-thread handle is another stream in each thread. For the other handles this is 0. */
static inline uintptr_t ht_cuda_stream_owner(const struct CUstream_st *stream)
{
    return (uintptr_t)stream == HT_CUDA_PER_THREAD_STREAM ? (uintptr_t)pthread_self() : 0;
}

/* Declares a visit that ends with its block. */
#define HT_CUDA_VISIT(name) __attribute__((cleanup(ht_cuda_leave))) struct ht_cuda_visit name = {0}

#pragma GCC visibility push(hidden)

/* Each makes the context current, and fails as hoptrace_cuda.h says. One that has been destroyed
 * gives -ENODEV. Only with `may_start` is a primary context made. Leave also after a failure. */
int ht_cuda_enter_stream(struct ht_cuda_visit *visit, hoptrace_cuda_stream stream, bool may_start);
int ht_cuda_enter(struct ht_cuda_visit *visit, struct ht_cuda_context *context);
void ht_cuda_leave(struct ht_cuda_visit *visit);

/* Must precede a query, which would otherwise break a capture in any thread. */
void ht_cuda_relax(struct ht_cuda_visit *visit);

/* -EBUSY if the stream, of the visited context, is being captured. */
int ht_cuda_check_capture(struct CUstream_st *stream);

/* The newest; the others follow by `next`. */
struct ht_cuda_context *ht_cuda_contexts(void);

#pragma GCC visibility pop
