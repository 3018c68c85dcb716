/* Chooses among the parts in breakdowns.sql, and binds the pairs and filters as literals. */
#include "tools/net/clickhouse/breakdowns.h"

#include "tools/net/clickhouse/schema.h"
#include "tools/net/clickhouse/sql.h"

#define AND "\n        AND "

/* A pair that is there twice would count twice. */
static void add_pair(struct buffer *names, struct dictionary *known, struct pair_rule rule)
{
    CLEANUP(buffer_free) struct buffer pair = {0};

    statement_add_literal(&pair, rule.open);
    buffer_add(&pair, TEXT(", "));
    statement_add_literal(&pair, rule.close);
    if (pairing_is_start_end(rule) || dictionary_find(known, 0, buffer_text(&pair)))
        return;
    dictionary_add(known, 0, buffer_text(&pair));
    buffer_printf(names, "%s%s", names->count ? ",\n            " : "[", buffer_string(&pair));
}

static void bind_pairs(struct bindings *bindings, const struct view_options *options)
{
    CLEANUP(dictionary_free) struct dictionary known = {0};
    CLEANUP(buffer_free) struct buffer names = {0};
    struct pair_rule rule;

    for (size_t i = 0; pairing_built_in(i, &rule); i++)
        add_pair(&names, &known, rule);
    for (size_t i = 0; i < options->pairs.count; i++)
        add_pair(&names, &known, options->pairs.at[i]);
    buffer_add_byte(&names, ']');
    bind_sql(bindings, "pair_names", buffer_string(&names));
}

static void bind_percentiles(struct bindings *bindings, enum percentile_method method)
{
    static const char *const shares[][2] = {{"p50", "0.5"}, {"p95", "0.95"}, {"p99", "0.99"}};
    CLEANUP(buffer_free) struct buffer sql = {0};

    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        sql.count = 0;
        bind_sql(bindings, "share", shares[i][1]);
        statement_add(&sql, bindings,
                      method == PERCENTILE_RANK ? SQL_RANK_PERCENTILE : SQL_LINEAR_PERCENTILE);
        bind_sql(bindings, shares[i][0], buffer_string(&sql));
    }
}

static void bind_filters(struct bindings *bindings, const struct query_filter *filter, bool is_hops)
{
    CLEANUP(buffer_free) struct buffer sql = {0};
    bool has_window = filter->since_ns != INT64_MIN || filter->until_ns != INT64_MAX;

    bind_literal(bindings, "run", filter->run);
    bind_literal(bindings, "request", filter->request);
    bind_literal(bindings, "stage", filter->stage);
    bind_number(bindings, "since", filter->since_ns == INT64_MIN ? -INT64_MAX : filter->since_ns);
    bind_number(bindings, "until", filter->until_ns);
    buffer_printf(&sql, "%s%s%s%s", filter->run.at ? AND SQL_FILTER_RUN : "",
                  filter->request.at ? AND SQL_FILTER_REQUEST : "",
                  !filter->stage.at ? ""
                  : is_hops         ? AND SQL_FILTER_ROUTE
                                    : AND SQL_FILTER_STAGE,
                  has_window ? AND SQL_FILTER_WINDOW : "");
    bind_sql(bindings, "filters", buffer_string(&sql));
    bind_sql(bindings, "within",
             !has_window ? ""
             : is_hops   ? AND SQL_HOP_WITHIN
                         : AND SQL_STAGE_WITHIN);
    bind_sql(bindings, "run_filter", filter->run.at ? SQL_FILTER_RUN : "1");
    bind_sql(bindings, "request_filter", filter->request.at ? SQL_FILTER_REQUEST : "1");
}

static void bind_keys(struct bindings *bindings, const char *by, bool is_hops)
{
    bind_sql(bindings, "keys", by ? SQL_KEYS : SQL_NO_KEYS);
    bind_sql(bindings, "shown_keys", !by ? "" : is_hops ? " src_key, key," : " key,");
    if (!by)
        return;
    bind_literal(bindings, "by", text_of(by));
    bind_sql(bindings, "key",
             strcmp(by, "pid") == 0    ? SQL_KEY_OF_PID
             : strcmp(by, "host") == 0 ? "host"
                                       : SQL_KEY_OF_LABEL);
}

const char *breakdowns_bind(struct bindings *bindings, const struct view_options *options,
                            bool is_hops, bool is_sharded)
{
    schema_bind_events(bindings);
    bind_sql(bindings, "stage_pairs", SQL_STAGE_PAIRS);
    bind_sql(bindings, "hop_pairs", SQL_HOP_PAIRS);
    bind_sql(bindings, "summary", SQL_SUMMARY);
    bind_sql(bindings, "statistics", SQL_STATISTICS);
    bind_sql(bindings, "on_shards", is_sharded ? "\n      " SQL_ON_SHARDS : "");
    bind_pairs(bindings, options);
    bind_percentiles(bindings, options->percentile);
    bind_filters(bindings, &options->filter, is_hops);
    bind_keys(bindings, options->by, is_hops);
    return is_hops ? SQL_HOPS : SQL_STAGES;
}
