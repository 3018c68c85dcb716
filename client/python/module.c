/* The extension module hoptrace._core: marks, hops and gauges, and the table of its functions. */
#include "client/python/gpu.h"
#include "client/python/nesting.h"
#include "client/python/scope.h"
#include "client/python/span.h"
#include "client/python/stand_in.h"
#include "client/python/submit.h"
#include "client/python/usual_event.h"

#define TAKES_EVENT (TAKES_CONTEXT | TAKES(TIMESTAMP_NS))

/* Takes the call apart, and names the record unless the call is malformed. */
static void start_event(struct hoptrace_record *record, enum hoptrace_kind kind,
                        const struct signature *signature, struct call call,
                        PyObject *given[PARAMETERS])
{
    start_record(record, kind);
    if (!convert_call(signature, call, given))
        return;
    if (given[PARAMETER_TIMESTAMP_NS]) {
        record->flags = HOPTRACE_HAS_TIME;
        if (!convert_integer(given[PARAMETER_TIMESTAMP_NS], &record->timestamp_ns))
            return;
    }
    record->name = convert_name(given[signature->positional[0]]);
}

static PyObject *record_mark(struct call call)
{
    static const struct signature signature = {TAKES_EVENT, 1, {PARAMETER_NAME}};
    struct hoptrace_record record;
    PyObject *given[PARAMETERS];

    start_event(&record, HOPTRACE_MARK, &signature, call, given);
    submit(&record, given, NULL, 0);
    return exception_or(Py_None);
}

static PyObject *record_gauge(struct call call)
{
    static const struct signature signature = {TAKES_EVENT, 2, {PARAMETER_NAME, PARAMETER_VALUE}};
    struct hoptrace_record record;
    PyObject *given[PARAMETERS];

    start_event(&record, HOPTRACE_GAUGE, &signature, call, given);
    if (given[PARAMETER_VALUE])
        record.value = PyFloat_AsDouble(given[PARAMETER_VALUE]);
    if (!given[PARAMETER_VALUE] || PyErr_Occurred()) {
        exception_forgive();
        record.name = 0;
    }
    submit(&record, given, NULL, 0);
    return exception_or(Py_None);
}

static PyObject *record_hop(enum hoptrace_kind kind, struct call call)
{
    static const struct direction {
        struct signature signature;
        const char *peer_key;
        const char *chunk_event;
    } directions[] = {
        {{TAKES_EVENT, 2, {PARAMETER_TO_STAGE, PARAMETER_CHUNK_ID}},
         "to_stage",
         "stage_stream_chunk_sent"},
        {{TAKES_EVENT, 2, {PARAMETER_FROM_STAGE, PARAMETER_CHUNK_ID}},
         "from_stage",
         "stage_stream_chunk_received"},
    };
    struct hoptrace_record record;
    PyObject *given[PARAMETERS];
    const struct direction *way = &directions[kind == HOPTRACE_RECEIVED];
    PyObject *chunk;
    PyObject *peer;

    start_event(&record, kind, &way->signature, call, given);
    record.chunk_id = HOPTRACE_NO_CHUNK;
    chunk = given[PARAMETER_CHUNK_ID];
    if (!chunk || !record.name ||
        (PyIndex_Check(chunk) && convert_integer(chunk, &record.chunk_id))) {
        submit(&record, given, NULL, 0);
        return exception_or(Py_None);
    }
    /* A chunk id that is no integer travels in the metadata of the mark that a hop stands for. */
    peer = convert_text(given[way->signature.positional[0]]);
    record.kind = HOPTRACE_MARK;
    record.name = peer ? hoptrace_intern(way->chunk_event) : 0;
    submit(&record, given, (struct extra_key[]){{way->peer_key, peer}, {"chunk_id", chunk}}, 2);
    Py_XDECREF(peer);
    return exception_or(Py_None);
}

#define RECORDING_FUNCTION(name, try_usual, recording)                                 \
    static PyObject *name(PyObject *module, PyObject *const *values, Py_ssize_t count, \
                          PyObject *keywords)                                          \
    {                                                                                  \
        (void)module;                                                                  \
        return !hoptrace_enabled() || (try_usual) ? Py_NewRef(Py_None) : (recording);  \
    }
