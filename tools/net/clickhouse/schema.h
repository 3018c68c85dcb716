/* The tables in ClickHouse, and the statements that create and fill them. */
#pragma once

#include "tools/net/clickhouse/statement.h"

/* In the order of creating, so that the last one shows that all are there. */
enum table {
    TABLE_BUNDLES,
    TABLE_SPANS,
    TABLE_GAUGES,
    TABLE_PROCESSES,
    TABLE_LOSSES,
    TABLE_RUNS,
    TABLE_COUNT,
};

/* Binds what a query needs to take bundles apart. */
void schema_bind_events(struct bindings *bindings);

/* Appends the statements in turn; false past the last. With a cluster, the tables that hold the
 * rows end in _local, and Distributed ones take their names. */
bool schema_add_statement(struct buffer *out, struct bindings *bindings, const char *cluster,
                          size_t number);

/* Names the columns, so that a table may have more. */
void schema_add_insert(struct buffer *out, struct bindings *bindings, enum table table);
