/* The short way for the usual metadata: a small dict of ASCII text, numbers, booleans and None. */
#pragma once

#include <Python.h>

/* Returns the bytes of MessagePack that it wrote, or 0 if the metadata is of another sort. */
size_t pack_flat(PyObject *metadata, char *buffer, size_t capacity);
