/* A descriptor whose bound methods come from a pool, unseen by the garbage collector. */
#include "client/python/fast_method.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    POOL_SIZE = 64
};

struct descriptor {
    PyObject_HEAD
    fast_function *function;
    PyTypeObject *owner;
    size_t is_tracked_at;
    PyObject *plain; /* the ordinary method, for access through the class */
};

struct bound {
    PyObject_HEAD
    vectorcallfunc call;
    fast_function *function;
    PyObject *self;
};

static struct bound *pool[POOL_SIZE];
static size_t pooled;

static PyObject *call_bound(PyObject *callable, PyObject *const *arguments, size_t count,
                            PyObject *keywords)
{
    const struct bound *bound = (struct bound *)callable;

    (void)keywords;
    return bound->function(bound->self, arguments, PyVectorcall_NARGS(count));
}

static void free_bound(PyObject *object)
{
    struct bound *bound = (struct bound *)object;

    Py_DECREF(bound->self);
    if (pooled < POOL_SIZE)
        pool[pooled++] = bound;
    else
        PyObject_Free(bound);
}

static PyTypeObject bound_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hoptrace._core.BoundMethod",
    .tp_basicsize = sizeof(struct bound),
    .tp_dealloc = free_bound,
    .tp_vectorcall_offset = offsetof(struct bound, call),
    .tp_call = PyVectorcall_Call,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
};

static PyObject *bind(PyObject *object, PyObject *self, PyObject *type)
{
    const struct descriptor *descriptor = (struct descriptor *)object;
    struct bound *bound;

    /* If the garbage collector watches the object, it must see this reference to it too. */
    if (!self || !Py_IS_TYPE(self, descriptor->owner) ||
        *(bool *)((char *)self + descriptor->is_tracked_at))
        return Py_TYPE(descriptor->plain)->tp_descr_get(descriptor->plain, self, type);
    bound = pooled ? (struct bound *)PyObject_Init((PyObject *)pool[--pooled], &bound_type)
                   : PyObject_New(struct bound, &bound_type);
    if (!bound)
        return NULL;
    bound->call = call_bound;
    bound->function = descriptor->function;
    bound->self = Py_NewRef(self);
    return (PyObject *)bound;
}

static PyTypeObject descriptor_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hoptrace._core.Method",
    .tp_basicsize = sizeof(struct descriptor),
    .tp_descr_get = bind,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

int fast_method_install(PyTypeObject *type, const char *name, fast_function *function,
                        size_t is_tracked_at)
{
    struct descriptor *descriptor;
    int result;

    if (PyType_Ready(&bound_type) < 0 || PyType_Ready(&descriptor_type) < 0)
        return -1;
    descriptor = PyObject_New(struct descriptor, &descriptor_type);
    if (!descriptor)
        return -1;
    descriptor->function = function;
    descriptor->owner = type;
    descriptor->is_tracked_at = is_tracked_at;
    descriptor->plain = Py_NewRef(PyDict_GetItemString(type->tp_dict, name));
    result = PyDict_SetItemString(type->tp_dict, name, (PyObject *)descriptor);
    Py_DECREF(descriptor);
    PyType_Modified(type);
    return result;
}
