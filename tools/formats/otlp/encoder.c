/* The fields of a span, and the resource that each process and stage becomes. */
#include "tools/formats/otlp/encoder.h"

#include <inttypes.h>

#include "storage/json.h"
#include "tools/formats/protobuf.h"

static void add_unless_given(struct encoder *encoder, struct buffer *out, struct text key,
                             struct text value)
{
    if (!dictionary_find(&encoder->given->keys, 0, key))
        attribute_add_text(out, RESOURCE_ATTRIBUTES, key, value);
}

/* The command line stays out, since it may hold a secret. */
static uint32_t add_resource(struct encoder *encoder, const struct process *process,
                             struct text stage)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    CLEANUP(buffer_free) struct buffer instance = {0};
    const struct recording *recording = trace_recording(encoder->view->trace, process);

    add_unless_given(encoder, &out, TEXT("service.name"), stage);
    add_unless_given(encoder, &out, TEXT("host.name"), recording->host);
    if (process->pid != HT_NO_VALUE) {
        buffer_add(&instance, recording->host);
        buffer_printf(&instance, "%s%" PRId64, instance.count ? ":" : "", process->pid);
        add_unless_given(encoder, &out, TEXT("service.instance.id"), buffer_text(&instance));
        if (!dictionary_find(&encoder->given->keys, 0, TEXT("process.pid")))
            attribute_add_integer(&out, RESOURCE_ATTRIBUTES, TEXT("process.pid"), process->pid);
    }
    add_unless_given(encoder, &out, TEXT("hoptrace.run_id"), recording->run_name);
    add_unless_given(encoder, &out, TEXT("hoptrace.stage"), stage);
    buffer_add(&out, buffer_text(&encoder->given->attributes));
    encoder->attributes.out = &out;
    attributes_add_json(&encoder->attributes,
                        (struct attribute_fields){RESOURCE_ATTRIBUTES, RESOURCE_DROPPED_ATTRIBUTES,
                                                  TEXT("hoptrace.label.")},
                        process->labels, NO_TEXT);
    encoder->attributes.out = NULL;
    return dictionary_add(&encoder->bundle->resources, 0, buffer_text(&out));
}

static uint32_t resource_of(struct encoder *encoder, const struct span_head *head)
{
    const struct trace *trace = encoder->view->trace;
    uint64_t process = trace->catalog.threads.at[head->thread].process;
    uint32_t stage = trace_shape(trace, head->shape)->stage;
    int64_t *resource = dictionary_slot(&encoder->resources, process << 32 | stage, TEXT(""));

    if (!*resource)
        *resource = add_resource(encoder, &trace->processes.at[process], trace_text(trace, stage));
    return (uint32_t)*resource;
}

/* Ids are bytes in the order of their hexadecimal digits. */
static void add_trace_id(struct buffer *out, uint32_t field, struct trace_id id)
{
    uint64_t words[] = {htobe64(id.high), htobe64(id.low)};

    protobuf_add_bytes(out, field, (struct text){(const char *)words, sizeof(words)});
}

static void add_span_id(struct buffer *out, uint32_t field, uint64_t id)
{
    id = htobe64(id);
    protobuf_add_bytes(out, field, (struct text){(const char *)&id, sizeof(id)});
}

/* OTLP has no time before 1970. */
static void add_time(struct buffer *out, uint32_t field, int64_t time_ns)
{
    protobuf_add_fixed64(out, field, time_ns > 0 ? (uint64_t)time_ns : 0);
}

void encoder_begin(struct encoder *encoder, const struct span_head *head)
{
    const struct context *context = head->context;
    struct buffer *out = encoder_out(encoder);
    int64_t tid = encoder->view->trace->catalog.threads.at[head->thread].tid;

    encoder->resource = resource_of(encoder, head);
    encoder->attributes.out = out;
    add_trace_id(out, SPAN_TRACE_ID, context->trace);
    add_span_id(out, SPAN_SPAN_ID, head->id);
    if (context->state.bytes)
        protobuf_add_bytes(out, SPAN_TRACE_STATE, buffer_slice(&encoder->states, context->state));
    if (head->parent)
        add_span_id(out, SPAN_PARENT_SPAN_ID, head->parent);
    protobuf_add_fixed32(out, SPAN_FLAGS,
                         context->flags | FLAG_KNOWS_IF_REMOTE |
                             (head->parent_is_remote ? FLAG_PARENT_IS_REMOTE : 0));
    protobuf_add_bytes(out, SPAN_NAME, head->name);
    protobuf_add_varint(out, SPAN_KIND, head->kind);
    add_time(out, SPAN_START_TIME, head->start_ns);
    add_time(out, SPAN_END_TIME, head->end_ns);
    attribute_add_text(out, SPAN_ATTRIBUTES, TEXT("hoptrace.kind"), head->role);
    attribute_add_text(out, SPAN_ATTRIBUTES, TEXT("hoptrace.request_id"), context->request);
    if (tid)
        attribute_add_integer(out, SPAN_ATTRIBUTES, TEXT("thread.id"), tid);
}

void encoder_add_metadata(struct encoder *encoder, struct text older, struct text newer)
{
    if (older.bytes || newer.bytes)
        attributes_add_json(
            &encoder->attributes,
            (struct attribute_fields){SPAN_ATTRIBUTES, SPAN_DROPPED_ATTRIBUTES, NO_TEXT}, older,
            newer);
}

