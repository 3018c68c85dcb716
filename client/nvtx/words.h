/* NVTX's texts as hoptrace names, found without a lock. */
#pragma once

#include <wchar.h>

#include "client/hoptrace.h"
#include "proto/limits.h"

/* Lasts as long as the process, so it serves as a domain's or a registered string's handle. */
struct word {
    hoptrace_name name;
    bool is_exact; /* else the name only stands for texts like this one */
    const char *text;
};

/* For a message: a text past the limit is not kept, and the result points to the caller's. */
struct word word_for(const char *text);

/* NULL if memory ran out. */
const struct word *word_kept(const char *text);

struct narrow_text {
    char text[4 * HT_NAME_MAX_BYTES];
};

/* To UTF-8, whatever the locale. */
const char *narrowed(const wchar_t *wide, struct narrow_text *narrow);

/* Names a number, such as a category within a domain. */
void word_assign(const void *owner, uint32_t number, const char *text);
const struct word *word_assigned(const void *owner, uint32_t number);
