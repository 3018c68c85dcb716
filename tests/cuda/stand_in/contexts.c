/* The stand-in driver's devices, contexts, streams and captures. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "device.h"

enum {
    DEVICES = 2,
    STACK_MAX = 8,
};

_Atomic int64_t stand_in_counts[STAND_IN_COUNTS];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[DEVICES];
static _Atomic pid_t owner; /* 0 until cuInit */
static _Atomic bool has_shut_down;
static unsigned long long last_id;
static int captures;

static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;
static _Thread_local struct CUstream_st own_streams[DEVICES];

void stand_in_refuse(const char *what)
{
    fprintf(stderr, "stand-in CUDA: %s\n", what);
    abort();
}

int64_t stand_in_count(enum stand_in_count count)
{
    return stand_in_counts[count];
}

int64_t stand_in_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void stand_in_wait_until(int64_t time_ns)
{
    stand_in_counts[STAND_IN_WAITS]++;
    while (stand_in_now_ns() < time_ns)
        usleep(200);
}

static bool is_forked(void)
{
    return owner && owner != getpid();
}

CUresult stand_in_lock(void)
{
    if (is_forked())
        stand_in_refuse("used after fork");
    if (has_shut_down)
        stand_in_refuse("used after its exit handler");
    pthread_mutex_lock(&mutex);
    return owner ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

void stand_in_unlock(const CUresult *entered)
{
    (void)entered;
    pthread_mutex_unlock(&mutex);
}

CUcontext stand_in_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

void stand_in_check_unsafe_call(const char *name)
{
    if (captures && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        stand_in_refuse(name);
}

static void shut_down(void)
{
    has_shut_down = true;
}

static int device_count(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    return visible && !*visible ? 0 : DEVICES;
}

CUresult cuInit(unsigned flags)
{
    pid_t nobody = 0;

    (void)flags;
    if (!device_count())
        return CUDA_ERROR_NO_DEVICE;
    if (is_forked())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (atomic_compare_exchange_strong(&owner, &nobody, getpid()))
        atexit(shut_down);
    ENTER();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "an error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    *device = ordinal;
    return ordinal >= 0 && ordinal < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice device)
{
    snprintf(name, (size_t)bytes, "Stand-in %c", 'A' + device);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    ENTER();
    *flags = 0;
    *is_active = contexts[device].id != 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER();
    *context = &contexts[device];
    if (!contexts[device].id) {
        contexts[device] = (struct CUctx_st){device, .id = ++last_id, .used_bytes = 512 << 20,
                                             .default_stream = {.context = *context}};
        stand_in_counts[STAND_IN_CONTEXTS]++;
    }
    contexts[device].retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    ENTER();
    if (--contexts[device].retains == 0)
        contexts[device].id = 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    ENTER();
    contexts[device].id = 0;
    return CUDA_SUCCESS;
}

/* Unlike a reset, this leaves the handle dangling. */
CUresult cuCtxDestroy(CUcontext context)
{
    ENTER();
    context->id = 0;
    context->is_freed = true;
    depth -= stand_in_current() == context;
    return CUDA_SUCCESS;
}

/* A forked child has to ask something to learn that CUDA is gone, and the driver answers this. */
CUresult cuCtxGetCurrent(CUcontext *context)
{
    if (is_forked())
        return CUDA_ERROR_NOT_INITIALIZED;
    ENTER();
    *context = stand_in_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    depth += !depth;
    stack[depth - 1] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    if (depth == STACK_MAX)
        stand_in_refuse("contexts are pushed and not popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    if (!depth)
        stand_in_refuse("a pop with no push");
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    ENTER();
    if (context->is_freed)
        stand_in_refuse("a context is used after cuCtxDestroy");
    *id = context->id;
    return *id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    if (!stand_in_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = stand_in_current()->device;
    return CUDA_SUCCESS;
}

CUresult stand_in_find_stream(CUstream *stream)
{
    if (*stream > CU_STREAM_PER_THREAD)
        return CUDA_SUCCESS;
    if (!stand_in_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (*stream == CU_STREAM_PER_THREAD) {
        *stream = &own_streams[stand_in_current()->device];
        (*stream)->context = stand_in_current();
        (*stream)->is_blocking = true;
        return CUDA_SUCCESS;
    }
    *stream = &stand_in_current()->default_stream;
    return (*stream)->context->blocking_captures ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
                                                 : CUDA_SUCCESS;
}

/* Streams are never freed, since tests make few. */
CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    static struct CUstream_st streams[256];
    static size_t count;

    ENTER();
    if (!stand_in_current() || count == sizeof(streams) / sizeof(*streams))
        return CUDA_ERROR_INVALID_CONTEXT;
    *stream = &streams[count++];
    **stream =
        (struct CUstream_st){stand_in_current(), .is_blocking = !(flags & CU_STREAM_NON_BLOCKING)};
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    ENTER();
    stream->context = NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    CUresult error = stand_in_find_stream(&stream);

    *context = error ? NULL : stream->context;
    return error;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    CUresult error;

    ENTER();
    if (!(error = stand_in_find_stream(&stream)))
        *status =
            stream->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return error;
}

static CUresult set_capturing(CUstream stream, bool is_capturing)
{
    ENTER();
    stream->is_capturing = is_capturing;
    stream->context->blocking_captures += stream->is_blocking ? (is_capturing ? 1 : -1) : 0;
    captures += is_capturing ? 1 : -1;
    return CUDA_SUCCESS;
}

/* Every capture is in the global mode, which forbids the most. */
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    (void)mode;
    return set_capturing(stream, true);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    *graph = NULL;
    return set_capturing(stream, false);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode former = capture_mode;

    capture_mode = *mode;
    *mode = former;
    return CUDA_SUCCESS;
}

static CUresult idle_time(CUstream stream, int64_t added_ns, int64_t *idle_ns)
{
    int64_t now_ns = stand_in_now_ns();
    CUresult error;

    ENTER();
    if ((error = stand_in_find_stream(&stream)) || stream->is_capturing)
        return error;
    *idle_ns = stream->idle_ns > now_ns ? stream->idle_ns : now_ns;
    stream->idle_ns = *idle_ns + added_ns;
    return CUDA_SUCCESS;
}

int64_t stand_in_launch(CUstream stream, int64_t duration_ns)
{
    int64_t start_ns = 0;

    if (idle_time(stream, duration_ns, &start_ns))
        stand_in_refuse("a launch on an unusable stream");
    return start_ns;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    int64_t idle_ns = 0;
    CUresult error = idle_time(stream, 0, &idle_ns);

    stand_in_wait_until(idle_ns);
    return error;
}

void stand_in_crash(void)
{
    const CUresult entered = stand_in_lock();

    stand_in_current()->has_crashed = true;
    stand_in_unlock(&entered);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    ENTER();
    stand_in_check_unsafe_call("cuMemGetInfo breaks a capture");
    *total_bytes = STAND_IN_MEMORY_BYTES;
    *free_bytes = STAND_IN_MEMORY_BYTES - stand_in_current()->used_bytes;
    return CUDA_SUCCESS;
}
