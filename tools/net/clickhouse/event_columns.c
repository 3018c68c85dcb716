/* Works out each shape's columns once, and writes a bundle one column at a time. */
#include "tools/net/clickhouse/event_columns.h"

#include <assert.h>

#include "storage/hop_events.h"
#include "tools/net/clickhouse/row_binary.h"

/* One bundle's. */
struct members {
    size_t count;
    const struct bundled_event *events[BUNDLE_EVENTS];
    const struct event_shape *shapes[BUNDLE_EVENTS];
};

/* The values of hop_kind. */
static char hop_kind_of(const struct hop_event *hop)
{
    static const char *const kinds[] = {"payload", "stream_chunk", "cuda_ipc"};

    for (size_t i = 0; hop && i < COUNT_OF(kinds); i++) {
        if (strcmp(hop->kind, kinds[i]) == 0)
            return (char)(i + 1);
    }
    assert(!hop);
    return 0;
}

/* Whether the schema's view gives the very bytes. */
static bool implies_metadata(struct event_columns *columns, const struct shape *shape,
                             const struct hop_event *hop)
{
    struct buffer *head = &columns->scratch;

    head->count = 0;
    buffer_printf(head, "{\"%s\":\"", hop->peer_key);
    buffer_add(head, trace_text(columns->trace, shape->peer));
    buffer_add(head, shape->tail ? TEXT("\",\"chunk_id\":") : TEXT("\"}"));
    return text_equals(trace_text(columns->trace, shape->head), buffer_text(head)) &&
           (!shape->tail || text_equals(trace_text(columns->trace, shape->tail), TEXT("}")));
}

static void learn_shape(struct event_columns *columns, uint32_t id)
{
    const struct shape *shape = trace_shape(columns->trace, id);
    const struct hop_event *hop =
        shape->peer ? hop_event_named(trace_text(columns->trace, shape->name)) : NULL;

    columns->shapes.at[id] =
        (struct event_shape){.is_known = true,
                             .implies_metadata = hop && implies_metadata(columns, shape, hop),
                             .hop_kind = hop_kind_of(hop),
                             .hop_side = (char)(hop ? 2 - hop->is_send : 0),
                             .stored_name = hop ? 0 : shape->name};
}

void event_columns_begin(struct event_columns *columns, const struct trace *trace)
{
    columns->trace = trace;
    columns->shapes.count = 0;
    array_extend(&columns->shapes, trace->catalog.shapes.count);
}

void event_columns_take(struct event_columns *columns, const struct feed_row *event)
{
    const struct shape *shape = trace_shape(columns->trace, event->shape);
    const struct event_shape *known = &columns->shapes.at[event->shape];
    struct text metadata = NO_TEXT;

    if (!known->is_known)
        learn_shape(columns, event->shape);
    if (event->metadata.at || !known->implies_metadata ||
        (shape->tail != 0) != (event->chunk_id != HT_NO_VALUE))
        metadata = catalog_metadata(&columns->trace->catalog, event->shape, event->chunk_id,
                                    event->metadata, &columns->scratch);
    bundler_add(&columns->bundler, event, shape, metadata);
}

static void add_numbers(struct buffer *out, const struct members *members)
{
    size_t count = members->count;

    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        add_unsigned_32(out, (uint32_t)(members->events[i]->id - members->events[0]->id));
    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        add_integer(out, members->events[i]->time_ns);
    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        add_nullable(out, members->events[i]->chunk_id);
    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_add_byte(out, members->shapes[i]->hop_kind);
    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_add_byte(out, members->shapes[i]->hop_side);
    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_add_byte(out, (char)(members->events[i]->peer + 1));
}

static void add_peers(struct buffer *out, const struct bundle *bundle, const struct trace *trace)
{
    add_length(out, bundle->peer_count);
    for (size_t i = 0; i < bundle->peer_count; i++)
        add_string(out, trace_text(trace, bundle->peers[i]));
}

static void add_names(struct buffer *out, const struct members *members, const struct trace *trace)
{
    size_t count = members->count;

    while (count && !members->shapes[count - 1]->stored_name)
        count--;
    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        add_string(out, trace_text(trace, members->shapes[i]->stored_name));
}

static void add_metadata(struct buffer *out, const struct members *members,
                         const struct buffer *texts)
{
    size_t count = members->count;

    while (count && !members->events[count - 1]->metadata.bytes)
        count--;
    add_length(out, count);
    for (size_t i = 0; i < count; i++)
        add_string(out, buffer_slice(texts, members->events[i]->metadata));
}

int64_t event_columns_add(const struct event_columns *columns, struct buffer *out,
                          const struct bundle *bundle, int64_t after)
{
    const struct bundler *bundler = &columns->bundler;
    struct members members;
    uint32_t place = bundle->first;
    int64_t new_events = 0;

    for (members.count = 0; members.count < bundle->count; members.count++) {
        const struct bundled_event *event = &bundler->events.at[place];

        members.events[members.count] = event;
        members.shapes[members.count] = &columns->shapes.at[event->shape];
        new_events += event->id > after;
        place = event->next;
    }
    buffer_add_byte(out, (char)members.count);
    add_numbers(out, &members);
    add_peers(out, bundle, columns->trace);
    add_names(out, &members, columns->trace);
    add_metadata(out, &members, &bundler->metadata);
    return new_events;
}

void event_columns_free(struct event_columns *columns)
{
    array_free(&columns->shapes);
    buffer_free(&columns->scratch);
    bundler_free(&columns->bundler);
}
