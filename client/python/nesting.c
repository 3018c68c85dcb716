/* The chain of open spans behind a context variable. */
#include "client/python/nesting.h"

#include "client/python/exception.h"

enum {
    POOL_SIZE = 64
};

/* The variable's value. Setting a variable copies the context's map, which costs as much as the
 * rest of a span, so a cell is changed in place for as long as nothing else can see it. */
struct cell {
    PyObject_HEAD
    struct node *newest;
};

static PyObject *span_variable;
static struct node *pool[POOL_SIZE];
static size_t pooled;

void nesting_release(struct node *node)
{
    /* A loop, since a chain can be deeper than the C stack. */
    while (node && --node->references == 0) {
        struct node *parent = node->parent;

        if (pooled < POOL_SIZE)
            pool[pooled++] = node;
        else
            PyMem_Free(node);
        node = parent;
    }
}

static void free_cell(PyObject *object)
{
    nesting_release(((struct cell *)object)->newest);
    PyObject_Free(object);
}

static PyTypeObject cell_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hoptrace._core.Cell",
    .tp_basicsize = sizeof(struct cell),
    .tp_dealloc = free_cell,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

int nesting_init(PyObject *module)
{
    span_variable = PyContextVar_New("hoptrace.span", Py_None);
    if (!span_variable || PyType_Ready(&cell_type) < 0)
        return -1;
    return PyModule_AddObjectRef(module, "current_span", span_variable);
}

/* Borrowed from the context, or NULL. */
static struct cell *current_cell(void)
{
    PyObject *value = NULL;
    bool is_cell;

    PyContextVar_Get(span_variable, NULL, &value);
    is_cell = value && Py_IS_TYPE(value, &cell_type);
    Py_XDECREF(value);
    return is_cell ? (struct cell *)value : NULL;
}

static struct node *first_open(struct node *node)
{
    while (node && node->is_closed)
        node = node->parent;
    if (node)
        node->references++;
    return node;
}

struct node *nesting_current(void)
{
    const struct cell *cell = current_cell();
    struct node *node = cell ? first_open(cell->newest) : NULL;

    /* Without this, spans that overlap in turn would keep each other alive for ever. */
    if (node && node->parent && node->parent->is_closed) {
        struct node *closed = node->parent;

        node->parent = first_open(closed);
        nesting_release(closed);
    }
    return node;
}

/* CPython keeps a context's variables in a hash array mapped trie. The name only keeps the search
 * out of the program's own values: were it to change, every span would set the variable. */
static bool is_part_of_map(PyTypeObject *type)
{
    static const PyTypeObject *found[2]; /* the map and its usual node */

    if (type == found[0] || type == found[1])
        return true;
    if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) || !type->tp_traverse ||
        strncmp(type->tp_name, "hamt", 4) != 0)
        return false;
    found[type->tp_name[4] != '\0'] = type;
    return true;
}

static int leads_alone_to(PyObject *object, void *cell)
{
    if (Py_REFCNT(object) != 1)
        return false;
    return object == cell || (is_part_of_map(Py_TYPE(object)) &&
                              Py_TYPE(object)->tp_traverse(object, leads_alone_to, cell));
}

/* A copy of the context shares some part of the map, and a token or a suspended generator holds
 * the cell itself. There is neither if each object on the way to the cell has one reference. */
static bool is_unshared(struct cell *cell)
{
    PyObject *context = PyThreadState_Get()->context;

    return context && Py_TYPE(context)->tp_traverse(context, leads_alone_to, cell);
}

/* Takes a reference to the node. */
static void set_new_cell(struct node *node)
{
    struct cell *cell = PyObject_New(struct cell, &cell_type);
    PyObject *token = NULL;

    if (cell) {
        cell->newest = node;
        token = PyContextVar_Set(span_variable, (PyObject *)cell);
    } else {
        nesting_release(node);
    }
    if (!token)
        exception_forgive();
    Py_XDECREF(token);
    Py_XDECREF(cell);
}

struct node *nesting_push(hoptrace_cuda_span span, struct node *parent)
{
    struct node *node = pooled ? pool[--pooled] : PyMem_Malloc(sizeof(*node));
    struct cell *cell = current_cell();

    if (!node) {
        nesting_release(parent);
        return NULL;
    }
    /* The caller has one reference, and the cell the other. */
    *node = (struct node){.references = 2, .span = span.span, .slot = span.slot, .parent = parent};
    if (cell && is_unshared(cell)) {
        nesting_release(cell->newest);
        cell->newest = node;
    } else {
        set_new_cell(node);
    }
    return node;
}
