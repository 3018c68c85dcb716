/* export --to otlp. */
#pragma once

#include "tools/views/view.h"

/* OTLP JSON Lines, unless the output's name ends in .pb or .binpb. */
view_function export_otlp;

/* One binary ExportTraceServiceRequest. */
view_function export_otlp_proto;
