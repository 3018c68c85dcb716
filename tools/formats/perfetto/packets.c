/* The field numbers are those of protos/perfetto/trace/ in Perfetto's source. */
#include "tools/formats/perfetto/packets.h"

#include <math.h>

#include "storage/json.h"
#include "storage/json_scan.h"
#include "tools/formats/protobuf.h"

enum {
    TRACE_PACKET = 1,

    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE_ID = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_TRACK_DESCRIPTOR = 60,
    SEQUENCE_STATE_CLEARED = 1,
    SEQUENCE_NEEDS_STATE = 2,

    SNAPSHOT_CLOCK = 1,
    SNAPSHOT_CLOCK_ID = 1,
    SNAPSHOT_CLOCK_TIMESTAMP = 2,
    BUILTIN_REALTIME = 1,
    BUILTIN_BOOTTIME = 6,

    INTERNED_CATEGORY = 1,
    INTERNED_EVENT_NAME = 2,
    INTERNED_ARGUMENT_NAME = 3,
    INTERNED_ARGUMENT_VALUE = 29,
    INTERNED_ID = 1,
    INTERNED_TEXT = 2,

    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    PROCESS_PID = 1,
    PROCESS_COMMAND = 2,
    PROCESS_NAME = 6,
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,

    EVENT_CATEGORY_ID = 3,
    EVENT_ARGUMENT = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_ID = 10,
    EVENT_TRACK = 11,
    EVENT_NAME = 23,
    EVENT_COUNTER_VALUE = 44,
    EVENT_FLOW = 47,
    EVENT_ENDING_FLOW = 48,

    ARGUMENT_NAME_ID = 1,
    ARGUMENT_BOOLEAN = 2,
    ARGUMENT_INTEGER = 4,
    ARGUMENT_DOUBLE = 5,
    ARGUMENT_STRING = 6,
    ARGUMENT_NAME = 10,
    ARGUMENT_MEMBER = 11,
    ARGUMENT_ELEMENT = 12,
    ARGUMENT_STRING_ID = 17,
};

enum {
    INTERNED_MAX_BYTES = 1 << 20, /* past it, new keys of metadata are spelled out each time */
    NESTING_MAX = 16,             /* deeper metadata stays JSON text */
};

static size_t begin_packet(struct buffer *out)
{
    size_t packet = protobuf_begin(out, TRACE_PACKET);

    protobuf_add_varint(out, PACKET_SEQUENCE_ID, 1);
    return packet;
}

/* Stamps count as boot time; making that equal wall time lets the viewer show dates. */
void packets_start(struct packets *packets, int64_t start_ns)
{
    static const uint64_t clocks[] = {BUILTIN_BOOTTIME, BUILTIN_REALTIME};
    struct buffer *out = packets->out;
    size_t packet = begin_packet(out);
    size_t snapshot;

    protobuf_add_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    snapshot = protobuf_begin(out, PACKET_CLOCK_SNAPSHOT);
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        size_t clock = protobuf_begin(out, SNAPSHOT_CLOCK);

        protobuf_add_varint(out, SNAPSHOT_CLOCK_ID, clocks[i]);
        protobuf_add_varint(out, SNAPSHOT_CLOCK_TIMESTAMP, (uint64_t)start_ns);
        protobuf_end(out, clock);
    }
    protobuf_end(out, snapshot);
    protobuf_end(out, packet);
}

void packets_free(struct packets *packets)
{
    buffer_free(&packets->event);
    buffer_free(&packets->scratch);
    dictionary_free(&packets->interned);
}

/* `field` is that of the process, thread or counter message in scratch, or 0. */
static uint64_t describe(struct packets *packets, uint64_t track, uint64_t parent, struct text name,
                         uint32_t field)
{
    struct buffer *out = packets->out;
    size_t packet = begin_packet(out);
    size_t descriptor = protobuf_begin(out, PACKET_TRACK_DESCRIPTOR);

    protobuf_add_varint(out, TRACK_UUID, track);
    if (parent)
        protobuf_add_varint(out, TRACK_PARENT, parent);
    if (name.at)
        protobuf_add_bytes(out, TRACK_NAME, name);
    if (field)
        protobuf_add_bytes(out, field, buffer_text(&packets->scratch));
    protobuf_end(out, descriptor);
    protobuf_end(out, packet);
    return track;
}

