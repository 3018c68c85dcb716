/* Sends a trace to a server. */
#pragma once

#include "tools/net/credentials.h"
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
    int64_t interval_ns;
    bool follows;
    bool compresses;
    bool skips_refused;
};

/* What a shipper is given. SIGINT and SIGTERM are blocked, so it asks client_is_stopping(). */
struct shipment {
    const char *trace_path;             /* a database file */
    const struct ship_options *options; /* with the default for give_up_ns, where 0 is never */
    const struct view_options *view;    /* for the pairs, progress and warnings */
    const struct credentials *credentials;
    void (*say)(const char *message); /* for news and the summary; silent under --quiet */
};

/* Each returns when all is sent, or with -EINTR when it is stopped. -EDOM is wrong usage. */
int ship_otlp(const struct shipment *shipment);
int ship_clickhouse(const struct shipment *shipment);

/* Appends the SQL that --print asks for. */
int ship_clickhouse_sql(const struct ship_options *options, const struct view_options *view,
                        struct buffer *out);
