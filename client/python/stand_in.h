/* The hot path of hoptrace.event_recorder: emit, and the stage that it falls back on. */
#pragma once

#include <Python.h>

/* Adds its functions and its context variable to the module. */
int stand_in_init(PyObject *module);
