/* Adds up the books of a trace's processes. */
#include "tools/views/totals.h"

#include "storage/scan.h"

enum {
    WAITING_NOTED_BYTES = 2 << 20
};

static const struct {
    const char *cause;
    const char *things;
    const char *explanation;
} causes[] = {
    {"ring_full", "events",
     "a ring was full, as the collector was behind, stopped or dead; raise --shm-budget, or use "
     "--on-full wait"},
    {"no_shared_memory", "events", "a thread could get no ring; raise --shm-budget"},
    {"shm_full", "events", "/dev/shm was full, or too nearly so for rings to grow; enlarge it"},
    {"spool_full", "events",
     "loading was behind or held up, and the spool reached --spool-limit or ran out of disk"},
    {"reentry", "events", "a signal handler recorded while its thread was recording"},
    {"bad_call", "events", "a recording call had a missing, unknown or wrong argument"},
    {"bad_record", "events", "a time or duration was out of range, or a ring was overwritten"},
    {"unknown_name", "events", "a name was never interned, or shared memory had no room for it"},
    {"too_many_names", "events", "the trace has no room for more distinct names"},
    {"damaged", "events", "a ring or the spool was overwritten"},
    {"rings_gone", "events",
     "the collector was killed, and shared memory was lost before recovery"},
    {"spool_gone", "events", "a killed collector's spool was deleted before it was loaded"},
    {"trace_gone", "events",
     "the spool was recovered without its trace, which had the earlier ones"},
    {"channel_gone", "events",
     "the channel was deleted from /dev/shm, so new workers could not join"},
    {"channel_damaged", "events", "a worker overwrote the channel's control segment"},
    {"unfinished", "events", "a trace was copied before its collector had finished it"},
    {"other_version", "events", "a worker has a libhoptrace of another version"},
    {"gpu_pool_full", "events", "too many GPU spans were open, or waiting for their device"},
    {"gpu_capture", "events", "a stream was being captured into a graph; time the graph's replay"},
    {"gpu_error", "events", "CUDA refused an event, as it does once a kernel has failed"},
    {"gpu_unresolved", "spans",
     "they were launched and could not be timed: a kernel failed, a capture began within them, the "
     "device was reset, or another thread ended one on a per-thread stream"},
    {"span_end", "span ends", "there was no room for them; those spans show as unfinished"},
    {"bad_span_end", "span ends", "they were damaged; those spans show as unfinished"},
    {"label", "labels", "they were malformed, too long or too many"},
    {"cut", "events", "a request id or metadata was too long; those rows say __truncated__"},
};

const char *totals_explain(const char *cause)
{
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (strcmp(causes[i].cause, cause) == 0)
            return causes[i].explanation;
    }
    return cause;
}

const char *totals_cause(size_t number)
{
    return number < COUNT_OF(causes) ? causes[number].cause : NULL;
}

bool totals_lack_an_end(const struct trace *trace, uint32_t run, int64_t recording)
{
    for (size_t i = 1; trace->spool != SPOOL_LIVE && i < trace->recordings.count; i++) {
        const struct recording *candidate = &trace->recordings.at[i];

        if (!candidate->finished &&
            (recording ? candidate->id == recording : !run || candidate->run == run))
            return true;
    }
    return false;
}

static bool is_within(const struct trace *trace, const struct process *process, uint32_t run,
                      int64_t recording)
{
    return recording ? process->recording == recording
                     : !run || trace_recording(trace, process)->run == run;
}

struct totals totals_of(const struct trace *trace, uint32_t run, int64_t recording)
{
    struct totals totals = {.runs = run || recording ? run < trace->runs.count
                                                     : (int64_t)trace->runs.count - 1};

    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *process = &trace->processes.at[i];

        if (!is_within(trace, process, run, recording))
            continue;
        totals.processes += process_is_real(process);
        totals.events += process->events;
        totals.spans += process->spans;
        totals.gauges += process->gauges;
        totals.expired += process->expired;
    }
    for (size_t i = 0; i < trace->losses.count; i++) {
        const struct loss *loss = &trace->losses.at[i];

        if (is_within(trace, &trace->processes.at[loss->process], run, recording))
            loss_add_to(loss, loss->is_drop                             ? &totals.dropped
                              : text_equals(loss->cause, TEXT("cut"))   ? &totals.cut
                              : text_equals(loss->cause, TEXT("label")) ? &totals.lost_labels
                                                                        : &totals.lost_span_ends);
    }
    if (totals_lack_an_end(trace, run, recording))
        totals.dropped = HT_NO_VALUE;
    for (size_t i = 1; !recording && i < trace->sources.count; i++)
        totals.skipped_lines += trace->sources.at[i].skipped_lines;
    return totals;
}

struct counting {
    const struct view *view;
    int64_t counts[ENTRY_SPAN + 1];
};

static int count_entry(struct entry *entry, void *context)
{
    struct counting *counting = context;

    counting->counts[entry->kind] += view_wants_entry(counting->view, entry);
    return 0;
}

