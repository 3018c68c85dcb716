/* Strings that are made once, when the module is loaded. */
#pragma once

#include <Python.h>

#include <stdbool.h>

/* Python's method cache keeps the name of each lookup, by its address, so a fresh string
 * every time would fill that cache and push the program's own entries out. */
enum attribute {
    ATTRIBUTE_NAME,
    ATTRIBUTE_DECORATE,
    ATTRIBUTE_DEVICE,
    ATTRIBUTE_DTYPE,
    ATTRIBUTE_ITEM,
    ATTRIBUTE_KEYS,
    ATTRIBUTE_PASSES_HANDLER,
    ATTRIBUTE_REPLACE,
    ATTRIBUTE_SHAPE,
    ATTRIBUTES,
};

extern PyObject *attribute_names[ATTRIBUTES];
#define ATTRIBUTE(name) attribute_names[ATTRIBUTE_##name]

int interned_init(void);
bool intern_all(const char *const *texts, PyObject **strings, size_t count);
