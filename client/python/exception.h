/* Which exceptions a recording call swallows, and which it must pass on. */
#pragma once

#include <Python.h>

#include <stdbool.h>

/* Clears the exception, unless it is the program's own: a signal handler can run inside any str()
 * or repr(). That is kept for exception_or to raise, as is anything that is no Exception. */
void exception_forgive(void);

/* For the two below. */
extern __attribute__((visibility("hidden"))) size_t exception_interrupted_threads;
__attribute__((cold)) bool exception_is_own(void);
__attribute__((cold)) PyObject *exception_raise(void);

static inline bool exception_is_kept(void)
{
    return exception_interrupted_threads && exception_is_own();
}

/* A new reference to `borrowed`, or NULL with the kept exception raised. */
static inline PyObject *exception_or(PyObject *borrowed)
{
    return exception_is_kept() ? exception_raise() : Py_NewRef(borrowed);
}
