/* The process's name log: its names, labels and command. Callers hold the process lock. */
#pragma once

#include "client/hoptrace.h"
#include "proto/record.h"

/* What every name past the limit is recorded as. */
enum {
    HT_NAME_OVERFLOW = 1
};

hoptrace_name ht_names_intern(const char *text);

/* Both return how many labels did not fit. */
unsigned ht_names_label(const char *key, const char *value);
unsigned ht_names_label_list(const char *list);

/* Adds the command line and the rank, unless the log has them already. */
void ht_names_describe_process(void);

struct ht_reader ht_names_log(void);
