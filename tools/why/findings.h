/* What `why` has found, as sentences, with the one that matters most first. */
#pragma once

#include "tools/why/levels.h"

struct finding {
    const char *topic;
    size_t part;      /* SIZE_MAX for none */
    uint32_t process; /* 0 for none */
    const struct example *examples;
    struct buffer sentence; /* holds users' text as it is */
};

struct findings {
    struct finding *at;
    size_t count;
    size_t capacity;
};

void findings_write(struct findings *findings, const struct causes *causes,
                    const struct levels *levels);
void findings_free(struct findings *findings);
