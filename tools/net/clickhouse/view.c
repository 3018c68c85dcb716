/* Reads ClickHouse's rows into the buckets of a breakdown, so that they print as a trace's do. */
#include "tools/net/clickhouse/view.h"

#include <errno.h>

#include "storage/failure.h"
#include "storage/json.h"
#include "tools/net/clickhouse/breakdowns.h"
#include "tools/net/clickhouse/rows.h"
#include "tools/net/clickhouse/sql.h"
#include "tools/views/breakdown.h"
#include "tools/views/totals.h"

struct names {
    struct text at[3]; /* stage and interval, or src, dst and kind */
};

struct remote {
    struct view view; /* first, since a row's filler is given only that */
    struct server *server;
    bool is_hops;
    struct breakdown breakdown;
    ARRAY(struct names) names; /* by a bucket's kind; they lie in the server's answer */
    int64_t inexact;
};

static int explain(const struct server *server, int error)
{
    if (server->refusal != REFUSAL_NO_TABLE)
        return error;
    return fail(ENOENT, "%s; ship a trace there first, or check --database", failure_message());
}

int clickhouse_extent(struct server *server, const struct view_options *options, int64_t *start_ns,
                      int64_t *end_ns)
{
    int64_t all[2] = {0};
    int64_t run[3] = {0}; /* how many recordings, their start and their end */
    int error;

    breakdowns_bind(&server->bindings, options, false, false);
    error = server_ask_integers(server, SQL_EXTENT, all, COUNT_OF(all));
    if (!error && options->filter.run.at)
        error = server_ask_integers(server, SQL_EXTENT_OF_RUN, run, COUNT_OF(run));
    *start_ns = run[0] && run[1] > all[0] ? run[1] : all[0];
    *end_ns = run[0] && run[2] < all[1] ? run[2] : all[1];
    return explain(server, error);
}

static uint32_t take_group(struct remote *remote)
{
    CLEANUP(buffer_free) struct buffer json = {0};
    const char *by = remote->view.options->by;
    struct text key = by ? server_take_text(remote->server) : NO_TEXT;

    if (!key.bytes)
        return 0;
    if (strcmp(by, "host") == 0)
        json_add_string(&json, key);
    else
        buffer_add(&json, key);
    return dictionary_add(&remote->view.group_values, 0, buffer_text(&json));
}

static void take_row(struct remote *remote)
{
    struct server *server = remote->server;
    struct bucket *bucket = array_push(&remote->breakdown.buckets);
    struct summary *summary = &bucket->summary;
    double *durations[] = {&summary->total, &summary->mean, &summary->p50,
                           &summary->p95,   &summary->p99,  &summary->most};
    struct names *names;

    *bucket = (struct bucket){.kind = (uint32_t)remote->names.count};
    names = array_push(&remote->names);
    for (int i = 0; i < 2 + remote->is_hops; i++)
        names->at[i] = server_take_text(server);
    bucket->source_group = remote->is_hops ? take_group(remote) : 0;
    bucket->group = take_group(remote);
    bucket->samples.count = (size_t)server_take_integer(server);
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        *durations[i] = server_take_real(server);
    bucket->unmatched = (size_t)server_take_integer(server);
    *(remote->is_hops ? &bucket->early : &bucket->unopened) = (size_t)server_take_integer(server);
    remote->inexact += remote->is_hops ? 0 : server_take_integer(server);
}

static void fill_row(struct row *row, const struct view *view, const struct bucket *bucket)
{
    static const char *const columns[2][3] = {{"stage", "interval"}, {"src", "dst", "kind"}};
    static const struct bucket none;
    const struct remote *remote = (const struct remote *)view;
    bool is_hops = remote->is_hops;

    for (int i = 0; i < 2 + is_hops; i++)
        row_add(row, columns[is_hops][i],
                cell_text(bucket ? remote->names.at[bucket->kind].at[i] : NO_TEXT));
    bucket = bucket ? bucket : &none;
    if (is_hops && view->options->by)
        row_add(row, view->source_group_column.at,
                view_group_cell(view, bucket->source_group, &row->scratch[1]));
    row_add_group(row, view, bucket->group);
    row_add_durations(row, bucket);
    row_add(row, is_hops ? "early" : "unopened",
            cell_count(is_hops ? bucket->early : bucket->unopened));
}

static void warn_of_pairs(const struct remote *remote)
{
    CLEANUP(buffer_free) struct buffer interval = {0};
    const struct view_options *options = remote->view.options;

    for (size_t i = 0; i < options->pairs.count; i++) {
        struct pair_rule rule = options->pairs.at[i];
        bool has_row = false;

        interval.count = 0;
        buffer_add(&interval, rule.open);
        buffer_add(&interval, TEXT("->"));
        buffer_add(&interval, rule.close);
        for (size_t j = 0; j < remote->names.count; j++)
            has_row |= text_equals(remote->names.at[j].at[1], buffer_text(&interval));
        if (!has_row)
            view_warn(&remote->view, "--pair %s never closes within one stage of a request",
                      rule.open.at);
    }
    if (remote->inexact)
        view_warn(&remote->view,
                  "%s %s paired oldest first across processes, where a trace would prefer each "
                  "closer's own process, so their durations may differ from a merged trace's",
                  grouped(remote->inexact).text,
                  plural(remote->inexact, "interval was", "intervals were"));
}

