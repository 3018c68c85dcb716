/* Sends a trace to a server. */
#pragma once

#include "tools/views/view.h"

/* Each is NULL or 0 unless it was given. */
struct ship_options {
    const char *otlp;
    const char *clickhouse;
    const char *state_path;
    const char *credentials_path;
    const char *ca_path;
    const char *database;
    const char *cluster;
    const char *print;
    int64_t give_up_ns;
    bool follows;
};
