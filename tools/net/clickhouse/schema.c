/* Turns schema.sql into statements, for one server or for a cluster. */
#include "tools/net/clickhouse/schema.h"

#include "tools/net/clickhouse/sql.h"

#define COLUMN_START "\n    "

static const struct {
    const char *name;
    const char *create;
    const char *shard;
} tables[TABLE_COUNT] = {
    [TABLE_EVENTS] = {"events", SQL_CREATE_EVENTS, SQL_SHARD_BY_REQUEST},
    [TABLE_SPANS] = {"spans", SQL_CREATE_SPANS, SQL_SHARD_BY_REQUEST},
    [TABLE_GAUGES] = {"gauges", SQL_CREATE_GAUGES, "process"},
    [TABLE_PROCESSES] = {"processes", SQL_CREATE_PROCESSES, "trace"},
    [TABLE_LOSSES] = {"losses", SQL_CREATE_LOSSES, "trace"},
    [TABLE_RUNS] = {"runs", SQL_CREATE_RUNS, "trace"},
};

bool schema_add_statement(struct buffer *out, struct bindings *bindings, const char *cluster,
                          size_t number)
{
    size_t table = (number + TABLE_COUNT - 1) % TABLE_COUNT;

    if (number > (size_t)(cluster ? 2 : 1) * TABLE_COUNT)
        return false;
    bind_sql(bindings, "local", cluster ? "_local" : "");
    bind_sql(bindings, "table", tables[table].name);
    bind_sql(bindings, "shard", tables[table].shard);
    bind_literal(bindings, "cluster", text_of(cluster));
    statement_add(out, bindings,
                  number == 0             ? SQL_CREATE_DATABASE
                  : number <= TABLE_COUNT ? tables[table].create
                                          : SQL_CREATE_DISTRIBUTED);
    return true;
}

void schema_add_insert(struct buffer *out, struct bindings *bindings, enum table table)
{
    CLEANUP(buffer_free) struct buffer columns = {0};

    for (const char *at = tables[table].create; (at = strstr(at, COLUMN_START));) {
        at += strlen(COLUMN_START);
        if (memmem(at, strcspn(at, "\n"), " ALIAS ", strlen(" ALIAS ")))
            break;
        buffer_printf(&columns, "%s%.*s", columns.count ? ", " : "", (int)strcspn(at, " "), at);
    }
    bind_sql(bindings, "table", tables[table].name);
    bind_sql(bindings, "columns", buffer_string(&columns));
    statement_add(out, bindings, SQL_INSERT);
}
