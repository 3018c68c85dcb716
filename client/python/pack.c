/* Walks metadata once. It holds its own references, since user code can change what it walks. */
#include "client/python/pack.h"

#include <msgpack.h>

#include "client/python/convert.h"
#include "client/python/pack_flat.h"
#include "proto/limits.h"
#include "proto/record.h"

enum {
    /* Past its limit a value may still write one scalar or summary, so leave room for that. */
    SUMMARY_MAX_BYTES = 1024,
    PACK_LIMIT_BYTES = HT_METADATA_MAX_BYTES - 2 * SUMMARY_MAX_BYTES,
    SUMMARY_TEXT_MAX_BYTES = 128,
    SHAPE_MAX_DIMENSIONS = 64,
    CONTAINER_MAX_ITEMS = UINT16_MAX,
};

__attribute__((noinline)) static bool make_room(struct pack *pack, size_t bytes)
{
    char *whole = pack->at == pack->first ? PyMem_Malloc(HT_METADATA_MAX_BYTES) : NULL;

    if (whole) {
        pack->at = memcpy(whole, pack->first, pack->bytes);
        pack->capacity = HT_METADATA_MAX_BYTES;
    }
    pack->has_failed |= pack->bytes + bytes > pack->capacity;
    return !pack->has_failed;
}

HT_INLINE int append(void *context, const char *data, size_t bytes)
{
    struct pack *pack = context;

    if (pack->bytes + bytes > pack->capacity && !make_room(pack, bytes))
        return -1;
    memcpy(pack->at + pack->bytes, data, bytes);
    pack->bytes += bytes;
    return 0;
}

/* Made anew for each call, a packer's callback is a constant, which the compiler inlines. */
#define PACKER(pack) (&(msgpack_packer){pack, append})
#define FLATTEN __attribute__((flatten))

static size_t room(const struct pack *pack)
{
    return pack->limit > pack->bytes && !pack->has_failed ? pack->limit - pack->bytes : 0;
}

FLATTEN static void pack_bytes(struct pack *pack, const char *text, size_t bytes, size_t limit)
{
    if (bytes > limit) {
        pack->is_cut = true;
        for (bytes = limit; bytes > 0 && (text[bytes] & 0xc0) == 0x80;)
            bytes--;
    }
    msgpack_pack_str(PACKER(pack), bytes);
    msgpack_pack_str_body(PACKER(pack), text, bytes);
}

static void pack_literal(struct pack *pack, const char *text)
{
    pack_bytes(pack, text, strlen(text), SUMMARY_TEXT_MAX_BYTES);
}

static void pack_any_text(struct pack *pack, PyObject *text, size_t limit)
{
    /* Python keeps a string's UTF-8 form for good, so do not have it make one of a huge string. */
    PyObject *part = (size_t)PyUnicode_GET_LENGTH(text) > limit
                         ? PyUnicode_Substring(text, 0, (Py_ssize_t)limit + 1)
                         : Py_NewRef(text);
    Py_ssize_t bytes = 0;
    const char *at = part ? PyUnicode_AsUTF8AndSize(part, &bytes) : NULL;

    if (!at && part) {
        exception_forgive();
        Py_SETREF(part, PyUnicode_AsEncodedString(part, "utf-8", "backslashreplace"));
        at = part ? PyBytes_AS_STRING(part) : NULL;
        bytes = part ? PyBytes_GET_SIZE(part) : 0;
    }
    if (!at) {
        exception_forgive();
        pack->is_cut = true;
    }
    pack_bytes(pack, at ? at : "", (size_t)bytes, limit);
    Py_XDECREF(part);
}

HT_INLINE void pack_text(struct pack *pack, PyObject *text, size_t limit)
{
    if (PyUnicode_IS_COMPACT_ASCII(text))
        pack_bytes(pack, PyUnicode_DATA(text), (size_t)PyUnicode_GET_LENGTH(text), limit);
    else
        pack_any_text(pack, text, limit);
}

