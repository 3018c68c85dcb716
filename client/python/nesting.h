/* Which span is open in a context, so that parents are right under threads and asyncio. */
#pragma once

#include <Python.h>

#include "client/hoptrace_cuda.h"

/* Entering a span sets the context variable, and leaving it only marks the node as closed: a
 * second write to the variable would cost as much as the rest of the span. */
struct node {
    PyObject_HEAD
    hoptrace_span span;
    struct hoptrace_cuda_slot *slot; /* of a span on a GPU */
    struct node *parent;
    struct node *shadowed; /* the earlier entry of a span object that is entered twice */
    bool is_closed;
};

extern PyObject *span_variable;

int nesting_init(void);

/* The innermost open span, as a new reference, or NULL. */
struct node *nesting_current(void);

/* Makes a new node current, and takes the reference to its parent. NULL if memory ran out. */
struct node *nesting_push(hoptrace_cuda_span span, struct node *parent);
