/* export --to perfetto. */
#pragma once

#include "tools/views/view.h"

view_function export_perfetto;
