/* libhoptrace on CUDA: GPU spans, timers, memory gauges, and hand-offs between processes.
 *
 * Neither this header nor the library needs CUDA. A stream is a cudaStream_t or a CUstream, and
 * NULL is the legacy default stream. Every function may be called from any thread, though not
 * from a signal handler, and leaves errno, the current device and CUDA's last error alone.
 *
 * Functions that can fail return 0 or -errno: -ENODEV without a usable GPU, as in the child of a
 * fork; -EBUSY for a stream that is being captured into a graph; -EIO when CUDA fails. */
#ifndef HOPTRACE_CUDA_H
#define HOPTRACE_CUDA_H

#include "hoptrace.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An open GPU span. Pass it by value; all zeros is a span that was not recorded. */
typedef struct hoptrace_cuda_span {
    hoptrace_span span; /* for use as a parent */
    struct hoptrace_cuda_slot *slot;
} hoptrace_cuda_span;

/* Times what is put on the stream between the two calls, and waits for none of it. Until the
 * program has started CUDA on that device, the span is a host span. */
HOPTRACE_API hoptrace_cuda_span hoptrace_cuda_begin(hoptrace_name name, const char *request_id,
                                                    void *stream);
HOPTRACE_API void hoptrace_cuda_end(hoptrace_cuda_span span, int64_t items,
                                    const hoptrace_attr *attrs, size_t n_attrs);

/* Waits until the spans that have ended, and the tickets received, are recorded; a negative
 * timeout is none. Returns how many still wait for the GPU. exit() does this for 5 s at most. */
HOPTRACE_API size_t hoptrace_cuda_flush(int64_t timeout_ns);

/* Flushes as exit() does, gives up on the rest, destroys the library's events and streams, and
 * voids the process's tickets. Call it before cudaDeviceReset or cuCtxDestroy, while no other
 * thread is in one of these functions, and free that context's timers too. The functions may be
 * used again afterwards. */
HOPTRACE_API void hoptrace_cuda_release(void);

/* Records the gauges gpu_used_mb and gpu_total_mb for the stream's device, if CUDA is started. */
HOPTRACE_API void hoptrace_cuda_memory(void *stream);

/* Gives the program itself a GPU time, with or without a collector. Starts CUDA if need be. */
typedef struct hoptrace_cuda_timer hoptrace_cuda_timer;

HOPTRACE_API hoptrace_cuda_timer *hoptrace_cuda_timer_new(void);
HOPTRACE_API void hoptrace_cuda_timer_free(hoptrace_cuda_timer *timer);
HOPTRACE_API int hoptrace_cuda_timer_start(hoptrace_cuda_timer *timer, void *stream);
/* Both give -EINVAL when called out of turn, and the first for another thread's per-thread stream.
 * Unless it is to wait, the second gives -EAGAIN while the GPU has yet to reach the stop. */
HOPTRACE_API int hoptrace_cuda_timer_stop(hoptrace_cuda_timer *timer);
HOPTRACE_API int hoptrace_cuda_timer_elapsed(hoptrace_cuda_timer *timer, bool wait, double *ms);

/* Stands for the work that was on a stream when it was made. Copy it to another process. */
typedef struct hoptrace_cuda_ticket {
    uint64_t opaque[16];
} hoptrace_cuda_ticket;

/* These two order GPU work, with or without a collector, so check what they return. They start
 * CUDA if need be. Sending gives -EAGAIN while too many tickets stand for unfinished work. */
HOPTRACE_API int hoptrace_cuda_send(hoptrace_cuda_ticket *ticket, hoptrace_name to_stage,
                                    const char *request_id, int64_t bytes, void *stream);

/* Makes the stream, not the caller, wait for the ticket's work. Gives -EINVAL for what is no
 * ticket, -ESRCH if its sender has ended or released it, -EACCES if /proc hides the sender. */
HOPTRACE_API int hoptrace_cuda_receive(const hoptrace_cuda_ticket *ticket, hoptrace_name from_stage,
                                       const char *request_id, void *stream);

/* The rest is for bindings. These take what hoptrace_emit takes of a record of kind BEGIN, END,
 * SENT and RECEIVED, and name the device of a default stream. */

#define HOPTRACE_CURRENT_DEVICE (-1)

typedef struct hoptrace_cuda_stream {
    void *handle;
    int device; /* counts only for a default stream */
} hoptrace_cuda_stream;

HOPTRACE_API hoptrace_cuda_span hoptrace_cuda_begin_record(const struct hoptrace_record *record,
                                                           hoptrace_cuda_stream stream);
HOPTRACE_API void hoptrace_cuda_end_record(const struct hoptrace_record *record,
                                           hoptrace_cuda_span span);
HOPTRACE_API int hoptrace_cuda_send_record(const struct hoptrace_record *record,
                                           hoptrace_cuda_ticket *ticket, int64_t bytes,
                                           hoptrace_cuda_stream stream);
HOPTRACE_API int hoptrace_cuda_receive_record(const struct hoptrace_record *record,
                                              const hoptrace_cuda_ticket *ticket,
                                              hoptrace_cuda_stream stream);
HOPTRACE_API void hoptrace_cuda_memory_on(hoptrace_cuda_stream stream, hoptrace_name stage);
HOPTRACE_API int hoptrace_cuda_timer_start_on(hoptrace_cuda_timer *timer,
                                              hoptrace_cuda_stream stream);

#ifdef __cplusplus
}
#endif

#endif
