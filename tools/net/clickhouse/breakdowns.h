/* Shapes the SQL for stages and hops to a view's options. */
#pragma once

#include "tools/net/clickhouse/statement.h"
#include "tools/views/view.h"

/* Binds the names in breakdowns.sql and survey.sql, and returns the query for the rows. */
const char *breakdowns_bind(struct bindings *bindings, const struct view_options *options,
                            bool is_hops, bool is_sharded);
