/* Settings that may be secret: from a file of NAME=VALUE lines, or else from the environment. */
#pragma once

#include "storage/dictionary.h"

/* All zeros has only the environment. */
struct credentials {
    struct dictionary names;
    struct buffer values;
};

/* With NULL it reads nothing. No message quotes the file. */
int credentials_read(struct credentials *credentials, const char *path);

/* NULL if it is not set, or empty. */
const char *credentials_get(const struct credentials *credentials, const char *name);
void credentials_free(struct credentials *credentials);
