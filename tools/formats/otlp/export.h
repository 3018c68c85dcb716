/* export --to otlp. */
#pragma once

#include "tools/views/view.h"

view_function export_otlp;
