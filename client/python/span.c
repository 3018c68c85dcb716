/* The span type. A span object only holds its arguments; they are converted on entry, and only
 * while recording. */
#include "client/python/span.h"

#include "client/python/fast_method.h"
#include "client/python/gpu.h"
#include "client/python/nesting.h"
#include "client/python/submit.h"
#include "client/python/usual_event.h"
#include "proto/record.h"

#define TAKES_SPAN (TAKES_CONTEXT | TAKES(ITEMS) | TAKES(REQUEST_IDS))

enum {
    POOL_SIZE = 64
};

struct span {
    PyObject_HEAD
    PyObject *given[PARAMETERS];
    PyObject *late_metadata;
    struct node *open;
    unsigned unrecorded_entries;
    bool has_options; /* more is given than the name */
    bool is_malformed;
    bool is_on_gpu;
    bool is_cut; /* set() was given something that it does not take */
};

static PyTypeObject span_type;
static struct span *pool[POOL_SIZE];
static size_t pooled;

/* A pooled span has been cleared, so it is all zeros like a new one. */
static struct span *allocate(void)
{
    struct span *span;

    if (pooled)
        return (struct span *)PyObject_Init((PyObject *)pool[--pooled], &span_type);
    span = PyObject_GC_New(struct span, &span_type);
    if (span)
        memset(span->given, 0, sizeof(*span) - offsetof(struct span, given));
    return span;
}

/* Only a span with options can be part of a cycle, so only it is shown to the collector. */
static void note_options(struct span *span)
{
    if (!span->has_options)
        PyObject_GC_Track(span);
    span->has_options = true;
}

static int traverse(PyObject *object, visitproc visit, void *arg)
{
    struct span *span = (struct span *)object;

    for (size_t i = 0; i < PARAMETERS; i++)
        Py_VISIT(span->given[i]);
    Py_VISIT(span->late_metadata);
    return 0;
}

static int clear(PyObject *object)
{
    struct span *span = (struct span *)object;

    Py_CLEAR(span->given[PARAMETER_NAME]);
    for (size_t i = 0; span->has_options && i < PARAMETERS; i++)
        Py_CLEAR(span->given[i]);
    Py_CLEAR(span->late_metadata);
    return 0;
}

static struct node *close_node(struct span *span)
{
    struct node *node = span->open;

    span->open = node->shadowed;
    node->is_closed = true;
    return node;
}

static void free_span(PyObject *object)
{
    struct span *span = (struct span *)object;

    if (span->has_options)
        PyObject_GC_UnTrack(span);
    clear(object);
    /* Never left, it stays unfinished in the trace, but it is no longer anyone's parent. */
    while (span->open)
        nesting_release(close_node(span));
    span->unrecorded_entries = 0;
    span->has_options = span->is_malformed = span->is_on_gpu = span->is_cut = false;
    if (pooled < POOL_SIZE)
        pool[pooled++] = span;
    else
        PyObject_GC_Del(span);
}

static PyObject *decorate(PyObject *span, PyObject *function)
{
    PyObject *module = PyImport_ImportModule("hoptrace._decorator");
    PyObject *result =
        module ? PyObject_CallMethodObjArgs(module, ATTRIBUTE(DECORATE), span, function, NULL)
               : NULL;

    Py_XDECREF(module);
    return result;
}

static inline PyObject *make(bool is_on_gpu, PyObject *const *values, Py_ssize_t count,
                             PyObject *keywords)
{
    static const struct signature signatures[] = {
        {TAKES_SPAN, 1, {PARAMETER_NAME}}, {TAKES_SPAN, 2, {PARAMETER_NAME, PARAMETER_STREAM}}};
    struct span *span = allocate();
    PyObject *result;
    PyObject **ids;

    if (!span)
        return NULL;
    span->is_on_gpu = is_on_gpu;
    if (count == 1 && !keywords && PyUnicode_CheckExact(values[0])) {
        span->given[PARAMETER_NAME] = Py_NewRef(values[0]);
        return (PyObject *)span;
    }
    if (count == 1 && !keywords && PyFunction_Check(values[0])) { /* @span, without a name */
        result = decorate((PyObject *)span, values[0]);
        Py_DECREF(span);
        return result;
    }
    span->is_malformed =
        !convert_call(&signatures[is_on_gpu], (struct call){values, count, keywords}, span->given);
    for (size_t i = 0; i < PARAMETERS; i++)
        Py_XINCREF(span->given[i]);
    note_options(span);
    /* A generator gives its ids once, and a decorated function needs them at every call. */
    ids = &span->given[PARAMETER_REQUEST_IDS];
    if (*ids && PyIter_Check(*ids)) {
        Py_SETREF(*ids, batch_of(*ids));
        span->is_malformed |= !*ids;
    }
    result = exception_or((PyObject *)span);
    Py_DECREF(span);
    return result;
}

