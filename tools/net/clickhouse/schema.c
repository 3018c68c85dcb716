/* Turns schema.sql into statements, for one server or for a cluster. */
#include "tools/net/clickhouse/schema.h"

#include "tools/net/clickhouse/sql.h"

#define COLUMN_START "\n    "

static const struct {
    const char *name;
    const char *create;
    const char *shard;
} tables[TABLE_COUNT] = {
    [TABLE_BUNDLES] = {"bundles", SQL_CREATE_BUNDLES, SQL_SHARD_BY_REQUEST},
    [TABLE_SPANS] = {"spans", SQL_CREATE_SPANS, SQL_SHARD_BY_REQUEST},
    [TABLE_GAUGES] = {"gauges", SQL_CREATE_GAUGES, "process"},
    [TABLE_PROCESSES] = {"processes", SQL_CREATE_PROCESSES, "trace"},
    [TABLE_LOSSES] = {"losses", SQL_CREATE_LOSSES, "trace"},
    [TABLE_RUNS] = {"runs", SQL_CREATE_RUNS, "trace"},
};

void schema_bind_events(struct bindings *bindings)
{
    bind_sql(bindings, "unbundled", SQL_UNBUNDLED);
    bind_sql(bindings, "event_name", SQL_EVENT_NAME);
}

/* The view follows the table that it reads, and so comes before the last one. */
bool schema_add_statement(struct buffer *out, struct bindings *bindings, const char *cluster,
                          size_t number)
{
    size_t view = (cluster ? TABLE_COUNT : 0) + TABLE_BUNDLES + 2;
    size_t place = number - (number > view);
    size_t table = (place + TABLE_COUNT - 1) % TABLE_COUNT;

    if (place > (size_t)(cluster ? 2 : 1) * TABLE_COUNT)
        return false;
    schema_bind_events(bindings);
    bind_sql(bindings, "local", cluster ? "_local" : "");
    bind_sql(bindings, "table", tables[table].name);
    bind_sql(bindings, "shard", tables[table].shard);
    bind_literal(bindings, "cluster", text_of(cluster));
    statement_add(out, bindings,
                  number == 0            ? SQL_CREATE_DATABASE
                  : number == view       ? SQL_CREATE_EVENTS
                  : place <= TABLE_COUNT ? tables[table].create
                                         : SQL_CREATE_DISTRIBUTED);
    return true;
}

void schema_add_insert(struct buffer *out, struct bindings *bindings, enum table table)
{
    CLEANUP(buffer_free) struct buffer columns = {0};

    for (const char *at = tables[table].create; (at = strstr(at, COLUMN_START));) {
        at += strlen(COLUMN_START);
        buffer_printf(&columns, "%s%.*s", columns.count ? ", " : "", (int)strcspn(at, " "), at);
    }
    bind_sql(bindings, "table", tables[table].name);
    bind_sql(bindings, "columns", buffer_string(&columns));
    statement_add(out, bindings, SQL_INSERT);
}
