/* Completes and emits records. Everything that can run Python code happens before the ring is
 * touched. */
#include "client/python/submit.h"

#include "client/python/gpu.h"
#include "client/python/scope.h"

static void emit(struct hoptrace_record *record)
{
    if (record->flags & RECORD_IS_FOR_GPU)
        gpu_emit(record);
    else
        hoptrace_emit(record);
}

void submit_with_metadata(struct hoptrace_record *record, PyObject *metadata,
                          const struct extra_key *extras, size_t extra_count)
{
    struct pack pack;

    record->size = sizeof(*record);
    if (!metadata && !extra_count) {
        emit(record);
        return;
    }
    pack_metadata(&pack, metadata, extras, extra_count);
    record->msgpack = pack.bytes ? pack.at : NULL;
    record->msgpack_bytes = pack.bytes;
    record->flags |= pack.is_cut ? HOPTRACE_TRUNCATED : 0;
    emit(record);
    record->msgpack = NULL;
    pack_free(&pack);
}

PyObject *batch_of(PyObject *request_ids)
{
    PyObject *batch =
        PyUnicode_Check(request_ids) ? PyTuple_Pack(1, request_ids) : PySequence_Tuple(request_ids);

    if (!batch)
        exception_forgive();
    return batch;
}

static void submit_batch(struct hoptrace_record *record, PyObject *const given[PARAMETERS],
                         const struct extra_key *extras, size_t extra_count)
{
    PyObject *batch = batch_of(given[PARAMETER_REQUEST_IDS]);
    Py_ssize_t count = batch ? PyTuple_GET_SIZE(batch) : 0;
    PyObject *texts = batch ? PyTuple_New(count) : NULL;
    const char **ids = texts ? PyMem_Calloc((size_t)count + 1, sizeof(*ids)) : NULL;
    bool is_whole = ids;

    for (Py_ssize_t i = 0; is_whole && i < count; i++) {
        PyObject *member = PyTuple_GET_ITEM(batch, i);
        PyObject *text = member == Py_None ? Py_NewRef(member) : convert_text(member);

        is_whole = text;
        PyTuple_SET_ITEM(texts, i, text);
        ids[i] = text && text != Py_None ? PyUnicode_AsUTF8(text) : NULL;
    }
    exception_forgive();
    record->request_ids = ids;
    record->n_request_ids = (size_t)count;
    if (is_whole)
        submit_with_metadata(record, given[PARAMETER_METADATA], extras, extra_count);
    else
        convert_reject();
    PyMem_Free(ids);
    Py_XDECREF(texts);
    Py_XDECREF(batch);
}

hoptrace_name submit_stage(PyObject *given)
{
    PyObject *stage;
    hoptrace_name name;

    if (given)
        return convert_name(given);
    stage = scope_value(&scoped_stage);
    name = stage ? (hoptrace_name)PyLong_AsLong(stage) : 0;
    Py_XDECREF(stage);
    return name;
}

void submit(struct hoptrace_record *record, PyObject *const given[PARAMETERS],
            const struct extra_key *extras, size_t extra_count)
{
    PyObject *request = NULL;

    record->stage = submit_stage(given[PARAMETER_STAGE]);
    if (given[PARAMETER_DEVICE])
        record->device = convert_name(given[PARAMETER_DEVICE]);
    if (given[PARAMETER_REQUEST_ID])
        request = convert_text(given[PARAMETER_REQUEST_ID]);
    else if (!given[PARAMETER_REQUEST_IDS])
        request = scope_value(&scoped_request);
    if (request)
        record->request_id = PyUnicode_IS_COMPACT_ASCII(request) ? PyUnicode_DATA(request)
                                                                 : PyUnicode_AsUTF8(request);
    if (!record->name || (given[PARAMETER_REQUEST_ID] && !request))
        convert_reject();
    else if (given[PARAMETER_REQUEST_IDS])
        submit_batch(record, given, extras, extra_count);
    else
        submit_with_metadata(record, given[PARAMETER_METADATA], extras, extra_count);
    Py_XDECREF(request);
}
