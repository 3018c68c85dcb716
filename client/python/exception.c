/* Keeps the program's own exception for each thread, until the recording call is complete. */
#include "client/python/exception.h"

#include "client/python/interned.h"

static _Thread_local struct interruption {
    PyObject *type, *value, *traceback;
} interruption;
size_t exception_interrupted_threads;

bool exception_is_own(void)
{
    return interruption.type;
}

static bool came_from_signal_handler(PyObject *traceback)
{
    PyObject *module = PyImport_ImportModule("hoptrace._signals");
    PyObject *answer =
        module ? PyObject_CallMethodOneArg(module, ATTRIBUTE(PASSES_HANDLER), traceback) : NULL;

    PyErr_Clear();
    Py_XDECREF(module);
    Py_XDECREF(answer);
    return answer == Py_True;
}

void exception_forgive(void)
{
    PyObject *type, *value, *traceback;

    PyErr_Fetch(&type, &value, &traceback);
    if (type &&
        (!PyErr_GivenExceptionMatches(type, PyExc_Exception) ||
         (traceback && type != PyExc_AttributeError && came_from_signal_handler(traceback))) &&
        !exception_is_kept()) {
        interruption = (struct interruption){type, value, traceback};
        exception_interrupted_threads++;
        return;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

PyObject *exception_raise(void)
{
    PyErr_Restore(interruption.type, interruption.value, interruption.traceback);
    interruption.type = NULL;
    exception_interrupted_threads--;
    return NULL;
}
