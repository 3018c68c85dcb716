/* Encodes Python metadata as MessagePack, cutting what does not fit. */
#pragma once

#include <Python.h>

#include <stdbool.h>

/* It lives on the caller's stack, since a __repr__ may record too, or let another thread run. */
struct pack {
    char *at;
    size_t bytes;
    size_t capacity;
    size_t limit; /* for the value being packed */
    bool is_cut;
    bool has_failed;
    char first[512];
};

/* A key that hoptrace adds. It overrides the caller's key of the same name. */
struct extra_key {
    const char *key;
    PyObject *value;
};

/* `metadata` may be NULL. Anything but a mapping is stored under "value". */
void pack_metadata(struct pack *pack, PyObject *metadata, const struct extra_key *extras,
                   size_t extra_count);
void pack_free(struct pack *pack);

/* A new dict with the same keys as pack_metadata would give it, or NULL. */
PyObject *metadata_as_dict(PyObject *metadata);