/* Some of these read the whole table, so they are asked only when the rows leave a doubt. */
static int warn_of_idle_filters(const struct remote *remote)
{
    const struct view_options *options = remote->view.options;
    bool is_empty = !remote->names.count;
    const struct {
        const char *value;
        bool is_doubted;
        const char *sql;
        const char *lack;
    } filters[] = {
        {options->filter.run.at, is_empty, SQL_HAS_RUN, "there is no run"},
        {options->filter.stage.at, is_empty, SQL_HAS_STAGE, "there is no stage"},
        {options->filter.request.at, is_empty, SQL_HAS_REQUEST, "there is no request"},
        {options->by, !remote->view.group_values.entries.count, SQL_HAS_KEY,
         "no process has a value for"},
    };
    int error = 0;

    for (size_t i = 0; !error && i < COUNT_OF(filters); i++) {
        int64_t found = 1;

        if (filters[i].value && filters[i].is_doubted)
            error = server_ask_integers(remote->server, filters[i].sql, &found, 1);
        if (!error && !found)
            view_warn(&remote->view, "%s '%s'", filters[i].lack, filters[i].value);
    }
    return error;
}

int clickhouse_view(struct server *server, const struct view_options *options, bool is_hops,
                    struct output *output)
{
    struct remote remote = {
        .view = {.options = options, .output = output}, .server = server, .is_hops = is_hops};
    int64_t is_sharded = 0;
    int error = server_ask_integers(server, SQL_IS_DISTRIBUTED, &is_sharded, 1);

    if (options->by)
        view_name_groups(&remote.view);
    if (!error)
        error =
            server_ask(server, breakdowns_bind(&server->bindings, options, is_hops, is_sharded));
    while (!error && server->unread.bytes)
        take_row(&remote);
    error = error ? explain(server, error) : server_check_answer(server);
    if (!error) {
        warn_of_pairs(&remote);
        error = breakdown_render(&remote.breakdown, &remote.view,
                                 &(struct sheet_style){.limit = options->limit}, fill_row);
    }
    if (!error)
        error = warn_of_idle_filters(&remote);
    breakdown_free(&remote.breakdown);
    array_free(&remote.names);
    view_free(&remote.view);
    return error;
}

static void warn_of_loss(const struct view *view, struct text cause, int64_t count)
{
    static const char *const unshipped[FEED_KINDS] = {"events", "gauge values", "spans"};
    CLEANUP(buffer_free) struct buffer name = {0};

    for (int kind = 0; kind < FEED_KINDS; kind++) {
        if (text_equals(cause, text_of(unshipped_causes[kind]))) {
            view_warn(view, "%s %s expired (--retain, --max-size) before they were shipped",
                      grouped(count).text, unshipped[kind]);
            return;
        }
    }
    buffer_add(&name, cause);
    buffer_string(&name);
    if (text_equals(cause, TEXT(SKIPPED_LINES_CAUSE)))
        view_warn(view, "skipped %s bad %s of input", grouped(count).text,
                  plural(count, "line", "lines"));
    else
        view_warn(view, "losses while recording: %s (%s): %s", grouped(count).text, name.at,
                  totals_explain(name.at));
}

static int warn_of_doubles(struct server *server, const struct view *view)
{
    int64_t doubled = 0;
    int64_t remade = 0;
    int error = server_ask_integers(server, SQL_COUNT_DOUBLED, &doubled, 1);

    if (!error)
        error = server_ask_integers(server, SQL_COUNT_REMADE, &remade, 1);
    if (doubled)
        view_warn(view,
                  "%s %s shipped in more than one trace, and may count twice; ship each host's "
                  "own trace only, and not also a merged or reimported one",
                  grouped(doubled).text, plural(doubled, "process was", "processes were"));
    if (remade)
        view_warn(view,
                  "%s %s shipped in more than one version, and some events may count twice; "
                  "ship an import or merge that was made anew to another --database",
                  grouped(remade).text, plural(remade, "trace was", "traces were"));
    return error;
}

int clickhouse_warn_of_losses(struct server *server, const struct view_options *options)
{
    struct view view = {.options = options};
    int64_t abandoned = 0;
    int error = server_ask(server, SQL_LOSSES);

    while (!error && server->unread.bytes) {
        struct text cause = server_take_text(server);
        int64_t count = server_take_integer(server);

        warn_of_loss(&view, cause, server_take_integer(server) ? HT_NO_VALUE : count);
    }
    if (!error)
        error = server_check_answer(server);
    if (!error)
        error = server_ask_integers(server, SQL_COUNT_ABANDONED, &abandoned, 1);
    if (abandoned)
        view_warn(&view,
                  "%s %s without finishing, so an unknown number of events is missing; run "
                  "`hoptrace recover` there, and ship again",
                  grouped(abandoned).text,
                  plural(abandoned, "collector ended", "collectors ended"));
    return error ? error : warn_of_doubles(server, &view);
}