int totals_of_view(struct view *view, struct totals *totals)
{
    const struct query_filter *filter = &view->options->filter;
    struct counting counting = {.view = view};
    int error;

    *totals = totals_of(view->trace, view->run, 0);
    if (!filter->request.at && !view->stage && filter->since_ns == INT64_MIN &&
        filter->until_ns == INT64_MAX)
        return 0;
    error = scan_entries(view->trace,
                         &(struct scan){filter->request, .progress = view->options->progress},
                         count_entry, &counting);
    totals->events = counting.counts[ENTRY_EVENT];
    totals->spans = counting.counts[ENTRY_SPAN];
    totals->gauges = counting.counts[ENTRY_GAUGE];
    return error;
}

void totals_describe(const struct totals *totals, struct buffer *out)
{
    buffer_printf(out, "%s %s", grouped(totals->events).text,
                  plural(totals->events, "event", "events"));
    if (totals->spans)
        buffer_printf(out, "%s %s %s", totals->gauges ? "," : " and", grouped(totals->spans).text,
                      plural(totals->spans, "span", "spans"));
    if (totals->gauges)
        buffer_printf(out, " and %s gauge %s", grouped(totals->gauges).text,
                      plural(totals->gauges, "value", "values"));
    buffer_printf(out, " from %s %s", grouped(totals->processes).text,
                  plural(totals->processes, "process", "processes"));
}

void totals_begin_document(const struct totals *totals, struct output *output)
{
    document_key(output, "events", true);
    buffer_add_integer(&output->pending, totals->events);
    document_field(output, "spans", cell_integer(totals->spans));
    document_field(output, "gauges", cell_integer(totals->gauges));
    document_field(output, "dropped", cell_integer(totals->dropped));
    document_field(output, "expired", cell_integer(totals->expired));
    document_field(output, "lost_span_ends", cell_integer(totals->lost_span_ends));
    document_field(output, "lost_labels", cell_integer(totals->lost_labels));
    document_field(output, "cut", cell_integer(totals->cut));
    document_field(output, "skipped_lines", cell_integer(totals->skipped_lines));
}

static void describe_expiry(const struct trace *trace, int64_t expired, struct buffer *lines)
{
    buffer_printf(lines, "%s %s expired (--retain, --max-size)", grouped(expired).text,
                  plural(expired, "older event has", "older events have"));
    if (trace->expired_until_ns != HT_NO_VALUE) {
        buffer_add(lines, TEXT(", up to "));
        cell_add_for_table(lines, cell_time(trace->expired_until_ns), SIZE_MAX);
    }
    buffer_add(lines, TEXT("; a request that was under way then lacks its start\n"));
}

void totals_describe_losses(const struct trace *trace, uint32_t run, int64_t recording,
                            struct buffer *lines)
{
    struct totals totals = totals_of(trace, run, recording);

    for (size_t cause = 0; cause < COUNT_OF(causes); cause++) {
        int64_t count = 0;

        for (size_t i = 0; i < trace->losses.count; i++) {
            const struct loss *loss = &trace->losses.at[i];

            if (text_equals(loss->cause, text_of(causes[cause].cause)) &&
                is_within(trace, &trace->processes.at[loss->process], run, recording))
                loss_add_to(loss, &count);
        }
        if (count)
            buffer_printf(lines, "%s %s %.*s (%s): %s\n",
                          strcmp(causes[cause].cause, "cut") ? "dropped" : "shortened",
                          grouped(count).text, (int)strlen(causes[cause].things) - (count == 1),
                          causes[cause].things, causes[cause].cause, causes[cause].explanation);
    }
    if (trace->spool == SPOOL_ABSENT && totals_lack_an_end(trace, run, recording))
        buffer_add(lines, TEXT("its collector never finished this trace, and no -spool folder is "
                               "beside it, so an unknown number of events is missing\n"));
    if (trace->spool == SPOOL_LIVE && trace->waiting_bytes >= WAITING_NOTED_BYTES)
        buffer_printf(lines,
                      "loading is behind or held up: %.0f MiB of newer events, and any "
                      "losses among them, wait in the spool\n",
                      (double)trace->waiting_bytes / (1 << 20));
    if (totals.expired)
        describe_expiry(trace, totals.expired, lines);
    if (totals.skipped_lines)
        buffer_printf(lines, "skipped %s bad %s of input; `hoptrace info` says where\n",
                      grouped(totals.skipped_lines).text,
                      plural(totals.skipped_lines, "line", "lines"));
}

const char *take_line(struct buffer *lines, size_t *offset)
{
    char *line = *offset < lines->count ? lines->at + *offset : NULL;
    char *end = line ? memchr(line, '\n', lines->count - *offset) : NULL;

    if (!end)
        return NULL;
    *end = '\0';
    *offset += (size_t)(end - line) + 1;
    return line;
}
