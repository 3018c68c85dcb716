/* Records a mark under the keywords of sglang-omni's emit, with no Python frame in between. */
#include "client/python/stand_in.h"

#include "client/python/scope.h"
#include "client/python/submit.h"

/* Also the key, in each thread's own dict, of the stage that was last bound on that thread. */
static PyObject *active_stage_variable;
/* What start was given, or NULL. */
static PyObject *run_id;
static PyObject *run_stage;

/* A new reference, or NULL. */
static PyObject *active_stage(void)
{
    PyObject *stage = NULL;
    PyObject *thread;

    PyContextVar_Get(active_stage_variable, NULL, &stage);
    if (stage && stage != Py_None)
        return stage;
    Py_XDECREF(stage);
    thread = PyThreadState_GetDict();
    stage = thread ? PyDict_GetItemWithError(thread, active_stage_variable) : NULL;
    return stage == Py_None ? NULL : Py_XNewRef(stage);
}

static bool is_blank(PyObject *text)
{
    return !text || (PyUnicode_Check(text) && !PyUnicode_GET_LENGTH(text));
}

/* NULL leaves the choice to `with hoptrace.stage` and hoptrace.set_stage. */
static PyObject *default_stage(void)
{
    PyObject *stage = active_stage();

    if (!is_blank(stage))
        return stage;
    Py_XSETREF(stage, scope_value(&scoped_stage));
    if (!stage)
        return Py_XNewRef(run_stage);
    Py_DECREF(stage);
    return NULL;
}

/* A recording that start did not begin has the empty id. */
static bool is_active_run(PyObject *expected)
{
    PyObject *active = Py_XNewRef(run_id);
    int is_same = active ? PyObject_RichCompareBool(expected, active, Py_EQ) : is_blank(expected);

    if (is_same < 0)
        exception_forgive();
    Py_XDECREF(active);
    return is_same > 0;
}

static PyObject *record_event(struct call call)
{
    static const struct signature signature = {
        TAKES_CONTEXT | TAKES(TIMESTAMP_NS) | TAKES(EVENT_NAME) | TAKES(EXPECTED_RUN_ID), 0, {0}};
    struct hoptrace_record record;
    PyObject *given[PARAMETERS];
    PyObject *stage = NULL;
    bool is_sound = convert_call(&signature, call, given);

    start_record(&record, HOPTRACE_MARK);
    if (given[PARAMETER_EXPECTED_RUN_ID] && !is_active_run(given[PARAMETER_EXPECTED_RUN_ID]))
        return exception_or(Py_None);
    if (is_sound && given[PARAMETER_TIMESTAMP_NS]) {
        record.flags = HOPTRACE_HAS_TIME;
        is_sound = convert_integer(given[PARAMETER_TIMESTAMP_NS], &record.timestamp_ns);
    }
    if (is_sound)
        record.name = convert_name(given[PARAMETER_EVENT_NAME]);
    if (!given[PARAMETER_STAGE])
        given[PARAMETER_STAGE] = stage = default_stage();
    submit(&record, given, NULL, 0);
    Py_XDECREF(stage);
    return exception_or(Py_None);
}

static PyObject *emit(PyObject *module, PyObject *const *values, Py_ssize_t count,
                      PyObject *keywords)
{
    (void)module;
    return hoptrace_enabled() ? record_event((struct call){values, count, keywords})
                              : Py_NewRef(Py_None);
}

static PyObject *get_active_stage(PyObject *module, PyObject *unused)
{
    PyObject *stage = active_stage();

    (void)module, (void)unused;
    return stage ? stage : Py_NewRef(Py_None);
}

static PyObject *bind_thread_stage(PyObject *module, PyObject *stage)
{
    PyObject *thread = PyThreadState_GetDict();

    (void)module;
    if (thread && PyDict_SetItem(thread, active_stage_variable, stage) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *bind_run(PyObject *module, PyObject *arguments)
{
    PyObject *id;
    PyObject *stage;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "OO", &id, &stage))
        return NULL;
    Py_XSETREF(run_id, id == Py_None ? NULL : Py_NewRef(id));
    Py_XSETREF(run_stage, stage == Py_None ? NULL : Py_NewRef(stage));
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"emit", (PyCFunction)(void (*)(void))emit, METH_FASTCALL | METH_KEYWORDS,
     "emit(*, request_id, stage, event_name, metadata=None, timestamp_ns=None, "
     "expected_run_id=None)\n--\n\nRecords an instant of a request; with stage=None, under the "
     "active stage."},
    {"get_active_stage", get_active_stage, METH_NOARGS,
     "get_active_stage()\n--\n\nThe stage that is bound in this context, else on this thread."},
    {"bind_thread_stage", bind_thread_stage, METH_O, NULL},
    {"bind_run", bind_run, METH_VARARGS, NULL},
    {0},
};

int stand_in_init(PyObject *module)
{
    active_stage_variable = PyContextVar_New("hoptrace.active_stage", Py_None);
    if (!active_stage_variable || PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return PyModule_AddObjectRef(module, "active_stage", active_stage_variable);
}
