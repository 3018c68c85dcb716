/* A stand-in for two GPUs, behind libcuda.so.1 and libcudart.so.13. A stream is a time at which it
 * will be idle, so work is asynchronous with no thread. Whatever CUDA leaves undefined, or would
 * break a capture, aborts the process. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* Controls for tests. A stream of the runtime is one of the driver. */

/* Queues a kernel, and returns when it will start, in nanoseconds of CLOCK_MONOTONIC. */
int64_t stand_in_launch(CUstream stream, int64_t duration_ns);

/* From now on, every call in the current context fails, as after an illegal address. */
void stand_in_crash(void);

enum stand_in_count {
    STAND_IN_WAITS, /* calls that block the host */
    STAND_IN_EVENTS_MADE,
    STAND_IN_EVENTS_ALIVE,
    STAND_IN_IMPORTS,
    STAND_IN_CONTEXTS,
    STAND_IN_MAIN_THREAD_QUERIES,
    STAND_IN_RUNTIME_RECORDS,
    STAND_IN_MEASUREMENTS,
    STAND_IN_COUNTS,
};

int64_t stand_in_count(enum stand_in_count count);

/* What the two halves of the driver, and the runtime, share. */

#define STAND_IN_MEMORY_BYTES ((size_t)8 << 30)

struct CUstream_st {
    CUcontext context;
    int64_t idle_ns;
    bool is_blocking, is_capturing;
};

struct CUctx_st {
    int device, retains, blocking_captures;
    unsigned long long id; /* 0 while inactive */
    bool has_crashed, is_freed;
    size_t used_bytes;
    struct CUstream_st default_stream;
};

extern _Atomic int64_t stand_in_counts[STAND_IN_COUNTS];

_Noreturn void stand_in_refuse(const char *what);
int64_t stand_in_now_ns(void);
void stand_in_wait_until(int64_t time_ns);

/* Takes the driver's lock until the end of the block, and returns from the function on an error. */
#define ENTER()                                                                         \
    __attribute__((cleanup(stand_in_unlock))) const CUresult entered = stand_in_lock(); \
    if (entered)                                                                        \
    return entered

CUresult stand_in_lock(void);
void stand_in_unlock(const CUresult *entered);

CUcontext stand_in_current(void);
CUresult stand_in_find_stream(CUstream *stream);

/* For the calls that a capture forbids, unless the thread's mode is relaxed. */
void stand_in_check_unsafe_call(const char *name);