#define CALL ((struct call){values, count, keywords})
RECORDING_FUNCTION(mark, usual_mark(values, count, keywords), record_mark(CALL))
RECORDING_FUNCTION(gauge, false, record_gauge(CALL))
RECORDING_FUNCTION(sent, usual_hop(HOPTRACE_SENT, values, count, keywords),
                   record_hop(HOPTRACE_SENT, CALL))
RECORDING_FUNCTION(received, usual_hop(HOPTRACE_RECEIVED, values, count, keywords),
                   record_hop(HOPTRACE_RECEIVED, CALL))

static PyObject *enabled(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyBool_FromLong(hoptrace_enabled());
}

static PyObject *with_text(void (*function)(const char *), PyObject *object)
{
    PyObject *text = object == Py_None ? NULL : convert_text(object);

    function(text ? PyUnicode_AsUTF8(text) : NULL);
    Py_XDECREF(text);
    return exception_or(Py_None);
}

static PyObject *set_stage(PyObject *module, PyObject *stage)
{
    (void)module;
    return with_text(hoptrace_set_stage, stage);
}

static PyObject *set_labels(PyObject *module, PyObject *list)
{
    (void)module;
    return with_text(hoptrace_set_labels, list);
}

static PyObject *exiting(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    hoptrace_exiting();
    Py_RETURN_NONE;
}

static PyObject *attach(PyObject *module, PyObject *argument)
{
    const char *channel;

    (void)module;
    return PyArg_Parse(argument, "z", &channel) ? PyLong_FromLong(-hoptrace_attach(channel)) : NULL;
}

#define WITH_KEYWORDS(function) \
    (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS
#define CONTEXT "request_id=None, stage=None, metadata=None"

static PyMethodDef functions[] = {
    {"mark", WITH_KEYWORDS(mark),
     "mark(name, *, " CONTEXT ", timestamp_ns=None)\n--\n\nRecords an instant."},
    {"sent", WITH_KEYWORDS(sent),
     "sent(to_stage, chunk_id=None, *, " CONTEXT ", timestamp_ns=None)\n--\n\n"
     "Records that the request, or one chunk of its stream, leaves for another stage."},
    {"received", WITH_KEYWORDS(received),
     "received(from_stage, chunk_id=None, *, " CONTEXT ", timestamp_ns=None)\n--\n\n"
     "Records that the request, or one chunk of its stream, has come from another stage."},
    {"gauge", WITH_KEYWORDS(gauge),
     "gauge(name, value, *, " CONTEXT ", timestamp_ns=None)\n--\n\nRecords a level."},
    {"span", WITH_KEYWORDS(span_new),
     "span(name=None, *, items=None, request_ids=None, " CONTEXT ")\n--\n\n"
     "Times a block, as a context manager, or a function, as a decorator."},
    {"cuda_span", WITH_KEYWORDS(span_new_on_gpu),
     "cuda_span(name=None, stream=None, *, items=None, request_ids=None, " CONTEXT ")\n--\n\n"
     "Times on the GPU what a block or a function puts on the stream, and waits for none of it."},
    {"add_span", WITH_KEYWORDS(span_add),
     "add_span(name, start_ns, duration_ns, *, items=None, device=None, request_ids=None, " CONTEXT
     ")\n--\n\nRecords a span that was measured elsewhere; start_ns is as from time.time_ns()."},
    {"stage", WITH_KEYWORDS(scope_stage),
     "stage(name)\n--\n\nSets the stage within a `with` block, for this thread or task alone."},
    {"request", WITH_KEYWORDS(scope_request),
     "request(request_id)\n--\n\nSets the request within a `with` block, for this thread or task "
     "alone."},
    {"enabled", enabled, METH_NOARGS, "enabled()\n--\n\nWhether a collector is recording."},
    {"set_stage", set_stage, METH_O, NULL},
    {"set_labels", set_labels, METH_O, NULL},
    {"exiting", exiting, METH_NOARGS, NULL},
    {"attach", attach, METH_O, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hoptrace._core",
                                            .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);

    if (module && (interned_init() < 0 || convert_init() < 0 || nesting_init(module) < 0 ||
                   span_init(module) < 0 || scope_init(module) < 0 || gpu_init(module) < 0 ||
                   stand_in_init(module) < 0 ||
                   PyModule_AddStringConstant(module, "VERSION", HOPTRACE_VERSION) < 0))
        Py_CLEAR(module);
    return module;
}
