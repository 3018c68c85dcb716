/* Writes a trace as JSON Lines, oldest first. */
#pragma once

#include "tools/views/view.h"

view_function export_jsonl;
