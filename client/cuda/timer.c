/* A pair of events of the program's own, which it may wait for. */
#include <stdlib.h>

#include "client/cuda/context.h"

enum timer_state {
    TIMER_IDLE,
    TIMER_STARTED,
    TIMER_STOPPED,
};

struct hoptrace_cuda_timer {
    struct ht_cuda_context *context;
    struct CUevent_st *start, *stop;
    struct CUstream_st *stream;
    uintptr_t stream_owner;
    enum timer_state state;
};

hoptrace_cuda_timer *hoptrace_cuda_timer_new(void)
{
    HT_KEEP_ERRNO;

    return calloc(1, sizeof(hoptrace_cuda_timer));
}

static void destroy_events(hoptrace_cuda_timer *timer)
{
    HT_CUDA_VISIT(visit);

    if (timer->start && ht_cuda_enter(&visit, timer->context) == 0) {
        ht_cuda_relax(&visit);
        visit.calls->event_destroy(timer->start);
        if (timer->stop)
            visit.calls->event_destroy(timer->stop);
    }
    *timer = (hoptrace_cuda_timer){0};
}

void hoptrace_cuda_timer_free(hoptrace_cuda_timer *timer)
{
    HT_KEEP_ERRNO;

    if (timer)
        destroy_events(timer);
    free(timer);
}

int hoptrace_cuda_timer_start_on(hoptrace_cuda_timer *timer, hoptrace_cuda_stream stream)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    int error = ht_cuda_enter_stream(&visit, stream, true);

    timer->state = TIMER_IDLE;
    if (error)
        return error;
    if (timer->context != visit.context || !timer->stop) {
        destroy_events(timer);
        timer->context = visit.context;
        ht_cuda_relax(&visit);
        if (visit.calls->event_create(&timer->start, 0) ||
            visit.calls->event_create(&timer->stop, 0))
            return -EIO;
    }
    timer->stream = stream.handle;
    timer->stream_owner = ht_cuda_stream_owner(timer->stream);
    if (visit.calls->event_record(timer->start, timer->stream))
        return -EIO;
    timer->state = TIMER_STARTED;
    return 0;
}

int hoptrace_cuda_timer_start(hoptrace_cuda_timer *timer, void *stream)
{
    return hoptrace_cuda_timer_start_on(timer,
                                        (hoptrace_cuda_stream){stream, HOPTRACE_CURRENT_DEVICE});
}

int hoptrace_cuda_timer_stop(hoptrace_cuda_timer *timer)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    int error;

    if (timer->state == TIMER_IDLE || timer->stream_owner != ht_cuda_stream_owner(timer->stream))
        return -EINVAL;
    timer->state = TIMER_IDLE;
    if ((error = ht_cuda_enter(&visit, timer->context)) ||
        (error = ht_cuda_check_capture(timer->stream)))
        return error;
    if (visit.calls->event_record(timer->stop, timer->stream))
        return -EIO;
    timer->state = TIMER_STOPPED;
    return 0;
}

int hoptrace_cuda_timer_elapsed(hoptrace_cuda_timer *timer, bool wait, double *ms)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    int error = timer->state == TIMER_STOPPED ? ht_cuda_enter(&visit, timer->context) : -EINVAL;
    unsigned result;
    float elapsed_ms;

    if (error)
        return error;
    ht_cuda_relax(&visit);
    result = wait ? visit.calls->event_await(timer->stop) : visit.calls->event_query(timer->stop);
    if (result || visit.calls->event_elapsed(&elapsed_ms, timer->start, timer->stop))
        return result == HT_CUDA_NOT_READY ? -EAGAIN : -EIO;
    *ms = elapsed_ms;
    return 0;
}
