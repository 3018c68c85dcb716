/* hoptrace.stage and hoptrace.request, and the context variables that they set. */
#pragma once

#include <Python.h>

#include <stdbool.h>

struct scoped {
    PyObject *variable;
    bool is_in_use; /* a scope has been made for it */
};

/* A str, and an int that is a hoptrace_name. */
#pragma GCC visibility push(hidden)
extern struct scoped scoped_request;
extern struct scoped scoped_stage;
#pragma GCC visibility pop

/* The value in this context, as a new reference, or NULL. Python caches only the lookups that
 * find something, so a variable that the program never sets is not looked for. */
static inline PyObject *scope_value(const struct scoped *scoped)
{
    PyObject *value = NULL;

    if (scoped->is_in_use)
        PyContextVar_Get(scoped->variable, NULL, &value);
    if (value == Py_None)
        Py_CLEAR(value);
    return value;
}

int scope_init(PyObject *module);
PyObject *scope_stage(PyObject *module, PyObject *const *values, Py_ssize_t count,
                      PyObject *keywords);
PyObject *scope_request(PyObject *module, PyObject *const *values, Py_ssize_t count,
                        PyObject *keywords);