PyObject *span_new(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords)
{
    (void)module;
    return make(false, values, count, keywords);
}

PyObject *span_new_on_gpu(PyObject *module, PyObject *const *values, Py_ssize_t count,
                          PyObject *keywords)
{
    (void)module;
    return make(true, values, count, keywords);
}

/* Out of line, like end_any: amid a program's own work, a span costs what code it has to fetch. */
__attribute__((noinline)) static hoptrace_cuda_span begin_any(struct span *span,
                                                              hoptrace_span parent)
{
    struct gpu_call call;
    bool is_sound =
        !span->is_malformed &&
        (!span->is_on_gpu || gpu_find_stream(span->given[PARAMETER_STREAM], &call.stream));

    start_record(&call.record, HOPTRACE_BEGIN);
    call.span = (hoptrace_cuda_span){0};
    call.record.flags = HOPTRACE_HAS_PARENT | (span->is_on_gpu ? RECORD_IS_FOR_GPU : 0);
    call.record.name = is_sound ? convert_name(span->given[PARAMETER_NAME]) : 0;
    call.record.span = &call.span.span;
    call.record.parent = parent;
    submit(&call.record, span->given, NULL, 0);
    return call.span;
}

static bool is_plain(const struct span *span)
{
    return LIKELY(!span->has_options && !span->is_on_gpu);
}

static struct node *begin(struct span *span)
{
    struct node *parent = nesting_current();
    hoptrace_span parent_span = parent ? parent->span : (hoptrace_span){0};
    hoptrace_cuda_span begun = {0};

    if (UNLIKELY(!is_plain(span) ||
                 !usual_begin(span->given[PARAMETER_NAME], parent_span, &begun.span)))
        begun = begin_any(span, parent_span);
    if (LIKELY(begun.span.id))
        return nesting_push(begun, parent);
    nesting_release(parent);
    return NULL;
}

/* Items that are no integer go into the metadata, rather than being lost. */
static size_t take_items(struct hoptrace_record *record, PyObject *items, struct extra_key *extra)
{
    if (items && convert_integer(items, &record->items))
        return 0;
    record->items = HOPTRACE_NO_ITEMS;
    *extra = (struct extra_key){"items", items};
    return items != NULL;
}

static bool is_failure(PyObject *type)
{
    return PyExceptionClass_Check(type) && type != PyExc_StopIteration &&
           type != PyExc_StopAsyncIteration && type != PyExc_GeneratorExit;
}

/* Where tasks or threads share a span object, the entry to end is the one in this context. */
static void put_own_entry_first(struct span *span)
{
    struct node *current = nesting_current();

    for (const struct node *node = current; node; node = node->parent) {
        struct node **link = &span->open;

        while (*link && *link != node)
            link = &(*link)->shadowed;
        if (*link) {
            struct node *own = *link;

            *link = own->shadowed;
            own->shadowed = span->open;
            span->open = own;
            break;
        }
    }
    nesting_release(current);
}

__attribute__((noinline)) static void end_any(struct span *span, struct node *node,
                                              PyObject *exception_type)
{
    struct gpu_call call;
    PyObject *items = Py_XNewRef(span->given[PARAMETER_ITEMS]);
    PyObject *metadata = span->late_metadata;
    PyObject *exception = NULL;
    struct extra_key extras[2];
    size_t extra_count;

    start_record(&call.record, HOPTRACE_END);
    call.span = (hoptrace_cuda_span){node->span, node->slot};
    call.record.flags =
        (span->is_cut ? HOPTRACE_TRUNCATED : 0) | (node->slot ? RECORD_IS_FOR_GPU : 0);
    call.record.span = &node->span;
    span->late_metadata = NULL;
    extra_count = take_items(&call.record, items, extras);
    if (is_failure(exception_type)) {
        exception = PyObject_GetAttr(exception_type, ATTRIBUTE(NAME));
        exception_forgive();
        extras[extra_count++] = (struct extra_key){"exception", exception ? exception : Py_None};
    }
    submit_with_metadata(&call.record, metadata, extras, extra_count);
    Py_XDECREF(exception);
    Py_XDECREF(metadata);
    Py_XDECREF(items);
}

static void end(struct span *span, PyObject *exception_type)
{
    struct node *node = close_node(span);

    if (is_plain(span) && LIKELY(exception_type == Py_None))
        hoptrace_end(node->span, HOPTRACE_NO_ITEMS, NULL, 0);
    else
        end_any(span, node, exception_type);
    nesting_release(node);
}

static PyObject *enter(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    struct span *span = (struct span *)self;
    struct node *node;

    (void)arguments, (void)count;
    if (!hoptrace_enabled()) {
        span->unrecorded_entries++;
        return Py_NewRef(self);
    }
    node = begin(span);
    if (node) {
        node->shadowed = span->open;
        span->open = node;
    }
    /* An exception from here means that there will be no __exit__. */
    if (node && exception_is_kept())
        end(span, Py_None);
    span->unrecorded_entries += !node && !exception_is_kept();
    return exception_or(self);
}

