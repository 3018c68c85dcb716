/* Methods that are bound without allocating: `with` binds two for every span. */
#pragma once

#include <Python.h>

typedef PyObject *fast_function(PyObject *self, PyObject *const *arguments, Py_ssize_t count);

/* Puts one in place of a ready type's method of that name, which must do the same. The type's
 * objects have a bool at `is_tracked_at` that says whether the garbage collector watches them. */
int fast_method_install(PyTypeObject *type, const char *name, fast_function *function,
                        size_t is_tracked_at);
