/* hoptrace.stage and hoptrace.request. */
#pragma once

#include <Python.h>

int scope_init(PyObject *module);
PyObject *scope_stage(PyObject *module, PyObject *const *values, Py_ssize_t count,
                      PyObject *keywords);
PyObject *scope_request(PyObject *module, PyObject *const *values, Py_ssize_t count,
                        PyObject *keywords);
