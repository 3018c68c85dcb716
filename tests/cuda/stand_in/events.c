/* The stand-in driver's events, with a clock that drifts, and its IPC. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device.h"

#define DRIFT 80e-6
#define LATENCY_NS 2000 /* from the host to an idle stream */

enum {
    SHARED_EVENTS_MAX = 1 << 12
};

struct state {
    _Atomic int64_t done_ns; /* 0 until recorded */
    _Atomic bool is_destroyed;
};

/* Never freed, so that a use after its destruction is seen. */
struct CUevent_st {
    CUcontext context;
    unsigned long long context_id;
    unsigned flags;
    pid_t exporter; /* 0 unless imported */
    bool is_destroyed;
    struct state own, *state;
    struct CUevent_st *earlier;
};

struct handle {
    pid_t pid;
    int fd, place;
};

static struct CUevent_st *events;
static struct state *shared_states;
static int shared_fd, shared_count;

static bool is_alive(pid_t pid)
{
    char path[40];

    snprintf(path, sizeof(path), "/proc/%d/exe", pid); /* a zombie has none */
    return access(path, F_OK) == 0;
}

static CUresult check(CUevent event)
{
    if (event->is_destroyed || event->context_id != event->context->id)
        stand_in_refuse("an event is used after it, or its context, was destroyed");
    if (event->exporter && (event->state->is_destroyed || !is_alive(event->exporter)))
        stand_in_refuse("an event is used after its exporter destroyed it, or ended");
    return event->context->has_crashed ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

static struct state *map_states(int fd)
{
    void *states = mmap(NULL, SHARED_EVENTS_MAX * sizeof(struct state), PROT_READ | PROT_WRITE,
                        MAP_SHARED, fd, 0);

    if (states == MAP_FAILED)
        stand_in_refuse("cannot map the shared events");
    return states;
}

static CUresult make(CUevent *made, unsigned flags)
{
    CUcontext context = stand_in_current();
    CUevent event;

    if (!context || context->has_crashed)
        return context ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_INVALID_CONTEXT;
    if (!(event = malloc(sizeof(*event))))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *event =
        (struct CUevent_st){context, context->id, flags, .state = &event->own, .earlier = events};
    *made = events = event;
    stand_in_counts[STAND_IN_EVENTS_MADE]++;
    stand_in_counts[STAND_IN_EVENTS_ALIVE]++;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    CUresult error;

    ENTER();
    if (flags & CU_EVENT_INTERPROCESS && !(flags & CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_VALUE;
    if ((error = make(event, flags)) || !(flags & CU_EVENT_INTERPROCESS))
        return error;
    if (!shared_states) {
        shared_fd = memfd_create("stand-in-events", 0);
        (void)!ftruncate(shared_fd, SHARED_EVENTS_MAX * sizeof(struct state));
        shared_states = map_states(shared_fd);
    }
    if (shared_count == SHARED_EVENTS_MAX)
        stand_in_refuse("too many interprocess events");
    (*event)->state = &shared_states[shared_count++];
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    ENTER();
    check(event);
    event->is_destroyed = true;
    if (!event->exporter)
        event->state->is_destroyed = true;
    stand_in_counts[STAND_IN_EVENTS_ALIVE]--;
    return CUDA_SUCCESS;
}

static CUresult check_with_stream(CUevent event, CUstream *stream)
{
    CUresult error = stand_in_find_stream(stream);

    if (error == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || (!error && (*stream)->is_capturing))
        stand_in_refuse("an event is put into a capture");
    return error ? error : check(event);
}

static void hold_until(CUstream stream, int64_t time_ns)
{
    stream->idle_ns = time_ns > stream->idle_ns ? time_ns : stream->idle_ns;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    CUresult error;

    ENTER();
    if ((error = check_with_stream(event, &stream)))
        return error;
    if (stream->context != event->context)
        return CUDA_ERROR_INVALID_HANDLE;
    hold_until(stream, stand_in_now_ns() + LATENCY_NS);
    if (stream->is_blocking)
        hold_until(stream, stream->context->default_stream.idle_ns);
    event->state->done_ns = stream->idle_ns;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    CUresult error;

    (void)flags;
    ENTER();
    if (!(error = check_with_stream(event, &stream)))
        hold_until(stream, event->state->done_ns);
    return error;
}

static CUresult read_time(CUevent event, int64_t *done_ns)
{
    ENTER();
    stand_in_check_unsafe_call("a query breaks a capture");
    stand_in_counts[STAND_IN_MAIN_THREAD_QUERIES] += syscall(SYS_gettid) == getpid();
    *done_ns = event->state->done_ns;
    return check(event);
}

CUresult cuEventQuery(CUevent event)
{
    int64_t done_ns = 0;
    CUresult error = read_time(event, &done_ns);

    return error ? error : done_ns > stand_in_now_ns() ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    int64_t done_ns = 0;
    CUresult error = read_time(event, &done_ns);

    stand_in_wait_until(error ? 0 : done_ns);
    return error;
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end)
{
    int64_t start_ns = 0, end_ns = 0;
    CUresult error = read_time(start, &start_ns);

    if (error || (error = read_time(end, &end_ns)))
        return error;
    if ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING || !start_ns || !end_ns ||
        start->context != end->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (start_ns > stand_in_now_ns() || end_ns > stand_in_now_ns())
        return CUDA_ERROR_NOT_READY;
    *ms = (float)((double)(end_ns - start_ns) * (1 + DRIFT) / 1e6);
    stand_in_counts[STAND_IN_MEASUREMENTS]++;
    return CUDA_SUCCESS;
}

/* The name that programs built before CUDA 12.8 ask for. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end)
    __attribute__((alias("cuEventElapsedTime_v2")));

CUresult cuIpcGetEventHandle(CUipcEventHandle *handle, CUevent event)
{
    ENTER();
    if (!(event->flags & CU_EVENT_INTERPROCESS))
        return CUDA_ERROR_INVALID_VALUE;
    *handle = (CUipcEventHandle){0};
    memcpy(handle, &(struct handle){getpid(), shared_fd, (int)(event->state - shared_states)},
           sizeof(struct handle));
    return check(event);
}

static int open_exported(struct handle handle)
{
    char path[48];
    int fd;

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle.pid, handle.fd);
    if (handle.pid == getpid() || (fd = open(path, O_RDWR)) < 0)
        stand_in_refuse("a handle is opened where it was made, or after its exporter ended");
    return fd;
}

CUresult cuIpcOpenEventHandle(CUevent *event, CUipcEventHandle given)
{
    struct handle handle;
    CUresult error;
    int fd;

    ENTER();
    memcpy(&handle, &given, sizeof(handle));
    if ((error = make(event, CU_EVENT_DISABLE_TIMING)))
        return error;
    fd = open_exported(handle);
    (*event)->exporter = handle.pid;
    (*event)->state = map_states(fd) + handle.place;
    close(fd);
    stand_in_counts[STAND_IN_IMPORTS]++;
    return check(*event);
}

/* Device memory is a memfd, after a page that holds its handle and its size. */
struct allocation {
    struct handle handle;
    size_t bytes;
};

#define PAGE_BYTES 4096

static CUresult map_memory(CUdeviceptr *pointer, int fd)
{
    char *at =
        mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    *pointer = (CUdeviceptr)(at + PAGE_BYTES);
    return at == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static struct allocation *allocation_of(CUdeviceptr pointer)
{
    return (struct allocation *)(pointer - PAGE_BYTES); /* NOLINT(performance-no-int-to-ptr) */
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes)
{
    int fd = memfd_create("stand-in-memory", 0);

    ENTER();
    if (ftruncate(fd, (off_t)(bytes + PAGE_BYTES)) < 0 || map_memory(pointer, fd))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *allocation_of(*pointer) = (struct allocation){{getpid(), fd, 0}, bytes};
    stand_in_current()->used_bytes += bytes;
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer)
{
    *handle = (CUipcMemHandle){0};
    memcpy(handle, &allocation_of(pointer)->handle, sizeof(struct handle));
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pointer, CUipcMemHandle given, unsigned flags)
{
    struct handle handle;
    CUresult error;
    int fd;

    (void)flags;
    memcpy(&handle, &given, sizeof(handle));
    fd = open_exported(handle);
    error = map_memory(pointer, fd);
    close(fd);
    return error;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer)
{
    munmap(allocation_of(pointer), allocation_of(pointer)->bytes + PAGE_BYTES);
    return CUDA_SUCCESS;
}
