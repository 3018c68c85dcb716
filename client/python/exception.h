/* Which exceptions a recording call swallows, and which it must pass on. */
#pragma once

#include <Python.h>

#include <stdbool.h>

/* Clears the exception, unless it is the program's own: a signal handler can run inside any str()
 * or repr(). That is kept for exception_or to raise, as is anything that is no Exception. */
void exception_forgive(void);
bool exception_is_kept(void);

/* A new reference to `borrowed`, or NULL with the kept exception raised. */
PyObject *exception_or(PyObject *borrowed);
