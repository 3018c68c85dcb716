/* The views stages and hops, computed by ClickHouse. */
#pragma once

#include "tools/net/clickhouse/server.h"

/* The times that pass --run, which relative --since and --until refer to. */
int clickhouse_extent(struct server *server, const struct view_options *options, int64_t *start_ns,
                      int64_t *end_ns);

/* Writes the rows, and warns of filters that match nothing and of pairs that may be inexact. */
int clickhouse_view(struct server *server, const struct view_options *options, bool is_hops,
                    struct output *output);

/* Warns of whatever the rows that pass --run lack, or have twice. */
int clickhouse_warn_of_losses(struct server *server, const struct view_options *options);
