/* Ships a trace in batches. The bookmark moves only once the server has a batch, and a row that is
 * sent again replaces itself, so a kill at any instant loses nothing and doubles nothing. */
#include <errno.h>
#include <stdarg.h>

#include "proto/clock.h"
#include "proto/hash.h"
#include "storage/failure.h"
#include "tools/net/clickhouse/breakdowns.h"
#include "tools/net/clickhouse/sender.h"
#include "tools/net/clickhouse/sql.h"
#include "tools/net/clickhouse/state.h"
#include "tools/views/totals.h"

#define INTERVAL_NS (5 * HT_SECOND)

/* An insert must be answered only when every shard has it. */
#define SETTINGS "insert_distributed_sync=1"
#define NEWER_SETTINGS SETTINGS "&wait_for_async_insert=1&max_partitions_per_insert_block=0"

enum {
    BATCH_BYTES = 16 << 20, /* fewer parts to merge; beyond it the server pays in page faults */
    SENDERS = 3,
    NEWER_VERSION = 22,
    OPEN_SCAN_PAUSES = 100, /* a search for open spans is followed by this many times its length */
};

/* A search for open spans, which may take several batches. */
struct open_scan {
    bool is_under_way;
    int64_t after;
    int64_t chunk; /* these two as they were at its start */
    int64_t spans;
    int64_t due_ns;
};

struct shipper {
    const struct shipment *shipment;
    struct server *server; /* the first sender's */
    struct bookmark *bookmark;
    struct state state; /* after the last batch that was read */

    /* Batch number n has the place n % SENDERS, and they are acknowledged in order. */
    struct sender senders[SENDERS];
    struct state states[SENDERS];
    size_t started;
    size_t acknowledged;

    struct rows rows;
    struct open_scan scan;
    bool has_more;
    bool is_waiting_for_trace;
    int64_t sent[TABLE_COUNT];
};

__attribute__((format(printf, 3, 4))) static void
tell(const struct shipper *shipper, void (*listener)(const char *message), const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    char news[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(news, sizeof(news), format, arguments);
    va_end(arguments);
    buffer_printf(&message, "%s: %s", shipper->shipment->trace_path, news);
    listener(buffer_string(&message));
}

static int open_bookmark(struct shipper *shipper)
{
    const struct shipment *shipment = shipper->shipment;
    CLEANUP(buffer_free) struct buffer destination = {0};
    int error;

    buffer_printf(&destination, "%s ", client_name(shipper->server->client));
    statement_add(&destination, &shipper->server->bindings, "{database}");
    error =
        bookmark_open(&shipper->bookmark,
                      &(struct bookmark_place){shipment->options->state_path, shipment->trace_path,
                                               "clickhouse", buffer_string(&destination)});
    if (!error)
        state_load(&shipper->state, shipper->bookmark);
    return error;
}

static void start_over(struct shipper *shipper, int64_t identity, int64_t trace_key)
{
    shipper->state = (struct state){identity, trace_key, .shipped_ns = shipper->state.shipped_ns};
    shipper->scan = (struct open_scan){0};
    dictionary_free(&shipper->rows.described);
}

static int create_tables(struct server *server, const char *cluster)
{
    CLEANUP(buffer_free) struct buffer statement = {0};
    int error = 0;

    for (size_t i = 0; !error && schema_add_statement(&statement, &server->bindings, cluster, i);
         i++) {
        error = server_run(server, buffer_text(&statement));
        statement.count = 0;
    }
    if (error == -EPROTO)
        return fail(EPROTO, "%s; `hoptrace ship --print schema` prints the tables that it needs",
                    failure_message());
    return error;
}

/* A user who may only insert cannot look, and learns of missing tables from the first insert. */
static int prepare_tables(struct shipper *shipper)
{
    const char *cluster = shipper->shipment->options->cluster;
    struct server *server = shipper->server;
    struct state *state = &shipper->state;
    int64_t is_distributed = 1;
    int64_t runs;
    int error;

    bind_number(&server->bindings, "trace", state->trace_key);
    error = server_ask_integers(server, SQL_COUNT_RUNS_OF_TRACE, &runs, 1);
    if (server->refusal == REFUSAL_NO_RIGHT)
        return 0;
    if (server->refusal == REFUSAL_NO_TABLE) {
        error = create_tables(server, cluster);
        if (!error)
            error = server_ask_integers(server, SQL_COUNT_RUNS_OF_TRACE, &runs, 1);
    }
    if (server->refusal == REFUSAL_NO_TABLE)
        return fail(EPROTO,
                    "%s; run what `hoptrace ship --print schema --cluster NAME` prints on every "
                    "server of the cluster",
                    failure_message());
    if (!error && cluster)
        error = server_ask_integers(server, SQL_IS_DISTRIBUTED, &is_distributed, 1);
    if (!error && !is_distributed)
        return fail(EEXIST,
                    "%s: the tables there are not sharded; leave out --cluster, or give another "
                    "--database",
                    client_name(server->client));
    if (!error && state->identity && !runs) {
        tell(shipper, shipper->shipment->say,
             "ClickHouse no longer has it, so it is shipped from its start");
        start_over(shipper, state->identity, state->trace_key);
        /* Now, since the first insert takes away the sign by which this was noticed. */
        error = state_save(state, shipper->bookmark);
    }
    return error;
}

static int meet_server(struct shipper *shipper)
{
    int64_t version = 0;
    int error = server_ask_integers(shipper->server, SQL_SERVER_VERSION, &version, 1);

    /* A setting that it does not know would fail the insert. */
    for (size_t i = 0; i < SENDERS; i++)
        shipper->senders[i].settings = version >= NEWER_VERSION ? NEWER_SETTINGS : SETTINGS;
    if (!error)
        error = server_check_schema(shipper->server);
    return error ? error : prepare_tables(shipper);
}

/* Whether its first rows are a collector's, but came from another trace and not from a spool. */
static bool is_merged(const struct trace *trace)
{
    const struct recording *first = NULL;

    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *process = &trace->processes.at[i];

        if (process->events + process->spans + process->gauges + process->expired &&
            (!first || process->recording < first->id))
            first = trace_recording(trace, process);
    }
    return first && first->channel.at && !first->loaded.segment;
}

