/* Methods that are bound without allocating: `with` binds two for every span. */
#pragma once

#include <Python.h>

typedef PyObject *fast_function(PyObject *self, PyObject *const *arguments, Py_ssize_t count);

/* Puts one in place of a ready type's method of that name, which must do the same. The type's
 * objects have a bool at `is_tracked_at` that says whether the garbage collector watches them. */
int fast_method_install(PyTypeObject *type, const char *name, fast_function *function,
                        size_t is_tracked_at);

/* Gives an object from a pool its first reference. Only a debug build keeps other books on it. */
static inline void *revive(void *pooled)
{
#ifdef Py_REF_DEBUG
    PyObject_Init(pooled, Py_TYPE((PyObject *)pooled));
#else
    Py_SET_REFCNT((PyObject *)pooled, 1);
#endif
    return pooled;
}