uint64_t packets_add_track(struct packets *packets, uint64_t parent, struct text name)
{
    return describe(packets, ++packets->last_track, parent, name, 0);
}

uint64_t packets_add_counter(struct packets *packets, uint64_t parent, struct text name)
{
    packets->scratch.count = 0;
    return describe(packets, ++packets->last_track, parent, name, TRACK_COUNTER);
}

uint64_t packets_add_thread(struct packets *packets, int32_t pid, int32_t tid, struct text name)
{
    packets->scratch.count = 0;
    protobuf_add_varint(&packets->scratch, THREAD_PID, (uint64_t)pid);
    protobuf_add_varint(&packets->scratch, THREAD_TID, (uint64_t)tid);
    protobuf_add_bytes(&packets->scratch, THREAD_NAME, name);
    return describe(packets, ++packets->last_track, 0, NO_TEXT, TRACK_THREAD);
}

void packets_name_process(struct packets *packets, uint64_t track, int32_t pid, struct text name,
                          struct text command)
{
    packets->scratch.count = 0;
    protobuf_add_varint(&packets->scratch, PROCESS_PID, (uint64_t)pid);
    if (name.at)
        protobuf_add_bytes(&packets->scratch, PROCESS_NAME, name);
    if (command.at)
        protobuf_add_bytes(&packets->scratch, PROCESS_COMMAND, command);
    describe(packets, track, 0, NO_TEXT, TRACK_PROCESS);
}

uint64_t packets_add_process(struct packets *packets, int32_t pid)
{
    packets_name_process(packets, ++packets->last_track, pid, NO_TEXT, NO_TEXT);
    return packets->last_track;
}

static uint32_t intern(struct packets *packets, uint32_t table, struct text text)
{
    size_t known = packets->interned.entries.count;
    uint32_t id = dictionary_add(&packets->interned, table, text);
    struct buffer *out = packets->out;

    if (id > known) {
        size_t packet = begin_packet(out);
        size_t data = protobuf_begin(out, PACKET_INTERNED_DATA);
        size_t item = protobuf_begin(out, table);

        protobuf_add_varint(out, INTERNED_ID, id);
        protobuf_add_bytes(out, INTERNED_TEXT, text);
        protobuf_end(out, item);
        protobuf_end(out, data);
        protobuf_end(out, packet);
    }
    return id;
}

void packets_begin_event(struct packets *packets, struct text category, struct text name)
{
    protobuf_add_varint(&packets->event, EVENT_CATEGORY_ID,
                        intern(packets, INTERNED_CATEGORY, category));
    protobuf_add_varint(&packets->event, EVENT_NAME_ID, intern(packets, INTERNED_EVENT_NAME, name));
}

void packets_begin_passing_event(struct packets *packets, struct text category,
                                 struct text name_that_does_not_recur)
{
    protobuf_add_varint(&packets->event, EVENT_CATEGORY_ID,
                        intern(packets, INTERNED_CATEGORY, category));
    protobuf_add_bytes(&packets->event, EVENT_NAME, name_that_does_not_recur);
}

static size_t begin_argument(struct packets *packets, uint32_t field, struct text key)
{
    size_t argument = protobuf_begin(&packets->event, field);
    uint32_t id = packets->interned.texts.count < INTERNED_MAX_BYTES
                      ? intern(packets, INTERNED_ARGUMENT_NAME, key)
                      : dictionary_find(&packets->interned, INTERNED_ARGUMENT_NAME, key);

    if (id)
        protobuf_add_varint(&packets->event, ARGUMENT_NAME_ID, id);
    else
        protobuf_add_bytes(&packets->event, ARGUMENT_NAME, key);
    return argument;
}

void packets_add_text(struct packets *packets, struct text key, struct text value)
{
    size_t argument = begin_argument(packets, EVENT_ARGUMENT, key);

    protobuf_add_bytes(&packets->event, ARGUMENT_STRING, value);
    protobuf_end(&packets->event, argument);
}

void packets_add_symbol(struct packets *packets, struct text key, struct text recurring_value)
{
    size_t argument = begin_argument(packets, EVENT_ARGUMENT, key);

    protobuf_add_varint(&packets->event, ARGUMENT_STRING_ID,
                        intern(packets, INTERNED_ARGUMENT_VALUE, recurring_value));
    protobuf_end(&packets->event, argument);
}

