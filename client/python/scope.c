/* A context manager that sets one context variable. It works while off: recording may begin. */
#include "client/python/scope.h"

#include "client/python/convert.h"

struct scope {
    PyObject_HEAD
    PyObject *variable;
    PyObject *value;
    PyObject *tokens; /* a list, since tasks and threads may share one scope */
};

struct scoped scoped_request;
struct scoped scoped_stage;

static void free_scope(PyObject *object)
{
    struct scope *scope = (struct scope *)object;

    Py_XDECREF(scope->value);
    Py_XDECREF(scope->tokens);
    PyObject_Free(scope);
}

static PyObject *enter(PyObject *self, PyObject *unused)
{
    const struct scope *scope = (struct scope *)self;
    PyObject *token = PyContextVar_Set(scope->variable, scope->value);

    (void)unused;
    if (!token || PyList_Append(scope->tokens, token) < 0)
        exception_forgive();
    Py_XDECREF(token);
    return exception_or(Py_None);
}

/* A token resets only the context that made it, which picks this one's out of the list. */
static PyObject *leave(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    const struct scope *scope = (struct scope *)self;

    (void)arguments, (void)count;
    for (Py_ssize_t i = PyList_GET_SIZE(scope->tokens); i-- > 0;) {
        PyObject *token = Py_XNewRef(PyList_GetItem(scope->tokens, i));
        bool is_ours = token && PyContextVar_Reset(scope->variable, token) == 0;

        if (is_ours)
            PySequence_DelItem(scope->tokens, PySequence_Index(scope->tokens, token));
        exception_forgive();
        Py_XDECREF(token);
        if (is_ours)
            break;
    }
    return exception_or(Py_None);
}

static PyMethodDef methods[] = {
    {"__enter__", enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
    {0},
};

static PyTypeObject scope_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hoptrace.Scope",
    .tp_doc = "What hoptrace.stage and hoptrace.request return: a context manager.",
    .tp_basicsize = sizeof(struct scope),
    .tp_dealloc = free_scope,
    .tp_methods = methods,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

int scope_init(PyObject *module)
{
    scoped_request.variable = PyContextVar_New("hoptrace.request", Py_None);
    scoped_stage.variable = PyContextVar_New("hoptrace.stage", Py_None);
    if (PyModule_AddObjectRef(module, "current_request", scoped_request.variable) < 0 ||
        PyModule_AddObjectRef(module, "current_stage", scoped_stage.variable) < 0)
        return -1;
    return PyModule_AddType(module, &scope_type);
}

/* Takes the reference to the value. */
static PyObject *new_scope(struct scoped *scoped, PyObject *value)
{
    struct scope *scope = value ? PyObject_New(struct scope, &scope_type) : NULL;
    PyObject *result;

    if (!scope) {
        Py_XDECREF(value);
        return NULL;
    }
    scoped->is_in_use = true;
    scope->variable = scoped->variable;
    scope->value = value;
    scope->tokens = PyList_New(0);
    result = scope->tokens ? exception_or((PyObject *)scope) : NULL;
    Py_DECREF(scope);
    return result;
}

PyObject *scope_stage(PyObject *module, PyObject *const *values, Py_ssize_t count,
                      PyObject *keywords)
{
    static const struct signature signature = {0, 1, {PARAMETER_NAME}};
    PyObject *given[PARAMETERS];

    (void)module;
    convert_call(&signature, (struct call){values, count, keywords}, given);
    return new_scope(&scoped_stage, PyLong_FromLong(convert_name(given[PARAMETER_NAME])));
}

PyObject *scope_request(PyObject *module, PyObject *const *values, Py_ssize_t count,
                        PyObject *keywords)
{
    static const struct signature signature = {0, 1, {PARAMETER_REQUEST_ID}};
    PyObject *given[PARAMETERS];
    PyObject *text;

    (void)module;
    convert_call(&signature, (struct call){values, count, keywords}, given);
    text = given[PARAMETER_REQUEST_ID] ? convert_text(given[PARAMETER_REQUEST_ID]) : NULL;
    return new_scope(&scoped_request, text ? text : PyUnicode_FromString(""));
}