/* A merge numbers and bundles the rows anew, so it must not pass for its first source. */
static int64_t identity_of(const struct trace *trace)
{
    uint64_t key = feed_trace_key(trace);

    return (int64_t)(is_merged(trace) ? ht_hash(key, "merged", strlen("merged")) : key);
}

static bool is_one_hosts_own(const struct trace *trace)
{
    for (size_t i = 1; i < trace->recordings.count; i++) {
        const struct recording *recording = &trace->recordings.at[i];

        if (!recording->channel.at || !text_equals(recording->host, trace->recordings.at[1].host))
            return false;
    }
    return !is_merged(trace);
}

/* A collector's rows keep their ids in every copy of the file. Those of an import or merge that
 * was made anew may not, so it gets its own name, by which a view tells that they are there twice.
 */
static void meet_trace(struct shipper *shipper, struct trace *trace)
{
    const struct state *state = &shipper->state;
    int64_t identity = identity_of(trace);
    bool is_akin = identity == state->identity;

    if ((is_akin && feed_continues(trace, &state->position)) || trace->database->error)
        return;
    if (state->identity)
        tell(shipper, shipper->shipment->say,
             "another trace has taken its place, and is shipped from its start");
    start_over(shipper, identity,
               is_akin && !is_one_hosts_own(trace)
                   ? (int64_t)ht_hash_mix((uint64_t)state->trace_key, 1)
                   : identity);
}

static void skip_expired(struct shipper *shipper, struct trace *trace)
{
    int64_t missed[FEED_KINDS] = {0};

    feed_skip_expired(trace, &shipper->state.position, missed);
    for (int kind = 0; kind < FEED_KINDS; kind++)
        shipper->state.missed[kind] += missed[kind];
    if (missed[FEED_EVENTS] || missed[FEED_GAUGES] || missed[FEED_FINISHES])
        tell(shipper, shipper->shipment->view->warn,
             "retention overtook shipping: %s %s, %s gauge %s and %s spans expired first; raise "
             "--retain or --max-size",
             grouped(missed[FEED_EVENTS]).text, plural(missed[FEED_EVENTS], "event", "events"),
             grouped(missed[FEED_GAUGES]).text, plural(missed[FEED_GAUGES], "value", "values"),
             missed[FEED_FINISHES] ? "an unknown number of" : "0");
}

