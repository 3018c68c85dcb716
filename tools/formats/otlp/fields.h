/* The numbers of the fields and values of opentelemetry-proto that are written or read. */
#pragma once

enum {
    EXPORT_RESOURCE_SPANS = 1,

    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,

    RESOURCE_ATTRIBUTES = 1,
    RESOURCE_DROPPED_ATTRIBUTES = 2,

    SCOPE_SPANS_SCOPE = 1,
    SCOPE_SPANS_SPANS = 2,

    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,

    SPAN_TRACE_ID = 1,
    SPAN_SPAN_ID = 2,
    SPAN_TRACE_STATE = 3,
    SPAN_PARENT_SPAN_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START_TIME = 7,
    SPAN_END_TIME = 8,
    SPAN_ATTRIBUTES = 9,
    SPAN_DROPPED_ATTRIBUTES = 10,
    SPAN_EVENTS = 11,
    SPAN_LINKS = 13,
    SPAN_STATUS = 15,
    SPAN_FLAGS = 16,

    EVENT_TIME = 1,
    EVENT_NAME = 2,
    EVENT_ATTRIBUTES = 3,
    EVENT_DROPPED_ATTRIBUTES = 4,

    LINK_TRACE_ID = 1,
    LINK_SPAN_ID = 2,
    LINK_ATTRIBUTES = 4,

    STATUS_MESSAGE = 2, /* in a refusal's google.rpc.Status too */
    STATUS_CODE = 3,

    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,

    VALUE_STRING = 1,
    VALUE_BOOL = 2,
    VALUE_INT = 3,
    VALUE_DOUBLE = 4,
    VALUE_ARRAY = 5,
    VALUE_KVLIST = 6,

    LIST_VALUES = 1, /* of an array, or of a list of keys and values */

    RESPONSE_PARTIAL_SUCCESS = 1,

    PARTIAL_REJECTED_SPANS = 1,
    PARTIAL_ERROR_MESSAGE = 2,
};

enum span_kind {
    KIND_INTERNAL = 1,
    KIND_SERVER = 2,
    KIND_PRODUCER = 4,
    KIND_CONSUMER = 5,
};

enum {
    STATUS_CODE_ERROR = 2,

    FLAG_SAMPLED = 0x01,
    FLAG_KNOWS_IF_REMOTE = 0x100,
    FLAG_PARENT_IS_REMOTE = 0x200,
};
