/* GPU spans and memory gauges. A span's begin is recorded at the launch, so that a kernel which
 * hangs shows as an open span; its end, which the resolver records, brings the real times. */
#include "client/cuda/resolver.h"
#include "client/thread.h"

#define MIB (double)(1 << 20)

static void finish_span(struct hoptrace_cuda_slot *slot, int64_t duration_ns)
{
    struct hoptrace_record withdrawal = {.size = sizeof(withdrawal)};
    struct hoptrace_record *record = &withdrawal;

    if (duration_ns != HOPTRACE_NEVER_TIMED) {
        const hoptrace_attr attrs[] = {
            hoptrace_int(ht_cuda_word(HT_WORD_STREAM), (intptr_t)slot->stream),
            hoptrace_int(ht_cuda_word(HT_WORD_LAUNCH_DELAY),
                         slot->placement.time_ns - slot->launch_ns),
            hoptrace_int(ht_cuda_word(HT_WORD_CLOCK_ERROR), slot->placement.error_ns)};

        ht_kept_prepend(&slot->kept, attrs, sizeof(attrs) / sizeof(*attrs));
        record = &slot->kept.record;
        record->flags |= HOPTRACE_HAS_TIME | HOPTRACE_MONOTONIC;
        record->timestamp_ns = slot->placement.time_ns;
    }
    record->kind = HOPTRACE_MEASURED;
    record->span = &slot->span;
    record->duration_ns = duration_ns;
    hoptrace_emit(record);
}

static hoptrace_span emit_begin(const struct hoptrace_record *given, hoptrace_name device)
{
    struct hoptrace_record record = *given;
    hoptrace_span span = {0};

    record.kind = HOPTRACE_BEGIN;
    record.device = device;
    record.span = &span;
    hoptrace_emit(&record);
    return span;
}

/* The event comes last, so that an idle GPU times none of our own work. */
static hoptrace_cuda_span launch(struct ht_cuda_visit *visit, const struct hoptrace_record *record,
                                 struct CUstream_st *stream)
{
    struct hoptrace_cuda_slot *slot = ht_slot_take(visit);
    hoptrace_span span = {0};

    if (!slot)
        return (hoptrace_cuda_span){0};
    if (ht_resolver_wake())
        span = emit_begin(record, visit->context->name);
    else
        ht_emit_loss(HT_LOSS_GPU_ERROR);
    if (!span.id) {
        ht_slot_give_back(slot);
        return (hoptrace_cuda_span){0};
    }
    slot->span = (hoptrace_span){span.id, NULL};
    slot->stream = stream;
    slot->stream_owner = ht_cuda_stream_owner(stream);
    slot->finish = finish_span;
    slot->launch_ns = ht_clock_ns(CLOCK_MONOTONIC);
    if (visit->calls->event_record(slot->start, stream)) {
        slot->has_failed = true;
        ht_resolver_submit(slot);
    } else {
        atomic_store_explicit(&slot->open_id, span.id, memory_order_release);
    }
    return (hoptrace_cuda_span){span, slot};
}

hoptrace_cuda_span hoptrace_cuda_begin_record(const struct hoptrace_record *record,
                                              hoptrace_cuda_stream stream)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    int error;

    if (!hoptrace_enabled())
        return (hoptrace_cuda_span){0};
    error = ht_cuda_enter_stream(&visit, stream, false);
    if (!error)
        return launch(&visit, record, stream.handle);
    if (error == -ENODEV)
        return (hoptrace_cuda_span){emit_begin(record, 0), NULL};
    ht_emit_loss(error == -EBUSY ? HT_LOSS_GPU_CAPTURE : HT_LOSS_GPU_ERROR);
    return (hoptrace_cuda_span){0};
}

static void end_on_gpu(const struct hoptrace_record *record, hoptrace_cuda_span span)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    struct hoptrace_cuda_slot *slot = span.slot;

    ht_thread_unnest(span.span);
    if (ht_cuda_is_inherited() || !atomic_compare_exchange_strong(&slot->open_id, &span.span.id, 0))
        return;
    slot->has_failed = slot->stream_owner != ht_cuda_stream_owner(slot->stream) ||
                       ht_cuda_enter(&visit, slot->context) ||
                       ht_cuda_check_capture(slot->stream) ||
                       visit.calls->event_record(slot->end, slot->stream);
    ht_kept_copy(&slot->kept, record);
    ht_resolver_submit(slot);
}

void hoptrace_cuda_end_record(const struct hoptrace_record *record, hoptrace_cuda_span span)
{
    if (span.slot) {
        end_on_gpu(record, span);
    } else if (span.span.id) {
        struct hoptrace_record end = *record;

        end.kind = HOPTRACE_END;
        end.span = &span.span;
        hoptrace_emit(&end);
    }
}

hoptrace_cuda_span hoptrace_cuda_begin(hoptrace_name name, const char *request_id, void *stream)
{
    if (!hoptrace_enabled())
        return (hoptrace_cuda_span){0};
    return hoptrace_cuda_begin_record(&(struct hoptrace_record){sizeof(struct hoptrace_record),
                                                                .name = name,
                                                                .request_id = request_id},
                                      (hoptrace_cuda_stream){stream, HOPTRACE_CURRENT_DEVICE});
}

void hoptrace_cuda_end(hoptrace_cuda_span span, int64_t items, const hoptrace_attr *attrs,
                       size_t n_attrs)
{
    if (span.span.id)
        hoptrace_cuda_end_record(&(struct hoptrace_record){sizeof(struct hoptrace_record),
                                                           .items = items, .attrs = attrs,
                                                           .n_attrs = n_attrs},
                                 span);
}

void hoptrace_cuda_memory_on(hoptrace_cuda_stream stream, hoptrace_name stage)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    hoptrace_attr device;
    struct hoptrace_record record = {sizeof(record), HOPTRACE_GAUGE, .stage = stage,
                                     .attrs = &device, .n_attrs = 1};
    size_t free_bytes, total_bytes;

    if (!hoptrace_enabled() || ht_cuda_enter_stream(&visit, stream, false))
        return;
    ht_cuda_relax(&visit);
    if (visit.calls->memory(&free_bytes, &total_bytes))
        return;
    device = hoptrace_symbol(ht_cuda_word(HT_WORD_DEVICE), visit.context->name);
    record.name = ht_cuda_word(HT_WORD_USED);
    record.value = (double)(total_bytes - free_bytes) / MIB;
    hoptrace_emit(&record);
    record.name = ht_cuda_word(HT_WORD_TOTAL);
    record.value = (double)total_bytes / MIB;
    hoptrace_emit(&record);
}

void hoptrace_cuda_memory(void *stream)
{
    hoptrace_cuda_memory_on((hoptrace_cuda_stream){stream, HOPTRACE_CURRENT_DEVICE}, 0);
}