/* Packs what str() or repr() gave for the object, taking the reference, or says that it failed. */
static void pack_description(struct pack *pack, PyObject *object, PyObject *text, size_t limit)
{
    char fallback[SUMMARY_TEXT_MAX_BYTES];

    if (text) {
        pack_text(pack, text, limit);
        Py_DECREF(text);
        return;
    }
    exception_forgive();
    snprintf(fallback, sizeof(fallback), "<unprintable %.80s>", Py_TYPE(object)->tp_name);
    pack_literal(pack, fallback);
}

FLATTEN static void pack_integer(struct pack *pack, PyObject *integer)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    PyObject *digits = overflow ? PyLong_Type.tp_repr(integer) : NULL;
    size_t bytes = digits ? (size_t)PyUnicode_GET_LENGTH(digits) : 0;

    if (!overflow) {
        msgpack_pack_long_long(PACKER(pack), value);
    } else if (digits && bytes <= room(pack)) {
        msgpack_pack_ext(PACKER(pack), bytes, HT_MSGPACK_BIG_INTEGER);
        msgpack_pack_ext_body(PACKER(pack), PyUnicode_AsUTF8(digits), bytes);
    } else {
        /* Python refuses to spell out more than 4300 digits. */
        pack->is_cut = true;
        pack_description(pack, integer, NULL, 0);
    }
    Py_XDECREF(digits);
}

static bool pack_scalar(struct pack *pack, PyObject *value)
{
    if (PyUnicode_Check(value))
        pack_text(pack, value, room(pack));
    else if (value == Py_None)
        msgpack_pack_nil(PACKER(pack));
    else if (PyBool_Check(value))
        (value == Py_True ? msgpack_pack_true : msgpack_pack_false)(PACKER(pack));
    else if (PyLong_Check(value))
        pack_integer(pack, value);
    else if (PyFloat_Check(value))
        msgpack_pack_double(PACKER(pack), PyFloat_AS_DOUBLE(value));
    else
        return false;
    return true;
}

/* Lowers the count in a container's header, which keeps its width. */
static void close_container(struct pack *pack, size_t header, size_t declared, size_t count)
{
    unsigned char *at = (unsigned char *)pack->at + header;

    if (count == declared || pack->has_failed)
        return;
    if (declared < 16) {
        at[0] = (unsigned char)((at[0] & 0xf0) | count);
    } else {
        at[1] = (unsigned char)(count >> 8);
        at[2] = (unsigned char)count;
    }
}

static size_t declared_count(Py_ssize_t count)
{
    return count < CONTAINER_MAX_ITEMS ? (size_t)count : CONTAINER_MAX_ITEMS;
}

static void pack_value(struct pack *pack, PyObject *value, int depth);

static void pack_sequence(struct pack *pack, PyObject *sequence, int depth)
{
    size_t declared = declared_count(PySequence_Fast_GET_SIZE(sequence));
    size_t header = pack->bytes;
    size_t count = 0;

    msgpack_pack_array(PACKER(pack), declared);
    for (; count < declared && (Py_ssize_t)count < PySequence_Fast_GET_SIZE(sequence) && room(pack);
         count++) {
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(sequence, (Py_ssize_t)count));

        pack_value(pack, item, depth + 1);
        Py_DECREF(item);
    }
    pack->is_cut |= (Py_ssize_t)count < PySequence_Fast_GET_SIZE(sequence);
    close_container(pack, header, declared, count);
}

static bool is_extra(PyObject *key, const struct extra_key *extras, size_t extra_count)
{
    for (size_t i = 0; i < extra_count && PyUnicode_Check(key); i++) {
        if (PyUnicode_CompareWithASCIIString(key, extras[i].key) == 0)
            return true;
    }
    return false;
}

