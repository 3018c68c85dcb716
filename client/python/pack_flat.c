/* Packs flat metadata. No Python code can run here and nothing is cut, so it needs no references
 * and no limits. */
#include "client/python/pack_flat.h"

#include <msgpack.h>

#include "client/python/convert.h"
#include "proto/record.h"

enum {
    /* Of a number, or of what comes before a text. */
    HEADER_MAX_BYTES = 9
};

HT_INLINE int append(void *cursor, const char *data, size_t bytes)
{
    char **at = cursor;

    /* Keys and words are shorter than the request ids that ht_copy_short expects. */
    if (!ht_copy_in_two(*at, data, bytes, 4) && !ht_copy_in_two(*at, data, bytes, 8))
        ht_copy_short(*at, data, bytes);
    *at += bytes;
    return 0;
}

#define PACKER(at) (&(msgpack_packer){at, append})

HT_INLINE bool pack_ascii(char **at, const char *end, PyObject *text)
{
    Py_ssize_t bytes = PyUnicode_GET_LENGTH(text);

    if (UNLIKELY(!PyUnicode_IS_COMPACT_ASCII(text) || bytes > end - *at))
        return false;
    msgpack_pack_str(PACKER(at), (size_t)bytes);
    msgpack_pack_str_body(PACKER(at), ascii_of(text), (size_t)bytes);
    return true;
}

HT_INLINE bool pack_value(char **at, const char *end, PyObject *value)
{
    int overflow = 0;

    if (PyUnicode_CheckExact(value))
        return pack_ascii(at, end, value);
    if (PyLong_CheckExact(value))
        msgpack_pack_long_long(PACKER(at), PyLong_AsLongLongAndOverflow(value, &overflow));
    else if (PyFloat_CheckExact(value))
        msgpack_pack_double(PACKER(at), PyFloat_AS_DOUBLE(value));
    else if (value == Py_True)
        msgpack_pack_true(PACKER(at));
    else if (value == Py_False)
        msgpack_pack_false(PACKER(at));
    else if (value == Py_None)
        msgpack_pack_nil(PACKER(at));
    else
        return false;
    return !overflow;
}

__attribute__((flatten)) size_t pack_flat(PyObject *metadata, char *buffer, size_t capacity)
{
    /* Only a text's length is checked, so the header of a key and its number may lie past this. */
    const char *end = buffer + capacity - HEADER_MAX_BYTES - HEADER_MAX_BYTES;
    Py_ssize_t count = PyDict_CheckExact(metadata) ? PyDict_GET_SIZE(metadata) : 0;
    Py_ssize_t position = 0;
    PyObject *key, *value;
    char *at = buffer;

    if (!count)
        return 0;
    msgpack_pack_map(PACKER(&at), (size_t)count);
    while (count-- > 0) {
        if (!PyDict_Next(metadata, &position, &key, &value) || !PyUnicode_CheckExact(key) ||
            !pack_ascii(&at, end, key) || !pack_value(&at, end, value))
            return 0;
    }
    return (size_t)(at - buffer);
}
