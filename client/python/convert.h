/* Takes Python arguments apart without ever raising into the program. */
#pragma once

#include <Python.h>

#include "client/hoptrace.h"
#include "client/python/exception.h"
#include "client/python/interned.h"

enum parameter {
    PARAMETER_STREAM,
    PARAMETER_EXPECTED_RUN_ID,
    PARAMETER_EVENT_NAME,
    PARAMETER_NAME,
    PARAMETER_TO_STAGE,
    PARAMETER_FROM_STAGE,
    PARAMETER_VALUE,
    PARAMETER_START_NS,
    PARAMETER_DURATION_NS,
    PARAMETER_REQUEST_ID,
    PARAMETER_CHUNK_ID,
    PARAMETER_METADATA,
    PARAMETER_ITEMS,
    PARAMETER_STAGE,
    PARAMETER_TIMESTAMP_NS,
    PARAMETER_REQUEST_IDS,
    PARAMETER_DEVICE,
    PARAMETERS,
};

#define TAKES(name) (1U << PARAMETER_##name)
#define TAKES_CONTEXT (TAKES(REQUEST_ID) | TAKES(STAGE) | TAKES(METADATA))

struct signature {
    unsigned keywords; /* besides the positional ones */
    int positional_count;
    enum parameter positional[3];
};

struct call {
    PyObject *const *values;
    Py_ssize_t positional_count;
    PyObject *keywords;
};

/* gcc clears this much with `rep stos`, which takes longer to start than the stores do. */
static inline void clear_in_steps(void *object, size_t bytes)
{
#pragma GCC unroll 16
    for (size_t at = 0; at < bytes; at += 64) {
        memset((char *)object + at, 0, bytes - at < 64 ? bytes - at : 64);
        __asm__("" : : "r"(object) : "memory");
    }
}

static inline void start_record(struct hoptrace_record *record, enum hoptrace_kind kind)
{
    clear_in_steps(record, sizeof(*record));
    record->kind = kind;
}

int convert_init(void);

/* Fills `given` with borrowed references, leaving NULL for what is omitted or None. */
bool convert_call(const struct signature *signature, struct call call, PyObject *given[PARAMETERS]);

/* str(object), with NUL and lone surrogates spelled out. A new reference, or NULL. */
PyObject *convert_text(PyObject *object);

/* 0 if it is NULL, empty, or has no str(). */
hoptrace_name convert_name(PyObject *object);
bool convert_integer(PyObject *object, int64_t *value);

/* Counts a call that could not be recorded. */
void convert_reject(void);
