/* The table of options: their help, and what each sets. */
#pragma once

#include "tools/cli/command.h"

#define TIME_FORMS \
    "2031-05-17T14:30:00, nanoseconds since 1970, +5s from the start, or 5m before the end"

/* Returns what was expected, if the value is not that. */
typedef const char *option_setter(void *field, const char *value, int choice);

struct option_row {
    const char *name;
    const char *value; /* in lower case, a list of choices in the order of the enum that it sets */
    const char *help;
    unsigned sets;
    option_setter *set;
    size_t field; /* an offset in struct arguments */
    char letter;
    bool is_once; /* keeping only the last would look like a filter on both */
};

extern const struct option_row option_rows[];
extern const size_t option_count;
