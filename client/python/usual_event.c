/* No Python code can run here and nothing can fail, so it needs no references and no exceptions. */
#include "client/python/usual_event.h"

#include "client/python/pack_flat.h"
#include "client/python/scope.h"
#include "client/text_bytes.h"

enum {
    PACKED_MAX_BYTES = 512
};

/* Each is None if it is omitted. */
struct options {
    PyObject *request, *metadata, *stage, *chunk;
};

#define NO_OPTIONS ((struct options){Py_None, Py_None, Py_None, Py_None})

HT_INLINE bool take_keywords(struct options *options, PyObject *const *values, PyObject *keywords,
                             bool takes_chunk)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keywords); i++) {
        const PyObject *keyword = PyTuple_GET_ITEM(keywords, i);

        if (keyword == convert_keywords[PARAMETER_REQUEST_ID])
            options->request = values[i];
        else if (takes_chunk && keyword == convert_keywords[PARAMETER_CHUNK_ID])
            options->chunk = values[i];
        else if (keyword == convert_keywords[PARAMETER_METADATA])
            options->metadata = values[i];
        else if (keyword == convert_keywords[PARAMETER_STAGE])
            options->stage = values[i];
        else
            return false;
    }
    return true;
}

/* Borrowed from the context, or None. */
HT_INLINE PyObject *borrow(const struct scoped *scoped)
{
    PyObject *value = scope_value(scoped);

    Py_XDECREF(value);
    return value ? value : Py_None;
}

HT_INLINE bool take_stage(struct hoptrace_record *record, PyObject *stage)
{
    if (stage != Py_None) {
        record->stage = convert_known_name(stage);
        return record->stage;
    }
    stage = borrow(&scoped_stage);
    if (stage != Py_None)
        record->stage = (hoptrace_name)PyLong_AsLong(stage);
    return true;
}

HT_INLINE bool take_request(struct hoptrace_record *record, PyObject *request)
{
    if (request == Py_None && (request = borrow(&scoped_request)) == Py_None)
        return true;
    if (UNLIKELY(!PyUnicode_CheckExact(request) || !PyUnicode_IS_COMPACT_ASCII(request)))
        return false;
    record->request_id = ascii_of(request);
    return PyUnicode_GET_LENGTH(request) <= HT_COPY_INLINE_MAX_BYTES &&
           ht_short_text_bytes(record->request_id) == (size_t)PyUnicode_GET_LENGTH(request);
}

HT_INLINE bool take_chunk(struct hoptrace_record *record, PyObject *chunk)
{
    int overflow = 0;

    record->chunk_id = HOPTRACE_NO_CHUNK;
    if (chunk == Py_None)
        return true;
    if (PyLong_CheckExact(chunk))
        record->chunk_id = PyLong_AsLongLongAndOverflow(chunk, &overflow);
    return !overflow && record->chunk_id != HOPTRACE_NO_CHUNK;
}

HT_INLINE bool start_usual(struct hoptrace_record *record, enum hoptrace_kind kind, PyObject *name,
                           const struct options *options)
{
    start_record(record, kind);
    record->size = sizeof(*record);
    record->name = convert_known_name(name);
    return record->name && take_stage(record, options->stage) &&
           take_request(record, options->request);
}

HT_INLINE bool record_usual(enum hoptrace_kind kind, PyObject *const *values, Py_ssize_t count,
                            PyObject *keywords)
{
    const bool is_hop = kind != HOPTRACE_MARK;
    struct options options = NO_OPTIONS;
    struct hoptrace_record record;
    char packed[PACKED_MAX_BYTES];

    if (is_hop && count == 2)
        options.chunk = values[1];
    else if (UNLIKELY(count != 1))
        return false;
    if (keywords &&
        UNLIKELY(!take_keywords(&options, values + count, keywords, is_hop && count == 1)))
        return false;
    if (UNLIKELY(!start_usual(&record, kind, values[0], &options) ||
                 (is_hop && !take_chunk(&record, options.chunk))))
        return false;
    if (options.metadata != Py_None) {
        record.msgpack = packed;
        record.msgpack_bytes = pack_flat(options.metadata, packed, sizeof(packed));
        if (UNLIKELY(!record.msgpack_bytes))
            return false;
    }
    hoptrace_emit(&record);
    return true;
}

bool usual_mark(PyObject *const *values, Py_ssize_t count, PyObject *keywords)
{
    return record_usual(HOPTRACE_MARK, values, count, keywords);
}

bool usual_hop(enum hoptrace_kind kind, PyObject *const *values, Py_ssize_t count,
               PyObject *keywords)
{
    return record_usual(kind, values, count, keywords);
}

bool usual_begin(PyObject *name, hoptrace_span parent, hoptrace_span *span)
{
    struct hoptrace_record record;

    if (UNLIKELY(!start_usual(&record, HOPTRACE_BEGIN, name, &NO_OPTIONS)))
        return false;
    record.flags = HOPTRACE_HAS_PARENT;
    record.parent = parent;
    record.span = span;
    hoptrace_emit(&record);
    return true;
}