void packets_add_integer(struct packets *packets, struct text key, int64_t value)
{
    size_t argument = begin_argument(packets, EVENT_ARGUMENT, key);

    protobuf_add_varint(&packets->event, ARGUMENT_INTEGER, (uint64_t)value);
    protobuf_end(&packets->event, argument);
}

/* What has no type there stays text: null, NaN, {}, [] and an integer beyond 64 bits. */
static void add_leaf(struct packets *packets, struct text value)
{
    struct buffer *event = &packets->event;
    int64_t integer;
    double real;

    if (value.at[0] == '"') {
        protobuf_add_bytes(event, ARGUMENT_STRING, json_as_text(value, &packets->scratch));
    } else if (value.at[0] == 't' || value.at[0] == 'f') {
        protobuf_add_varint(event, ARGUMENT_BOOLEAN, value.at[0] == 't');
    } else if (text_to_integer(value, &integer)) {
        protobuf_add_varint(event, ARGUMENT_INTEGER, (uint64_t)integer);
    } else if ((memchr(value.at, '.', value.bytes) || memchr(value.at, 'e', value.bytes) ||
                memchr(value.at, 'E', value.bytes)) &&
               !isnan(real = json_as_number(value))) {
        protobuf_add_double(event, ARGUMENT_DOUBLE, real);
    } else {
        packets->scratch.count = 0;
        json_add_for_python(&packets->scratch, value);
        protobuf_add_bytes(event, ARGUMENT_STRING, buffer_text(&packets->scratch));
    }
}

/* With the spaces that tell NaN from null. */
static bool next_element(struct json_scanner *scanner, struct text *element)
{
    if (!(json_take(scanner, '[') || json_take(scanner, ',')) ||
        !json_scan_value(scanner, element, NULL))
        return false;
    json_peek(scanner);
    element->bytes = (size_t)(scanner->at - element->at);
    return true;
}

static void add_value(struct packets *packets, struct text value, int depth)
{
    struct json_scanner scanner = json_scanner_of(value);
    struct text key, inner;

    if (!value.bytes)
        return;
    if (value.bytes <= 2 || depth == NESTING_MAX || (value.at[0] != '{' && value.at[0] != '[')) {
        add_leaf(packets, value);
        return;
    }
    while (json_next_member(&value, &key, &inner)) {
        size_t member =
            begin_argument(packets, ARGUMENT_MEMBER,
                           key.bytes ? json_unescape(key, &packets->scratch) : TEXT("\"\""));

        add_value(packets, inner, depth + 1);
        protobuf_end(&packets->event, member);
    }
    while (next_element(&scanner, &inner)) {
        size_t element = protobuf_begin(&packets->event, ARGUMENT_ELEMENT);

        add_value(packets, inner, depth + 1);
        protobuf_end(&packets->event, element);
    }
}

void packets_add_json(struct packets *packets, struct text key, struct text stored)
{
    size_t argument = begin_argument(packets, EVENT_ARGUMENT, key);

    add_value(packets, stored, 0);
    protobuf_end(&packets->event, argument);
}

void packets_add_flow(struct packets *packets, uint64_t flow, bool is_end)
{
    protobuf_add_fixed64(&packets->event, is_end ? EVENT_ENDING_FLOW : EVENT_FLOW, flow);
}

void packets_put_event(struct packets *packets, enum track_event_type type, uint64_t track,
                       int64_t time_ns)
{
    struct buffer *out = packets->out;
    size_t packet = begin_packet(out);

    protobuf_add_varint(&packets->event, EVENT_TYPE, type);
    protobuf_add_varint(&packets->event, EVENT_TRACK, track);
    protobuf_add_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    protobuf_add_varint(out, PACKET_TIMESTAMP, (uint64_t)time_ns);
    protobuf_add_bytes(out, PACKET_TRACK_EVENT, buffer_text(&packets->event));
    protobuf_end(out, packet);
    packets->event.count = 0;
}

void packets_put_value(struct packets *packets, uint64_t counter, int64_t time_ns, double value)
{
    protobuf_add_double(&packets->event, EVENT_COUNTER_VALUE, value);
    packets_put_event(packets, TRACK_EVENT_COUNTER, counter, time_ns);
}
