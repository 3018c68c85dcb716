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

enum {
    KNOWN_NAME_BITS = 10
};

/* It holds a reference, so that its address cannot pass to another string. */
struct known_name {
    PyObject *text;
    hoptrace_name name;
};

#pragma GCC visibility push(hidden)
extern PyObject *convert_keywords[PARAMETERS]; /* interned */
extern struct known_name convert_known_names[1 << KNOWN_NAME_BITS];
#pragma GCC visibility pop

static inline size_t hash_address(const PyObject *object, int bits)
{
    return (size_t)((uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

static inline struct known_name *convert_place_of(const PyObject *object)
{
    return &convert_known_names[hash_address(object, KNOWN_NAME_BITS)];
}

/* What convert_name has lately given for this very object, or 0. */
static inline hoptrace_name convert_known_name(const PyObject *object)
{
    const struct known_name *known = convert_place_of(object);

    return known->text == object ? known->name : 0;
}

/* Of a text that is known to be compact ASCII. PyUnicode_DATA would ask again. */
static inline const char *ascii_of(PyObject *text)
{
    return (const char *)((PyASCIIObject *)text + 1);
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