static void pack_dict(struct pack *pack, PyObject *dict, int depth, const struct extra_key *extras,
                      size_t extra_count)
{
    size_t declared = declared_count((dict ? PyDict_GET_SIZE(dict) : 0) + (Py_ssize_t)extra_count);
    size_t header = pack->bytes;
    size_t limit = pack->limit;
    Py_ssize_t position = 0;
    PyObject *key, *value;
    size_t count = 0;

    msgpack_pack_map(PACKER(pack), declared);
    for (; count < extra_count; count++) {
        pack_literal(pack, extras[count].key);
        pack_value(pack, extras[count].value, depth + 1);
    }
    while (dict && PyDict_Next(dict, &position, &key, &value)) {
        if (is_extra(key, extras, extra_count))
            continue;
        if (count == declared || !room(pack)) {
            pack->is_cut = true;
            break;
        }
        Py_INCREF(key);
        Py_INCREF(value);
        /* One huge value must leave something for the keys after it. */
        if (depth == 0 && count + 1 < declared)
            pack->limit -= room(pack) / 8;
        if (!pack_scalar(pack, key))
            pack_description(pack, key, PyObject_Str(key), room(pack));
        pack_value(pack, value, depth + 1);
        pack->limit = limit;
        count++;
        Py_DECREF(key);
        Py_DECREF(value);
    }
    close_container(pack, header, declared, count);
}

static bool inherits_from(PyObject *value, const char *type_name)
{
    for (PyTypeObject *type = Py_TYPE(value); type; type = type->tp_base) {
        if (strcmp(type->tp_name, type_name) == 0)
            return true;
    }
    return false;
}

static PyObject *attribute(PyObject *object, PyObject *name)
{
    PyObject *value = PyObject_GetAttr(object, name);

    if (!value)
        exception_forgive();
    return value;
}

static bool pack_numpy_scalar(struct pack *pack, PyObject *value)
{
    PyObject *item;
    bool is_packed;

    if (!inherits_from(value, "numpy.generic"))
        return false;
    /* A longdouble's item() is itself. */
    item = inherits_from(value, "numpy.floating")
               ? PyNumber_Float(value)
               : PyObject_CallMethodNoArgs(value, ATTRIBUTE(ITEM));
    if (!item)
        exception_forgive();
    is_packed = item && pack_scalar(pack, item);
    if (!is_packed)
        pack_description(pack, value, PyObject_Repr(value), room(pack));
    Py_XDECREF(item);
    return true;
}

static void pack_shape(struct pack *pack, PyObject *shape)
{
    Py_ssize_t count = PyTuple_GET_SIZE(shape);

    count = count < SHAPE_MAX_DIMENSIONS ? count : SHAPE_MAX_DIMENSIONS;
    msgpack_pack_array(PACKER(pack), (size_t)count);
    for (Py_ssize_t i = 0; i < count; i++) {
        int64_t size;

        /* A symbolic size stays unknown, since asking for its value would fix it. */
        if (PyLong_Check(PyTuple_GET_ITEM(shape, i)) &&
            convert_integer(PyTuple_GET_ITEM(shape, i), &size))
            msgpack_pack_int64(PACKER(pack), size);
        else
            msgpack_pack_nil(PACKER(pack));
    }
}

static void pack_summary(struct pack *pack, PyObject *value, PyObject *shape, PyObject *dtype)
{
    const char *type = Py_TYPE(value)->tp_name;
    PyObject *device = attribute(value, ATTRIBUTE(DEVICE));

    msgpack_pack_map(PACKER(pack), 5);
    pack_literal(pack, "__tensor_summary__");
    msgpack_pack_true(PACKER(pack));
    pack_literal(pack, "type");
    pack_literal(pack, strrchr(type, '.') ? strrchr(type, '.') + 1 : type);
    pack_literal(pack, "shape");
    if (shape)
        pack_shape(pack, shape);
    else
        msgpack_pack_nil(PACKER(pack));
    pack_literal(pack, "dtype");
    pack_description(pack, dtype, PyObject_Str(dtype), SUMMARY_TEXT_MAX_BYTES);
    pack_literal(pack, "device");
    if (device)
        pack_description(pack, device, PyObject_Str(device), SUMMARY_TEXT_MAX_BYTES);
    else if (inherits_from(value, "numpy.ndarray"))
        pack_literal(pack, "cpu");
    else
        msgpack_pack_nil(PACKER(pack));
    Py_XDECREF(device);
}

