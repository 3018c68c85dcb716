/* Matches keywords by identity and remembers names by address, so the usual call hashes nothing. */
#include "client/python/convert.h"

enum {
    GUESS_BITS = 10
};

static const char *const keyword_texts[PARAMETERS] = {
    "stream", "expected_run_id", "event_name",   "name",        "to_stage", "from_stage",
    "value",  "start_ns",        "duration_ns",  "request_id",  "chunk_id", "metadata",
    "items",  "stage",           "timestamp_ns", "request_ids", "device",
};

PyObject *convert_keywords[PARAMETERS];
struct known_name convert_known_names[1 << KNOWN_NAME_BITS];

/* Which parameter a keyword is, if it is interned and shares its place with no other. */
static unsigned char *guess_for(const PyObject *keyword)
{
    static unsigned char guesses[1 << GUESS_BITS];

    return &guesses[hash_address(keyword, GUESS_BITS)];
}

int convert_init(void)
{
    if (!intern_all(keyword_texts, convert_keywords, PARAMETERS))
        return -1;
    for (int i = 0; i < PARAMETERS; i++)
        *guess_for(convert_keywords[i]) = (unsigned char)i;
    return 0;
}

__attribute__((cold, noinline)) static int search_keyword(PyObject *keyword)
{
    for (int i = 0; i < PARAMETERS; i++) {
        if (keyword == convert_keywords[i])
            return i;
    }
    for (int i = 0; i < PARAMETERS; i++) {
        if (PyUnicode_Compare(keyword, convert_keywords[i]) == 0)
            return i;
    }
    return PARAMETERS;
}

static int find_keyword(PyObject *keyword)
{
    int guess = *guess_for(keyword);

    return keyword == convert_keywords[guess] ? guess : search_keyword(keyword);
}

bool convert_call(const struct signature *signature, struct call call, PyObject *given[PARAMETERS])
{
    Py_ssize_t keyword_count = call.keywords ? PyTuple_GET_SIZE(call.keywords) : 0;
    unsigned allowed = signature->keywords;

    clear_in_steps(given, PARAMETERS * sizeof(PyObject *));
    if (call.positional_count > signature->positional_count)
        return false;
    for (int i = 0; i < signature->positional_count; i++) {
        if (i >= call.positional_count)
            allowed |= 1U << signature->positional[i];
        else if (call.values[i] != Py_None)
            given[signature->positional[i]] = call.values[i];
    }
    for (Py_ssize_t i = 0; i < keyword_count; i++) {
        int parameter = find_keyword(PyTuple_GET_ITEM(call.keywords, i));
        PyObject *value = call.values[call.positional_count + i];

        if (!(allowed & 1U << parameter))
            return false;
        given[parameter] = value == Py_None ? NULL : value;
    }
    return true;
}

static bool is_c_string(PyObject *text)
{
    Py_ssize_t bytes;
    const char *at = PyUnicode_AsUTF8AndSize(text, &bytes);

    if (!at)
        exception_forgive();
    return at && strlen(at) == (size_t)bytes;
}

static PyObject *spell_out(PyObject *text)
{
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    PyObject *replace = bytes ? PyObject_GetAttr(bytes, ATTRIBUTE(REPLACE)) : NULL;
    PyObject *spelled =
        replace ? PyObject_CallFunction(replace, "y#y", "", (Py_ssize_t)1, "\\x00") : NULL;
    PyObject *result = spelled ? PyUnicode_FromEncodedObject(spelled, "utf-8", NULL) : NULL;

    Py_XDECREF(bytes);
    Py_XDECREF(replace);
    Py_XDECREF(spelled);
    return result;
}

PyObject *convert_text(PyObject *object)
{
    PyObject *text;

    if (PyUnicode_CheckExact(object) && PyUnicode_IS_COMPACT_ASCII(object) &&
        strlen(PyUnicode_DATA(object)) == (size_t)PyUnicode_GET_LENGTH(object))
        return Py_NewRef(object);
    text = PyUnicode_Check(object)     ? PyUnicode_FromObject(object)
           : PyLong_CheckExact(object) ? PyLong_Type.tp_repr(object)
                                       : PyObject_Str(object);
    if (text && !is_c_string(text))
        Py_SETREF(text, spell_out(text));
    if (!text)
        exception_forgive();
    return text;
}

hoptrace_name convert_name(PyObject *object)
{
    struct known_name *known = convert_place_of(object);
    hoptrace_name name;
    PyObject *text;

    if (!object)
        return 0;
    if (known->text == object)
        return known->name;
    text = convert_text(object);
    if (!text)
        return 0;
    name = hoptrace_intern(PyUnicode_AsUTF8(text));
    if (text == object) {
        known->name = name;
        Py_XSETREF(known->text, Py_NewRef(object));
    }
    Py_DECREF(text);
    return name;
}

bool convert_integer(PyObject *object, int64_t *value)
{
    PyObject *integer = PyLong_CheckExact(object) ? Py_NewRef(object)
                        : PyNumber_Check(object)  ? PyNumber_Long(object)
                                                  : NULL;
    int overflow = !integer;

    if (integer)
        *value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    else
        exception_forgive();
    Py_XDECREF(integer);
    return !overflow && *value != INT64_MIN;
}

void convert_reject(void)
{
    hoptrace_emit(&(struct hoptrace_record){.size = sizeof(struct hoptrace_record),
                                            .kind = HOPTRACE_REJECTED});
}