/* It changes whenever a span is stored. */
static int64_t spans_so_far(const struct trace *trace)
{
    struct totals totals = totals_of(trace, 0, 0);

    return totals.spans + totals.expired;
}

/* The search reads every span, so on a live trace it takes at most a hundredth of the time. */
static void read_open_spans(struct shipper *shipper, struct trace *trace,
                            const struct feed_visit *visit)
{
    struct open_scan *scan = &shipper->scan;
    struct state *state = &shipper->state;
    int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);

    if (!scan->is_under_way) {
        if (spans_so_far(trace) == state->open_spans ||
            (trace->spool == SPOOL_LIVE && start_ns < scan->due_ns))
            return;
        *scan = (struct open_scan){true, 0, state->position.chunk, spans_so_far(trace), start_ns};
    }
    while (scan->is_under_way && rows_bytes(&shipper->rows) < BATCH_BYTES)
        scan->is_under_way = feed_open_spans(trace, state->open_chunk, &scan->after, visit);
    scan->due_ns += OPEN_SCAN_PAUSES * (ht_clock_ns(CLOCK_MONOTONIC) - start_ns);
    if (!scan->is_under_way) {
        state->open_chunk = scan->chunk;
        state->open_spans = scan->spans;
    }
}

/* A chunk that has grown since is read again from its start, so that its bundles are the same
 * whenever they are sent, only longer. Retention takes chunks whole, so the start is still there.
 */
static bool read_chunk(struct shipper *shipper, struct trace *trace, const struct feed_visit *visit)
{
    struct state *state = &shipper->state;
    int64_t chunk = state->position.chunk;
    int64_t shipped = state->position.last[FEED_EVENTS];
    bool has_rows = feed_next(trace, &state->position, visit);

    if (state->position.chunk != chunk) {
        state->before_chunk = shipped;
    } else if (state->position.last[FEED_EVENTS] > shipped) {
        struct feed_position start = state->position;

        start.last[FEED_EVENTS] = state->before_chunk;
        bundler_clear(&shipper->rows.events.bundler);
        has_rows = feed_next(trace, &start, visit);
    }
    rows_add_bundles(&shipper->rows, shipped);
    return has_rows;
}

static void read_batch(struct shipper *shipper, struct trace *trace)
{
    struct state *state = &shipper->state;
    struct rows *rows = &shipper->rows;
    int64_t now_ns = ht_clock_ns(CLOCK_REALTIME);
    struct feed_visit visit;

    meet_trace(shipper, trace);
    skip_expired(shipper, trace);
    visit = rows_begin(rows, &shipper->senders[shipper->started % SENDERS].batch, trace,
                       (uint64_t)state->trace_key);
    while (rows_bytes(rows) < BATCH_BYTES && read_chunk(shipper, trace, &visit))
        ;
    if (rows_bytes(rows) < BATCH_BYTES)
        read_open_spans(shipper, trace, &visit);
    shipper->has_more = rows_bytes(rows) >= BATCH_BYTES;
    now_ns = now_ns > state->shipped_ns ? now_ns : state->shipped_ns + 1;
    rows_describe(rows, state->missed, now_ns);
    if (rows_bytes(rows))
        state->shipped_ns = now_ns;
    rows_end(rows);
}

/* Waits until at most `left` batches are under way. */
static int acknowledge(struct shipper *shipper, size_t left)
{
    int error = 0;

    while (!error && shipper->started - shipper->acknowledged > left) {
        size_t place = shipper->acknowledged++ % SENDERS;

        error = sender_wait(&shipper->senders[place]);
        for (int table = 0; !error && table < TABLE_COUNT; table++)
            shipper->sent[table] += shipper->senders[place].batch.counts[table];
        if (!error)
            error = state_save(&shipper->states[place], shipper->bookmark);
    }
    /* One that keeps up thus uses one connection, and one batch's memory. */
    if (!left)
        shipper->started = shipper->acknowledged = 0;
    return error;
}

