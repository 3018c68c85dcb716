/* The short way for the usual mark, hop or span: names that have been seen before, an ASCII request
 * id, flat metadata, and no time of its own. */
#pragma once

#include "client/python/convert.h"

/* False if the call is of another sort, and then nothing has been recorded. */
bool usual_mark(PyObject *const *values, Py_ssize_t count, PyObject *keywords);
bool usual_hop(enum hoptrace_kind kind, PyObject *const *values, Py_ssize_t count,
               PyObject *keywords);
bool usual_begin(PyObject *name, hoptrace_span parent, hoptrace_span *span);
