/* The part of CUDA's binary interface that hoptrace uses, so that building needs no toolkit.
 * tests/cuda/declarations.c checks it against the toolkit's headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define HT_CUDA_DRIVER "libcuda.so.1"

/* The runtime and the driver agree on all of these. */
enum {
    HT_CUDA_NOT_INITIALIZED = 3,
    HT_CUDA_DEINITIALIZED = 4,
    HT_CUDA_NOT_READY = 600,
    HT_CUDA_CAPTURE_IMPLICIT = 906,
    HT_CUDA_EVENT_WITHOUT_TIMING = 2,
    HT_CUDA_EVENT_INTERPROCESS = 4,
    HT_CUDA_STREAM_NON_BLOCKING = 1,
    HT_CUDA_PER_THREAD_STREAM = 2, /* it and the handles below mean a stream of the context */
    HT_CUDA_CAPTURE_RELAXED = 2,
};

struct ht_cuda_handle {
    char bytes[64];
};

struct CUctx_st;
struct CUevent_st;
struct CUstream_st;

/* What both libraries offer, with the same arguments: our name, the runtime's, the driver's. */
#define HT_CUDA_SHARED_CALLS(X)                                                                    \
    X(event_create, cudaEventCreateWithFlags, cuEventCreate, (struct CUevent_st **, unsigned))     \
    X(event_destroy, cudaEventDestroy, cuEventDestroy_v2, (struct CUevent_st *))                   \
    X(event_record, cudaEventRecord, cuEventRecord, (struct CUevent_st *, struct CUstream_st *))   \
    X(event_query, cudaEventQuery, cuEventQuery, (struct CUevent_st *))                            \
    X(event_await, cudaEventSynchronize, cuEventSynchronize, (struct CUevent_st *))                \
    X(event_elapsed, cudaEventElapsedTime, cuEventElapsedTime,                                     \
      (float *, struct CUevent_st *, struct CUevent_st *))                                         \
    X(stream_create, cudaStreamCreateWithFlags, cuStreamCreate, (struct CUstream_st **, unsigned)) \
    X(stream_destroy, cudaStreamDestroy, cuStreamDestroy_v2, (struct CUstream_st *))               \
    X(stream_wait, cudaStreamWaitEvent, cuStreamWaitEvent,                                         \
      (struct CUstream_st *, struct CUevent_st *, unsigned))                                       \
    X(memory, cudaMemGetInfo, cuMemGetInfo_v2, (size_t *, size_t *))                               \
    X(exchange_capture_mode, cudaThreadExchangeStreamCaptureMode,                                  \
      cuThreadExchangeStreamCaptureMode, (HT_CUDA_MODE *))                                         \
    X(event_export, cudaIpcGetEventHandle, cuIpcGetEventHandle,                                    \
      (HT_CUDA_HANDLE *, struct CUevent_st *))                                                     \
    X(event_import, cudaIpcOpenEventHandle, cuIpcOpenEventHandle,                                  \
      (struct CUevent_st **, HT_CUDA_HANDLE))

/* The runtime has no way to look at a device, or to leave one, without making a context there. */
#define HT_CUDA_DRIVER_CALLS(X)                                                   \
    X(start, cuInit, (unsigned))                                                  \
    X(device, cuDeviceGet, (int *, int))                                          \
    X(primary_state, cuDevicePrimaryCtxGetState, (int, unsigned *, int *))        \
    X(primary_retain, cuDevicePrimaryCtxRetain, (struct CUctx_st **, int))        \
    X(primary_release, cuDevicePrimaryCtxRelease_v2, (int))                       \
    X(context_current, cuCtxGetCurrent, (struct CUctx_st **))                     \
    X(context_push, cuCtxPushCurrent_v2, (struct CUctx_st *))                     \
    X(context_pop, cuCtxPopCurrent_v2, (struct CUctx_st **))                      \
    X(context_id, cuCtxGetId, (struct CUctx_st *, unsigned long long *))          \
    X(context_device, cuCtxGetDevice, (int *))                                    \
    X(stream_context, cuStreamGetCtx, (struct CUstream_st *, struct CUctx_st **)) \
    X(stream_capture, cuStreamIsCapturing, (struct CUstream_st *, unsigned *))

#define HT_CUDA_MODE unsigned
#define HT_CUDA_HANDLE struct ht_cuda_handle

/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarators */
struct ht_cuda_calls {
#define HT_MEMBER(name, runtime, driver, parameters) unsigned(*name) parameters;
    HT_CUDA_SHARED_CALLS(HT_MEMBER)
#undef HT_MEMBER
};

struct ht_cuda_driver {
#define HT_MEMBER(name, driver, parameters) unsigned(*name) parameters;
    HT_CUDA_DRIVER_CALLS(HT_MEMBER)
#undef HT_MEMBER
};
/* NOLINTEND(bugprone-macro-parentheses) */

#pragma GCC visibility push(hidden)

extern struct ht_cuda_driver ht_cuda_driver;

/* Whether the driver is in the process. Only with `may_start` is it loaded and initialised. */
bool ht_cuda_find(bool may_start);

/* The process's own runtime, or else the driver: when the runtime is linked statically, and when
 * it holds an error of the caller's, which a failure of ours would replace. */
const struct ht_cuda_calls *ht_cuda_borrow(void);

/* Clears any error that the calls have left. */
void ht_cuda_return(const struct ht_cuda_calls *calls);

/* From now on, a forked child leaves CUDA alone. */
void ht_cuda_note_use(void);
bool ht_cuda_is_inherited(void);

#pragma GCC visibility pop