/* The snapshot ends before the batch is sent, or an outage would hold up the collector's log. */
static int start_batch(struct shipper *shipper)
{
    const struct shipment *shipment = shipper->shipment;
    struct trace *trace = NULL;
    struct totals totals;
    int error = trace_open(&trace, shipment->trace_path);

    shipper->has_more = false;
    if (error && shipment->options->follows) {
        if (!shipper->is_waiting_for_trace)
            tell(shipper, shipment->view->warn, "waiting until it can be read (%s)",
                 failure_message());
        shipper->is_waiting_for_trace = true;
        return 0;
    }
    shipper->is_waiting_for_trace = false;
    if (error || !feed_trace_key(trace)) {
        trace_close(trace);
        return error;
    }
    read_batch(shipper, trace);
    totals = totals_of(trace, 0, 0);
    error = trace->database->error;
    trace_close(trace);
    if (shipper->has_more && !shipment->options->follows)
        progress_update(shipment->view->progress, "shipping",
                        (uint64_t)(shipper->sent[TABLE_BUNDLES] + shipper->sent[TABLE_SPANS] +
                                   shipper->sent[TABLE_GAUGES]),
                        (uint64_t)(totals.events + totals.spans + totals.gauges));
    if (error)
        return error;
    shipper->states[shipper->started % SENDERS] = shipper->state;
    sender_start(&shipper->senders[shipper->started++ % SENDERS]);
    return 0;
}

static int ship_all(struct shipper *shipper)
{
    const struct ship_options *options = shipper->shipment->options;

    if (options->follows)
        tell(shipper, shipper->shipment->say, "shipping to %s, until stopped",
             client_name(shipper->server->client));
    for (;;) {
        int error = start_batch(shipper);

        if (!error)
            error = acknowledge(shipper, shipper->has_more ? SENDERS - 1 : 0);
        if (error || (!shipper->has_more && !options->follows))
            return error;
        if (!shipper->has_more &&
            !client_pause(options->interval_ns ? options->interval_ns : INTERVAL_NS))
            return fail(EINTR, "interrupted");
    }
}

static void summarize(const struct shipper *shipper)
{
    const int64_t *sent = shipper->sent;

    tell(shipper, shipper->shipment->say, "shipped %s %s, %s %s and %s gauge %s to %s",
         grouped(sent[TABLE_BUNDLES]).text, plural(sent[TABLE_BUNDLES], "event", "events"),
         grouped(sent[TABLE_SPANS]).text, plural(sent[TABLE_SPANS], "span", "spans"),
         grouped(sent[TABLE_GAUGES]).text, plural(sent[TABLE_GAUGES], "value", "values"),
         client_name(shipper->server->client));
}

int ship_clickhouse(const struct shipment *shipment)
{
    struct shipper shipper = {.shipment = shipment};
    int error = 0;

    shipper.server = &shipper.senders[0].server;
    for (size_t i = 0; !error && i < SENDERS; i++) {
        shipper.senders[i].compresses = shipment->options->compresses;
        error = server_open(&shipper.senders[i].server, shipment->options, shipment->credentials,
                            shipment->view->warn, true);
    }
    if (!error)
        error = open_bookmark(&shipper);
    if (!error)
        error = meet_server(&shipper);
    if (!error)
        error = ship_all(&shipper);
    if (!error || error == -EINTR)
        summarize(&shipper);
    for (size_t i = 0; i < SENDERS; i++)
        sender_free(&shipper.senders[i]);
    rows_free(&shipper.rows);
    bookmark_close(shipper.bookmark);
    return error;
}

int ship_clickhouse_sql(const struct ship_options *options, const struct view_options *view,
                        struct buffer *out)
{
    CLEANUP(bindings_free) struct bindings bindings = {0};
    bool is_hops = strcmp(options->print, "hops") == 0;
    int error = bind_database(&bindings, options->database);

    if (error)
        return error;
    if (strcmp(options->print, "schema") == 0) {
        for (size_t i = 0; schema_add_statement(out, &bindings, options->cluster, i); i++)
            buffer_add(out, TEXT(";\n\n"));
        out->count--;
        return 0;
    }
    if (!is_hops && strcmp(options->print, "stages") != 0)
        return fail(EDOM, "--print takes schema, stages or hops");
    statement_add(out, &bindings, breakdowns_bind(&bindings, view, is_hops, options->cluster));
    buffer_add(out, TEXT(";\n"));
    return 0;
}
