/* The "timelines" of a JSON report: every request's events, by request id. */
#pragma once

#include "tools/views/view.h"

/* Adds the key unless --no-timelines is given. An id that several runs use is one key, so this
 * also corrects a count of requests that took it for several. */
int report_timelines(struct view *view, size_t *request_count);
