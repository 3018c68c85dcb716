/* Hand-offs over CUDA IPC, and the hop that each records. An interprocess event cannot be timed, so
 * the receiver puts a timing event on either side of its wait. */
#include <stdlib.h>

#include "client/cuda/resolver.h"
#include "client/cuda/tickets.h"
#include "client/thread.h"

#define WORD_INT(word, value) hoptrace_int(ht_cuda_word(HT_WORD_##word), value)

struct receipt {
    struct ht_cuda_visit *visit;
    const struct hoptrace_record *record;
    struct ht_ticket ticket;
    struct CUstream_st *stream;
    int64_t called_ns;
};

static void keep_mark(struct ht_kept_record *kept, const struct hoptrace_record *record,
                      enum ht_cuda_word name, int64_t time_ns)
{
    ht_kept_copy(kept, record);
    kept->record.kind = HOPTRACE_MARK;
    kept->record.flags |= HOPTRACE_HAS_TIME | HOPTRACE_MONOTONIC;
    kept->record.name = ht_cuda_word(name);
    kept->record.stage = record->stage ? record->stage : ht_process_current_stage();
    kept->record.timestamp_ns = time_ns;
}

static void describe_hop(struct ht_kept_record *kept, enum ht_cuda_word key, hoptrace_name peer,
                         const struct ht_ticket *ticket)
{
    const hoptrace_attr attrs[] = {hoptrace_symbol(ht_cuda_word(key), peer),
                                   WORD_INT(CHUNK_ID, ticket->chunk_id),
                                   WORD_INT(SIZE, ticket->bytes)};

    ht_kept_prepend(kept, attrs, ticket->bytes < 0 ? 2 : 3);
}

int hoptrace_cuda_send_record(const struct hoptrace_record *record, hoptrace_cuda_ticket *ticket,
                              int64_t bytes, hoptrace_cuda_stream stream)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    struct ht_kept_record kept = {0};
    struct ht_ticket made;
    int error = ht_cuda_enter_stream(&visit, stream, true);

    *ticket = (hoptrace_cuda_ticket){0};
    if (error || (error = ht_ticket_issue(&visit, stream.handle, &made)))
        return error;
    made.sent_ns = ht_clock_ns(CLOCK_MONOTONIC);
    made.chunk_id = record->chunk_id == HOPTRACE_NO_CHUNK ? (int64_t)made.serial : record->chunk_id;
    made.bytes = bytes;
    memcpy(ticket, &made, sizeof(made));
    if (!hoptrace_enabled())
        return 0;
    keep_mark(&kept, record, HT_WORD_SENT, made.sent_ns);
    describe_hop(&kept, HT_WORD_TO_STAGE, record->name, &made);
    hoptrace_emit(&kept.record);
    free(kept.memory);
    return 0;
}

static void keep_receipt(struct ht_kept_record *kept, const struct receipt *receipt,
                         int64_t opened_ns)
{
    const hoptrace_attr attrs[] = {WORD_INT(QUEUE, receipt->called_ns - receipt->ticket.sent_ns),
                                   WORD_INT(OPEN, opened_ns - receipt->called_ns)};

    keep_mark(kept, receipt->record, HT_WORD_RECEIVED, opened_ns);
    ht_kept_prepend(kept, attrs, 2);
    describe_hop(kept, HT_WORD_FROM_STAGE, receipt->record->name, &receipt->ticket);
}

/* The time that the stream took to reach the wait is the receiver's own, and no part of the hop. */
static void finish_receipt(struct hoptrace_cuda_slot *slot, int64_t waited_ns)
{
    const hoptrace_attr attrs[] = {WORD_INT(GPU_WAIT, waited_ns),
                                   WORD_INT(BACKLOG, slot->placement.time_ns - slot->launch_ns)};

    if (waited_ns == HOPTRACE_NEVER_TIMED) {
        ht_emit_loss(HT_LOSS_GPU_ERROR);
        return;
    }
    ht_kept_prepend(&slot->kept, attrs, 2);
    slot->kept.record.timestamp_ns += waited_ns;
    hoptrace_emit(&slot->kept.record);
}

static void record_without_wait(const struct receipt *receipt, int64_t opened_ns)
{
    const hoptrace_attr waited = WORD_INT(GPU_WAIT, 0);
    struct ht_kept_record kept = {0};

    keep_receipt(&kept, receipt, opened_ns);
    ht_kept_prepend(&kept, &waited, 1);
    hoptrace_emit(&kept.record);
    free(kept.memory);
}

/* The stream waits whether or not that can be timed. */
static int wait_for(struct CUevent_st *event, void *context)
{
    const struct receipt *receipt = context;
    const struct ht_cuda_calls *calls = receipt->visit->calls;
    int64_t opened_ns = ht_clock_ns(CLOCK_MONOTONIC);
    struct hoptrace_cuda_slot *slot =
        event && hoptrace_enabled() ? ht_slot_take(receipt->visit) : NULL;
    bool has_failed;

    if (!event && hoptrace_enabled())
        record_without_wait(receipt, opened_ns);
    if (!slot)
        return event && calls->stream_wait(receipt->stream, event, 0) ? -EIO : 0;
    ht_resolver_wake();
    keep_receipt(&slot->kept, receipt, opened_ns);
    slot->stream = receipt->stream;
    slot->stream_owner = ht_cuda_stream_owner(slot->stream);
    slot->finish = finish_receipt;
    slot->launch_ns = ht_clock_ns(CLOCK_MONOTONIC);
    slot->has_failed = calls->event_record(slot->start, slot->stream);
    has_failed = calls->stream_wait(slot->stream, event, 0);
    slot->has_failed |= has_failed || calls->event_record(slot->end, slot->stream);
    ht_resolver_submit(slot);
    return has_failed ? -EIO : 0;
}

int hoptrace_cuda_receive_record(const struct hoptrace_record *record,
                                 const hoptrace_cuda_ticket *ticket, hoptrace_cuda_stream stream)
{
    HT_KEEP_ERRNO;
    HT_CUDA_VISIT(visit);
    struct receipt receipt = {&visit, record, .stream = stream.handle,
                              .called_ns = ht_clock_ns(CLOCK_MONOTONIC)};
    int error = ht_cuda_enter_stream(&visit, stream, true);

    memcpy(&receipt.ticket, ticket, sizeof(receipt.ticket));
    return error ? error : ht_ticket_open(&visit, &receipt.ticket, wait_for, &receipt);
}

int hoptrace_cuda_send(hoptrace_cuda_ticket *ticket, hoptrace_name to_stage, const char *request_id,
                       int64_t bytes, void *stream)
{
    return hoptrace_cuda_send_record(
        &(struct hoptrace_record){sizeof(struct hoptrace_record), .name = to_stage,
                                  .request_id = request_id, .chunk_id = HOPTRACE_NO_CHUNK},
        ticket, bytes, (hoptrace_cuda_stream){stream, HOPTRACE_CURRENT_DEVICE});
}

int hoptrace_cuda_receive(const hoptrace_cuda_ticket *ticket, hoptrace_name from_stage,
                          const char *request_id, void *stream)
{
    return hoptrace_cuda_receive_record(
        &(struct hoptrace_record){sizeof(struct hoptrace_record), .name = from_stage,
                                  .request_id = request_id},
        ticket, (hoptrace_cuda_stream){stream, HOPTRACE_CURRENT_DEVICE});
}

void hoptrace_cuda_release(void)
{
    HT_KEEP_ERRNO;

    if (ht_cuda_is_inherited() || !ht_cuda_contexts())
        return;
    ht_resolver_release();
    ht_tickets_release();
}
