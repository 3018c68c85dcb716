/* Interns the names of attributes. */
#include "client/python/interned.h"

static const char *const attribute_texts[ATTRIBUTES] = {
    "__name__", "decorate", "device", "dtype", "item", "keys", "passes_handler", "replace", "shape",
};

PyObject *attribute_names[ATTRIBUTES];

bool intern_all(const char *const *texts, PyObject **strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        strings[i] = PyUnicode_InternFromString(texts[i]);
        if (!strings[i])
            return false;
    }
    return true;
}

int interned_init(void)
{
    return intern_all(attribute_texts, attribute_names, ATTRIBUTES) ? 0 : -1;
}
