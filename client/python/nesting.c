/* The chain of open spans behind a context variable. */
#include "client/python/nesting.h"

#include "client/python/convert.h"

PyObject *span_variable;

/* A loop, since a chain can be deeper than the C stack. */
static void free_node(PyObject *object)
{
    for (struct node *node = (struct node *)object; node;) {
        struct node *parent = node->parent;

        PyObject_Free(node);
        node = parent && Py_REFCNT(parent) == 1 ? parent : NULL;
        if (!node)
            Py_XDECREF(parent);
    }
}

static PyTypeObject node_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hoptrace._core.Node",
    .tp_basicsize = sizeof(struct node),
    .tp_dealloc = free_node,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

int nesting_init(void)
{
    span_variable = PyContextVar_New("hoptrace.span", Py_None);
    return span_variable ? PyType_Ready(&node_type) : -1;
}

static struct node *first_open(struct node *node)
{
    while (node && node->is_closed)
        node = node->parent;
    return (struct node *)Py_XNewRef((PyObject *)node);
}

struct node *nesting_current(void)
{
    PyObject *value = NULL;
    struct node *node;

    PyContextVar_Get(span_variable, NULL, &value);
    node = value && Py_IS_TYPE(value, &node_type) ? first_open((struct node *)value) : NULL;
    Py_XDECREF(value);
    /* Without this, spans that overlap in turn would keep each other alive for ever. */
    if (node && node->parent && node->parent->is_closed)
        Py_SETREF(node->parent, first_open(node->parent));
    return node;
}

struct node *nesting_push(hoptrace_cuda_span span, struct node *parent)
{
    struct node *node = PyObject_New(struct node, &node_type);
    PyObject *token;

    if (!node) {
        Py_XDECREF(parent);
        convert_forgive();
        return NULL;
    }
    node->span = span.span;
    node->slot = span.slot;
    node->parent = parent;
    node->shadowed = NULL;
    node->is_closed = false;
    token = PyContextVar_Set(span_variable, (PyObject *)node);
    if (!token)
        convert_forgive();
    Py_XDECREF(token);
    return node;
}
