/* Thin bindings: those that can fail return an errno, which hoptrace.cuda puts into words. */
#include "client/python/gpu.h"

#include "client/python/submit.h"

#define TIMER "hoptrace.timer"

void gpu_emit(struct hoptrace_record *record)
{
    struct gpu_call *call = (struct gpu_call *)record;

    record->flags &= ~RECORD_IS_FOR_GPU;
    if (record->kind == HOPTRACE_BEGIN)
        call->span = hoptrace_cuda_begin_record(record, call->stream);
    else if (record->kind == HOPTRACE_END)
        hoptrace_cuda_end_record(record, call->span);
    else if (record->kind == HOPTRACE_SENT)
        call->error = hoptrace_cuda_send_record(record, call->ticket, call->bytes, call->stream);
    else
        call->error = hoptrace_cuda_receive_record(record, call->ticket, call->stream);
}

/* A converter for PyArg_ParseTuple, of a handle and a device. */
static int convert_stream(PyObject *pair, void *result)
{
    hoptrace_cuda_stream *stream = result;
    PyObject *handle;

    if (!PyArg_ParseTuple(pair, "Oi", &handle, &stream->device))
        return 0;
    stream->handle = PyLong_AsVoidPtr(handle);
    return !PyErr_Occurred();
}

bool gpu_find_stream(PyObject *given, hoptrace_cuda_stream *stream)
{
    static PyObject *locate;
    PyObject *pair;
    bool is_found;

    if (!locate) {
        PyObject *module = PyImport_ImportModule("hoptrace._streams");

        locate = module ? PyObject_GetAttrString(module, "locate") : NULL;
        Py_XDECREF(module);
    }
    pair = locate ? PyObject_CallOneArg(locate, given ? given : Py_None) : NULL;
    is_found = pair && convert_stream(pair, stream);
    if (!is_found)
        exception_forgive();
    Py_XDECREF(pair);
    return is_found;
}

/* The ticket is a writable buffer, which a send fills. */
static PyObject *hand_off(PyObject *module, PyObject *arguments)
{
    struct gpu_call call = {.record.flags = RECORD_IS_FOR_GPU, .error = -EINVAL};
    PyObject *given[PARAMETERS] = {0};
    hoptrace_cuda_ticket ticket;
    long long chunk_id, bytes;
    Py_buffer buffer;
    int is_send;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "pw*O&OLLOOO", &is_send, &buffer, convert_stream, &call.stream,
                          &given[PARAMETER_NAME], &chunk_id, &bytes, &given[PARAMETER_REQUEST_ID],
                          &given[PARAMETER_STAGE], &given[PARAMETER_METADATA]))
        return NULL;
    for (size_t i = 0; i < PARAMETERS; i++)
        given[i] = given[i] == Py_None ? NULL : given[i];
    call.record.kind = is_send ? HOPTRACE_SENT : HOPTRACE_RECEIVED;
    call.record.name = convert_name(given[PARAMETER_NAME]);
    call.record.chunk_id = chunk_id;
    call.bytes = bytes;
    call.ticket = &ticket;
    if (buffer.len == sizeof(ticket)) {
        memcpy(&ticket, buffer.buf, sizeof(ticket));
        submit(&call.record, given, NULL, 0);
        memcpy(buffer.buf, &ticket, sizeof(ticket));
    }
    PyBuffer_Release(&buffer);
    return exception_is_kept() ? exception_or(Py_None) : PyLong_FromLong(-call.error);
}

static PyObject *flush(PyObject *module, PyObject *argument)
{
    long long timeout_ns = PyLong_AsLongLong(argument);
    PyThreadState *thread;
    size_t waiting;

    (void)module;
    if (PyErr_Occurred())
        return NULL;
    thread = PyEval_SaveThread();
    waiting = hoptrace_cuda_flush(timeout_ns);
    PyEval_RestoreThread(thread);
    return PyLong_FromSize_t(waiting);
}

static PyObject *release(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    hoptrace_cuda_release(); /* the GIL keeps other threads out, as it demands */
    Py_RETURN_NONE;
}

static PyObject *memory(PyObject *module, PyObject *arguments)
{
    hoptrace_cuda_stream stream;
    PyObject *stage;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O", convert_stream, &stream, &stage))
        return NULL;
    hoptrace_cuda_memory_on(stream, submit_stage(stage == Py_None ? NULL : stage));
    return exception_or(Py_None);
}

static void free_timer(PyObject *capsule)
{
    hoptrace_cuda_timer_free(PyCapsule_GetPointer(capsule, TIMER));
}

static int convert_timer(PyObject *capsule, void *result)
{
    return (*(hoptrace_cuda_timer **)result = PyCapsule_GetPointer(capsule, TIMER)) != NULL;
}

static PyObject *timer_new(PyObject *module, PyObject *unused)
{
    hoptrace_cuda_timer *timer = hoptrace_cuda_timer_new();
    PyObject *capsule = timer ? PyCapsule_New(timer, TIMER, free_timer) : PyErr_NoMemory();

    (void)module, (void)unused;
    if (!capsule)
        hoptrace_cuda_timer_free(timer);
    return capsule;
}

static PyObject *timer_start(PyObject *module, PyObject *arguments)
{
    hoptrace_cuda_stream stream;
    hoptrace_cuda_timer *timer;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_timer, &timer, convert_stream, &stream))
        return NULL;
    return PyLong_FromLong(-hoptrace_cuda_timer_start_on(timer, stream));
}

static PyObject *timer_stop(PyObject *module, PyObject *capsule)
{
    hoptrace_cuda_timer *timer;

    (void)module;
    return convert_timer(capsule, &timer) ? PyLong_FromLong(-hoptrace_cuda_timer_stop(timer))
                                          : NULL;
}

static PyObject *timer_elapsed(PyObject *module, PyObject *arguments)
{
    hoptrace_cuda_timer *timer;
    PyThreadState *thread;
    double ms = 0;
    int error;
    int wait;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&p", convert_timer, &timer, &wait))
        return NULL;
    thread = wait ? PyEval_SaveThread() : NULL;
    error = hoptrace_cuda_timer_elapsed(timer, wait, &ms);
    if (thread)
        PyEval_RestoreThread(thread);
    return Py_BuildValue("id", -error, ms);
}

int gpu_init(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"cuda_hand_off", hand_off, METH_VARARGS, NULL},
        {"cuda_flush", flush, METH_O, NULL},
        {"cuda_release", release, METH_NOARGS, NULL},
        {"cuda_memory", memory, METH_VARARGS, NULL},
        {"timer_new", timer_new, METH_NOARGS, NULL},
        {"timer_start", timer_start, METH_VARARGS, NULL},
        {"timer_stop", timer_stop, METH_O, NULL},
        {"timer_elapsed", timer_elapsed, METH_VARARGS, NULL},
        {0},
    };

    if (PyModule_AddIntConstant(module, "TICKET_BYTES", sizeof(hoptrace_cuda_ticket)) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