static PyObject *leave(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    struct span *span = (struct span *)self;

    if (span->unrecorded_entries) {
        span->unrecorded_entries--;
        Py_RETURN_NONE;
    }
    if (span->open && span->open->shadowed)
        put_own_entry_first(span);
    if (span->open)
        end(span, count ? arguments[0] : Py_None);
    return exception_or(Py_None);
}

static PyObject *set(PyObject *self, PyObject *const *values, Py_ssize_t count, PyObject *keywords)
{
    static const struct signature signature = {TAKES(ITEMS) | TAKES(METADATA), 0, {0}};
    struct span *span = (struct span *)self;
    PyObject *given[PARAMETERS];
    PyObject *metadata;

    if (span->unrecorded_entries)
        Py_RETURN_NONE;
    span->is_cut |= !convert_call(&signature, (struct call){values, count, keywords}, given);
    note_options(span);
    if (given[PARAMETER_ITEMS])
        Py_XSETREF(span->given[PARAMETER_ITEMS], Py_NewRef(given[PARAMETER_ITEMS]));
    metadata = given[PARAMETER_METADATA] ? metadata_as_dict(given[PARAMETER_METADATA]) : NULL;
    if (metadata && span->late_metadata) {
        PyObject *late = Py_NewRef(span->late_metadata);

        PyDict_Update(late, metadata);
        exception_forgive();
        Py_DECREF(late);
        Py_DECREF(metadata);
    } else if (metadata) {
        span->late_metadata = metadata;
    }
    return exception_or(Py_None);
}

static PyObject *copy(PyObject *self, PyObject *default_name)
{
    const struct span *original = (struct span *)self;
    struct span *span = allocate();

    if (!span)
        return NULL;
    for (size_t i = 0; i < (original->has_options ? PARAMETERS : PARAMETER_NAME + 1); i++)
        span->given[i] = Py_XNewRef(original->given[i]);
    if (!span->given[PARAMETER_NAME])
        span->given[PARAMETER_NAME] = Py_NewRef(default_name);
    span->is_malformed = original->is_malformed;
    span->is_on_gpu = original->is_on_gpu;
    if (original->has_options)
        note_options(span);
    return (PyObject *)span;
}

static PyObject *call(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *function;

    (void)keywords;
    return PyArg_ParseTuple(arguments, "O:span", &function) ? decorate(self, function) : NULL;
}

static PyMethodDef methods[] = {
    {"__enter__", (PyCFunction)(void (*)(void))enter, METH_FASTCALL, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
    {"set", (PyCFunction)(void (*)(void))set, METH_FASTCALL | METH_KEYWORDS,
     "set($self, *, items=None, metadata=None)\n--\n\nAdds what is known only at the end."},
    {"_copy", copy, METH_O, NULL},
    {0},
};

static PyTypeObject span_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hoptrace.Span",
    .tp_doc = "What hoptrace.span returns: a context manager and a decorator.",
    .tp_basicsize = sizeof(struct span),
    .tp_dealloc = free_span,
    .tp_call = call,
    .tp_traverse = traverse,
    .tp_clear = clear,
    .tp_methods = methods,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
};

int span_init(PyObject *module)
{
    if (PyModule_AddType(module, &span_type) < 0 ||
        fast_method_install(&span_type, "__enter__", enter, offsetof(struct span, has_options)) < 0)
        return -1;
    return fast_method_install(&span_type, "__exit__", leave, offsetof(struct span, has_options));
}

PyObject *span_add(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *keywords)
{
    static const struct signature signature = {
        TAKES_SPAN | TAKES(DEVICE), 3, {PARAMETER_NAME, PARAMETER_START_NS, PARAMETER_DURATION_NS}};
    struct hoptrace_record record = {.kind = HOPTRACE_SPAN,
                                     .flags = HOPTRACE_HAS_TIME | HOPTRACE_HAS_PARENT};
    PyObject *given[PARAMETERS];
    struct extra_key extra;
    struct node *parent;

    (void)module;
    if (!hoptrace_enabled())
        Py_RETURN_NONE;
    if (convert_call(&signature, (struct call){values, count, keywords}, given) &&
        given[PARAMETER_START_NS] &&
        convert_integer(given[PARAMETER_START_NS], &record.timestamp_ns) &&
        given[PARAMETER_DURATION_NS] &&
        convert_integer(given[PARAMETER_DURATION_NS], &record.duration_ns))
        record.name = convert_name(given[PARAMETER_NAME]);
    parent = nesting_current();
    if (parent)
        record.parent = parent->span;
    nesting_release(parent);
    submit(&record, given, &extra, take_items(&record, given[PARAMETER_ITEMS], &extra));
    return exception_or(Py_None);
}
