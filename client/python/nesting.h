/* Which span is open in a context, so that parents are right under threads and asyncio. */
#pragma once

#include <Python.h>

#include "client/hoptrace_cuda.h"

/* One entry of a span. Leaving only marks it as closed, which every context that holds it sees. */
struct node {
    size_t references;
    hoptrace_span span;
    struct hoptrace_cuda_slot *slot; /* of a span on a GPU */
    struct node *parent;
    struct node *shadowed; /* the earlier entry of a span object that is entered twice */
    bool is_closed;
};

int nesting_init(PyObject *module);

/* The innermost open span, as a new reference, or NULL. */
struct node *nesting_current(void);

/* Makes a new node current, and takes the reference to its parent. NULL if memory ran out. */
struct node *nesting_push(hoptrace_cuda_span span, struct node *parent);

/* Gives up a reference from either of those. Takes NULL. */
void nesting_release(struct node *node);