void encoder_add_event(struct encoder *encoder, const struct span_head *holder,
                       const struct request *request, const struct event *event)
{
    const struct trace *trace = encoder->view->trace;
    const struct shape *shape = trace_shape(trace, event->shape);
    const struct process *process = trace_process(trace, event->thread);
    const struct process *holders = trace_process(trace, holder->thread);
    struct buffer *out = encoder_out(encoder);
    size_t start = protobuf_begin(out, SPAN_EVENTS);

    add_time(out, EVENT_TIME, event->time_ns);
    protobuf_add_bytes(out, EVENT_NAME, trace_text(trace, shape->name));
    if (shape->stage != trace_shape(trace, holder->shape)->stage)
        attribute_add_text(out, EVENT_ATTRIBUTES, TEXT("hoptrace.stage"),
                           trace_text(trace, shape->stage));
    if (process != holders && process->pid != HT_NO_VALUE)
        attribute_add_integer(out, EVENT_ATTRIBUTES, TEXT("hoptrace.pid"), process->pid);
    if (process->recording != holders->recording)
        attribute_add_text(out, EVENT_ATTRIBUTES, TEXT("hoptrace.host"),
                           trace_recording(trace, process)->host);
    attributes_add_json(
        &encoder->attributes,
        (struct attribute_fields){EVENT_ATTRIBUTES, EVENT_DROPPED_ATTRIBUTES, NO_TEXT},
        encoder_metadata(encoder, request, event, 0), NO_TEXT);
    protobuf_end(out, start);
}

void encoder_add_link(struct encoder *encoder, struct trace_id trace, uint64_t span,
                      struct text role)
{
    struct buffer *out = encoder_out(encoder);
    size_t start = protobuf_begin(out, SPAN_LINKS);

    add_trace_id(out, LINK_TRACE_ID, trace);
    add_span_id(out, LINK_SPAN_ID, span);
    attribute_add_text(out, LINK_ATTRIBUTES, TEXT("hoptrace.link"), role);
    protobuf_end(out, start);
}

void encoder_add_error(struct encoder *encoder, struct text message)
{
    struct buffer *out = encoder_out(encoder);
    size_t start = protobuf_begin(out, SPAN_STATUS);

    protobuf_add_bytes(out, STATUS_MESSAGE, message);
    protobuf_add_varint(out, STATUS_CODE, STATUS_CODE_ERROR);
    protobuf_end(out, start);
}

void encoder_end(struct encoder *encoder)
{
    bundle_close_span(encoder->bundle, encoder->resource);
}

/* An open span lasts for as long as its process is known to have. */
static int64_t end_of(const struct trace *trace, const struct span *span)
{
    const struct process *process = trace_process(trace, span->thread);
    int64_t end_ns = process->ended_ns;

    if (span->duration_ns != HT_NO_VALUE)
        return span_end_ns(span);
    if (end_ns == HT_NO_VALUE && trace_recording(trace, process)->finished)
        end_ns = trace_recording(trace, process)->ended_ns;
    if (end_ns == HT_NO_VALUE)
        end_ns = trace->latest_ns;
    return end_ns > span->start_ns ? end_ns : span->start_ns;
}

struct span_head encoder_head_of(const struct encoder *encoder, const struct span *span)
{
    const struct trace *trace = encoder->view->trace;

    return (struct span_head){.name = trace_text(trace, trace_shape(trace, span->shape)->name),
                              .role = span->is_batch ? TEXT("batch") : TEXT("span"),
                              .kind = KIND_INTERNAL,
                              .start_ns = span->start_ns,
                              .end_ns = end_of(trace, span),
                              .shape = span->shape,
                              .thread = span->thread};
}

void encoder_add_facts(struct encoder *encoder, const struct span *span, struct text metadata)
{
    const struct trace *trace = encoder->view->trace;
    struct buffer *out = encoder_out(encoder);

    if (span->items != HT_NO_VALUE)
        attribute_add_integer(out, SPAN_ATTRIBUTES, TEXT("hoptrace.items"), span->items);
    attribute_add_text(out, SPAN_ATTRIBUTES, TEXT("hoptrace.device"),
                       trace_text(trace, trace_shape(trace, span->shape)->device));
    if (span->duration_ns == HT_NO_VALUE)
        attribute_add_true(out, SPAN_ATTRIBUTES, TEXT("hoptrace.unfinished"));
    encoder_add_metadata(encoder, metadata, NO_TEXT);
}

void encoder_add_outcome(struct encoder *encoder, const struct span *span, struct text metadata)
{
    struct text exception =
        json_as_text(json_member(metadata, TEXT("exception")), &encoder->scratch[0]);

    if (exception.bytes && !text_equals(exception, TEXT("false")))
        encoder_add_error(encoder, exception);
    else if (span->duration_ns == HT_NO_VALUE &&
             !backlog_is_running(encoder->backlog, span->thread))
        encoder_add_error(encoder, TEXT("its end was never recorded"));
}

uint64_t encoder_process_seed(struct encoder *encoder, uint32_t thread)
{
    const struct trace *trace = encoder->view->trace;
    uint32_t number = trace->catalog.threads.at[thread].process;
    const struct process *process = &trace->processes.at[number];
    const struct recording *recording = trace_recording(trace, process);

    array_extend(&encoder->process_seeds, (size_t)number + 1);
    if (!encoder->process_seeds.at[number])
        encoder->process_seeds.at[number] =
            id_with(id_with_text(id_with_text(0, recording->run_name), recording->host),
                    (uint64_t)process->pid);
    return encoder->process_seeds.at[number];
}

void encoder_free(struct encoder *encoder)
{
    attribute_writer_free(&encoder->attributes);
    dictionary_free(&encoder->resources);
    array_free(&encoder->process_seeds);
    buffer_free(&encoder->states);
    buffer_free(&encoder->scratch[0]);
    buffer_free(&encoder->scratch[1]);
}
