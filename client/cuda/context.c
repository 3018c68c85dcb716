/* Finds a stream's context through the driver, which makes none unless it is told to. */
#include "client/cuda/context.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct ht_cuda_context *_Atomic contexts;

struct ht_cuda_context *ht_cuda_contexts(void)
{
    return contexts;
}

static int error_of(unsigned result)
{
    if (result == HT_CUDA_NOT_INITIALIZED || result == HT_CUDA_DEINITIALIZED)
        return -ENODEV;
    return result ? -EIO : 0;
}

static struct ht_cuda_context *find_known(unsigned long long id)
{
    struct ht_cuda_context *context = contexts;

    while (context && context->id != id)
        context = context->next;
    return context;
}

static struct ht_cuda_context *add(struct CUctx_st *handle, unsigned long long id, int device)
{
    struct ht_cuda_context *context;
    char name[24];

    snprintf(name, sizeof(name), "cuda:%d", device);
    ht_cuda_note_use();
    pthread_mutex_lock(&mutex);
    context = find_known(id);
    if (!context && (context = malloc(sizeof(*context)))) {
        *context =
            (struct ht_cuda_context){handle, id, device, hoptrace_intern(name), .next = contexts};
        contexts = context;
    }
    pthread_mutex_unlock(&mutex);
    return context;
}

/* The handle is that of the current context. */
static int identify(struct CUctx_st *handle, struct ht_cuda_context **context)
{
    unsigned long long id;
    int device;
    int error = error_of(ht_cuda_driver.context_id(handle, &id));

    if (error || (*context = find_known(id)))
        return error;
    if ((error = error_of(ht_cuda_driver.context_device(&device))))
        return error;
    *context = add(handle, id, device);
    return *context ? 0 : -ENOMEM;
}

static int find_primary(int ordinal, bool may_start, struct CUctx_st **handle)
{
    unsigned flags;
    int is_active;
    int device;

    if (ht_cuda_driver.device(&device, ordinal) ||
        ht_cuda_driver.primary_state(device, &flags, &is_active) || !(is_active || may_start))
        return -ENODEV;
    if (ht_cuda_driver.primary_retain(handle, device))
        return -EIO;
    if (is_active)
        ht_cuda_driver.primary_release(device);
    return 0;
}

/* As for the runtime, a thread with no context is on device 0. */
static int find_default(struct ht_cuda_visit *visit, int device, bool may_start,
                        struct CUctx_st **handle)
{
    if (*handle && identify(*handle, &visit->context) == 0 &&
        (device < 0 || device == visit->context->device))
        return 0;
    visit->context = NULL;
    return find_primary(device < 0 ? 0 : device, may_start, handle);
}

static int push(struct ht_cuda_visit *visit, struct CUctx_st *current, struct CUctx_st *wanted)
{
    int error = wanted == current ? 0 : error_of(ht_cuda_driver.context_push(wanted));

    visit->is_pushed = !error && wanted != current;
    return error;
}

int ht_cuda_check_capture(struct CUstream_st *stream)
{
    unsigned status = 0;
    unsigned result = ht_cuda_driver.stream_capture(stream, &status);

    return result == HT_CUDA_CAPTURE_IMPLICIT || (!result && status) ? -EBUSY : error_of(result);
}

int ht_cuda_enter_stream(struct ht_cuda_visit *visit, hoptrace_cuda_stream stream, bool may_start)
{
    bool is_default = (uintptr_t)stream.handle <= HT_CUDA_PER_THREAD_STREAM;
    bool is_checked = false;
    struct CUctx_st *current, *wanted;
    int error;

    if (!ht_cuda_find(may_start))
        return -ENODEV;
    /* A driver that has never worked, such as the toolkit's stub, is as good as none. */
    if ((error = error_of(ht_cuda_driver.context_current(&current))))
        return contexts ? error : -ENODEV;
    /* Where that can be told at once, a stream under capture is asked nothing else. */
    if (!is_default && current) {
        if ((error = ht_cuda_check_capture(stream.handle)))
            return error;
        is_checked = true;
    }
    wanted = current;
    error = is_default ? find_default(visit, stream.device, may_start, &wanted)
                       : error_of(ht_cuda_driver.stream_context(stream.handle, &wanted));
    if (error || (error = push(visit, current, wanted)) ||
        (!visit->context && (error = identify(wanted, &visit->context))) ||
        (!is_checked && (error = ht_cuda_check_capture(stream.handle))))
        return error;
    visit->calls = ht_cuda_borrow();
    return 0;
}

int ht_cuda_enter(struct ht_cuda_visit *visit, struct ht_cuda_context *context)
{
    struct CUctx_st *current;
    unsigned long long id;
    int error;

    if (ht_cuda_is_inherited() || ht_cuda_driver.context_id(context->handle, &id) ||
        id != context->id)
        return -ENODEV;
    if ((error = error_of(ht_cuda_driver.context_current(&current))) ||
        (error = push(visit, current, context->handle)))
        return error;
    visit->context = context;
    visit->calls = ht_cuda_borrow();
    return 0;
}

void ht_cuda_relax(struct ht_cuda_visit *visit)
{
    if (visit->is_relaxed)
        return;
    visit->capture_mode = HT_CUDA_CAPTURE_RELAXED;
    visit->is_relaxed = visit->calls->exchange_capture_mode(&visit->capture_mode) == 0;
}

void ht_cuda_leave(struct ht_cuda_visit *visit)
{
    struct CUctx_st *popped;

    if (visit->is_relaxed)
        visit->calls->exchange_capture_mode(&visit->capture_mode);
    if (visit->calls)
        ht_cuda_return(visit->calls);
    if (visit->is_pushed)
        ht_cuda_driver.context_pop(&popped);
    *visit = (struct ht_cuda_visit){0};
}
