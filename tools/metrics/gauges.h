/* Whatever has a level at each moment: gauges, and the usage of token pools. */
#pragma once

#include "storage/cursor.h"
#include "storage/scan.h"
#include "tools/views/view.h"

/* Gives those stored after the position, and wanted by the view, as gauges. Their names say which
 * device or rank they are of. */
int gauges_scan(const struct view *view, struct position after, entry_visitor *visit,
                void *context);
