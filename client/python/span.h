/* hoptrace.span, hoptrace.cuda.span and hoptrace.add_span. */
#pragma once

#include <Python.h>

int span_init(PyObject *module);
PyObject *span_new(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
PyObject *span_new_on_gpu(PyObject *module, PyObject *const *values, Py_ssize_t count,
                          PyObject *keywords);
PyObject *span_add(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords);