/* Reads only attributes that the host holds; a tensor's repr or item() would wait for its GPU. */
static bool pack_tensor(struct pack *pack, PyObject *value)
{
    PyObject *dtype = PyType_Check(value) ? NULL : attribute(value, ATTRIBUTE(DTYPE));
    PyObject *shape = dtype ? attribute(value, ATTRIBUTE(SHAPE)) : NULL;
    bool is_tensor;

    if (shape) {
        Py_SETREF(shape, PyObject_Length(shape) >= 0 ? PySequence_Tuple(shape) : NULL);
        exception_forgive();
    }
    /* A nested tensor has no shape. */
    is_tensor = shape || (dtype && inherits_from(value, "Tensor"));
    if (is_tensor)
        pack_summary(pack, value, shape, dtype);
    Py_XDECREF(shape);
    Py_XDECREF(dtype);
    return is_tensor;
}

static void pack_repr(struct pack *pack, PyObject *value)
{
    /* The repr of a whole audio buffer would be made only to be cut. */
    bool is_long = (PyBytes_CheckExact(value) || PyByteArray_CheckExact(value)) &&
                   (size_t)Py_SIZE(value) > room(pack);
    PyObject *part =
        is_long ? PySequence_GetSlice(value, 0, (Py_ssize_t)room(pack)) : Py_NewRef(value);

    pack_description(pack, value, part ? PyObject_Repr(part) : NULL, room(pack));
    Py_XDECREF(part);
}

static void pack_value(struct pack *pack, PyObject *value, int depth)
{
    bool is_dict = PyDict_Check(value);

    if (pack_scalar(pack, value))
        return;
    if (!is_dict && !PyList_Check(value) && !PyTuple_Check(value)) {
        if (!pack_numpy_scalar(pack, value) && !pack_tensor(pack, value))
            pack_repr(pack, value);
    } else if (depth >= HT_METADATA_MAX_DEPTH) {
        pack->is_cut = true;
        pack_literal(pack, "...");
    } else if (is_dict) {
        pack_dict(pack, value, depth, NULL, 0);
    } else {
        pack_sequence(pack, value, depth);
    }
}

PyObject *metadata_as_dict(PyObject *metadata)
{
    PyObject *dict = PyDict_New();
    PyObject *keys = dict ? attribute(metadata, ATTRIBUTE(KEYS)) : NULL;

    if (dict && (!keys || PyDict_Merge(dict, metadata, true) < 0)) {
        exception_forgive();
        PyDict_Clear(dict);
        PyDict_SetItemString(dict, "value", metadata);
    }
    exception_forgive();
    Py_XDECREF(keys);
    return dict;
}

void pack_metadata(struct pack *pack, PyObject *metadata, const struct extra_key *extras,
                   size_t extra_count)
{
    PyObject *dict;

    pack->at = pack->first;
    pack->is_cut = false;
    pack->bytes =
        metadata && !extra_count ? pack_flat(metadata, pack->first, sizeof(pack->first)) : 0;
    if (pack->bytes)
        return;
    dict = !metadata || PyDict_Check(metadata) ? Py_XNewRef(metadata) : metadata_as_dict(metadata);
    pack->capacity = sizeof(pack->first);
    pack->limit = PACK_LIMIT_BYTES;
    pack->has_failed = false;
    if (extra_count || (dict && PyDict_GET_SIZE(dict)))
        pack_dict(pack, dict, 0, extras, extra_count);
    if (pack->has_failed || (metadata && !dict)) {
        pack->bytes = 0;
        pack->is_cut = true;
    }
    Py_XDECREF(dict);
}

void pack_free(struct pack *pack)
{
    if (pack->at != pack->first)
        PyMem_Free(pack->at);
}
