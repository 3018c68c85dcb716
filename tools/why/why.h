/* All that `why` knows, and its tables, which the page shows too. */
#pragma once

#include "tools/views/tables.h"
#include "tools/why/findings.h"

struct why {
    struct causes causes;
    struct levels levels;
    struct findings findings;
};

int why_gather(struct why *why, struct view *view);
void why_free(struct why *why);

/* Each takes a struct why. */
int why_render_findings(void *gathered, const struct sheet_style *style);
int why_render_parts(void *gathered, const struct sheet_style *style);
int why_render_stages(void *gathered, const struct sheet_style *style);
