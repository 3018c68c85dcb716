/* A chunk notes its last event and gauge and the requests that it touched, so reading one costs
 * what it holds, however large the trace is. */
#include "storage/feed.h"

#include <math.h>

#include "proto/hash.h"
#include "storage/order.h"
#include "storage/sql.h"

enum {
    OPEN_SPANS_MAX = 1 << 15,
    EXPIRED_COLUMN = 5, /* the first of read_position's that say what has expired */
};

struct owner {
    struct slice request;
    int64_t events;
};

/* The requests that rows belong to: by the first event of each piece, or by span. */
struct owners {
    struct order order;
    ARRAY(struct owner) list;
    struct buffer names;
};

struct event_reading {
    struct trace *trace;
    const struct feed_visit *visit;
    struct owners owners;
    size_t next_piece;
    int64_t left_in_piece;
    struct text request;
};

static uint64_t hash_text(uint64_t state, struct text text)
{
    return ht_hash(state, text.at, text.bytes);
}

static uint64_t hash_sources(const struct trace *trace, int64_t count)
{
    uint64_t state = 0;

    for (size_t i = 1; i <= (size_t)count && i < trace->sources.count; i++)
        state = ht_hash_mix(state, (uint64_t)trace->sources.at[i].fingerprint.hash);
    return state;
}

/* An import's start moves when it gains older events. */
uint64_t feed_recording_key(const struct recording *recording)
{
    uint64_t state = hash_text(hash_text(1, recording->run_name), recording->host);

    if (recording->channel.at)
        state = ht_hash_mix(hash_text(state, recording->channel), (uint64_t)recording->started_ns);
    return state;
}

uint64_t feed_trace_key(const struct trace *trace)
{
    const struct recording *first = trace->recordings.at + 1;

    if (trace->recordings.count < 2)
        return 0;
    return ht_hash_mix(feed_recording_key(first), first->channel.at ? 0 : hash_sources(trace, 1));
}

uint64_t feed_process_key(const struct trace *trace, const struct process *process)
{
    uint64_t state =
        ht_hash_mix(feed_recording_key(trace_recording(trace, process)), (uint64_t)process->serial);

    return ht_hash_mix(state, process->serial == HT_NO_VALUE ? (uint64_t)process->pid : 0);
}

static void read_by_kind(struct database *database, sqlite3_stmt *row, int first_column,
                         int64_t values[FEED_KINDS])
{
    while (database_step(database, row)) {
        for (int kind = 0; kind < FEED_KINDS; kind++)
            values[kind] = column_integer(row, first_column + kind);
    }
}

static void read_expired(struct database *database, int64_t last[FEED_KINDS])
{
    read_by_kind(database, database_query(database, SQL_READ_POSITION, NO_PARAMETERS),
                 EXPIRED_COLUMN, last);
}

static void read_witnesses(struct database *database, struct feed_position *position)
{
    const int64_t *last = position->last;

    read_by_kind(database,
                 database_query(database, SQL_FEED_WITNESSES,
                                PARAMETERS(INTEGER(last[FEED_EVENTS]), INTEGER(last[FEED_GAUGES]),
                                           INTEGER(last[FEED_FINISHES]))),
                 0, position->last_ns);
}

bool feed_continues(struct trace *trace, const struct feed_position *position)
{
    struct feed_position found = *position;
    int64_t expired[FEED_KINDS] = {0};
    bool continues = (int64_t)hash_sources(trace, position->sources) == position->sources_hash;

    read_expired(trace->database, expired);
    read_witnesses(trace->database, &found);
    for (int kind = 0; kind < FEED_KINDS; kind++)
        continues &=
            position->last[kind] <= expired[kind] || found.last_ns[kind] == position->last_ns[kind];
    return continues;
}

void feed_skip_expired(struct trace *trace, struct feed_position *position,
                       int64_t missed[FEED_KINDS])
{
    int64_t expired[FEED_KINDS] = {0};

    read_expired(trace->database, expired);
    for (int kind = 0; kind < FEED_KINDS; kind++) {
        if (expired[kind] > position->last[kind]) {
            missed[kind] += expired[kind] - position->last[kind];
            position->last[kind] = expired[kind];
        }
    }
}

static void owners_read(struct owners *owners, struct database *database, sqlite3_stmt *row)
{
    while (database_step(database, row)) {
        order_add(&owners->order, sqlite3_column_int64(row, 0), (int64_t)owners->list.count);
        *array_push(&owners->list) = (struct owner){
            buffer_keep(&owners->names, column_text(row, 1)), sqlite3_column_int64(row, 2)};
    }
    order_sort(&owners->order);
}

static const struct owner *owner_at(const struct owners *owners, size_t place)
{
    return &owners->list.at[owners->order.at[place].row];
}

static size_t first_owner_from(const struct owners *owners, int64_t key)
{
    size_t low = 0;

    for (size_t high = owners->order.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (owners->order.at[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void owners_free(struct owners *owners)
{
    order_free(&owners->order);
    array_free(&owners->list);
    buffer_free(&owners->names);
}

static bool enter_piece(struct event_reading *reading, int64_t event)
{
    const struct owners *owners = &reading->owners;
    size_t place = reading->next_piece++;

    if (place >= owners->order.count || owners->order.at[place].key != event) {
        database_fail_damaged(reading->trace->database, "an event belongs to no request");
        return false;
    }
    reading->request = buffer_slice(&owners->names, owner_at(owners, place)->request);
    reading->left_in_piece = owner_at(owners, place)->events;
    return true;
}

static void take_event(sqlite3_context *call, int count, sqlite3_value **columns)
{
    struct event_reading *reading = sqlite3_user_data(call);
    struct trace *trace = reading->trace;
    int64_t shape = sqlite3_value_int64(columns[2]);
    int64_t thread = sqlite3_value_int64(columns[3]);
    struct feed_row row = {.id = sqlite3_value_int64(columns[0]),
                           .time_ns = sqlite3_value_int64(columns[1]),
                           .shape = (uint32_t)shape,
                           .thread = (uint32_t)thread,
                           .chunk_id = value_integer(columns[4])};

    (void)count;
    if ((reading->left_in_piece <= 0 && !enter_piece(reading, row.id)) ||
        !catalog_check(&trace->catalog, trace->database, shape, thread))
        return;
    reading->left_in_piece--;
    row.request = reading->request;
    row.metadata = value_text(columns[5]);
    reading->visit->event(&row, reading->visit->context);
}

static void take_nothing(sqlite3_context *call)
{
    (void)call;
}

/* An aggregate function receives rows faster than stepping a statement does. */
static void visit_events(struct trace *trace, int64_t chunk, struct id_range ids,
                         const struct feed_visit *visit)
{
    struct event_reading reading = {.trace = trace, .visit = visit};
    struct database *database = trace->database;

    owners_read(&reading.owners, database,
                database_query(database, SQL_FEED_TOUCHED " " SQL_FEED_PIECES,
                               PARAMETERS(INTEGER(chunk), INTEGER(ids.first), INTEGER(ids.last))));
    if (sqlite3_create_function(database->connection, "feed_event", 6, SQLITE_UTF8, &reading, NULL,
                                take_event, take_nothing) != SQLITE_OK)
        database_fail(database);
    database_run(database, SQL_FEED_EVENTS, PARAMETERS(INTEGER(ids.first), INTEGER(ids.last)));
    if (reading.left_in_piece || reading.next_piece != reading.owners.order.count)
        database_fail_damaged(database, "some of a request's events are missing");
    owners_free(&reading.owners);
}

static void visit_gauges(struct trace *trace, int64_t chunk, struct id_range ids,
                         const struct feed_visit *visit)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    sqlite3_stmt *found = database_query(trace->database, SQL_FEED_GAUGES,
                                         PARAMETERS(INTEGER(ids.first), INTEGER(ids.last)));

    (void)chunk;
    while (database_step(trace->database, found)) {
        int64_t shape = sqlite3_column_int64(found, 2);
        int64_t thread = sqlite3_column_int64(found, 3);
        bool has_value = sqlite3_column_type(found, 5) != SQLITE_NULL;
        struct feed_row row = {.id = sqlite3_column_int64(found, 0),
                               .time_ns = sqlite3_column_int64(found, 1),
                               .shape = (uint32_t)shape,
                               .thread = (uint32_t)thread,
                               .request = column_text(found, 4),
                               .value = has_value ? sqlite3_column_double(found, 5) : NAN};

        if (!catalog_check(&trace->catalog, trace->database, shape, thread))
            continue;
        row.metadata =
            catalog_metadata(&trace->catalog, row.shape, 0, column_text(found, 6), &scratch);
        visit->gauge(&row, visit->context);
    }
}

/* Returns the id of the last one, or 0. */
static int64_t visit_spans(struct trace *trace, sqlite3_stmt *members_found, sqlite3_stmt *found,
                           const struct feed_visit *visit)
{
    CLEANUP(owners_free) struct owners owners = {0};
    ARRAY(struct text) members = {0};
    struct span span = {0};

    owners_read(&owners, trace->database, members_found);
    while (database_step(trace->database, found)) {
        struct text metadata = column_text(found, 7);

        if (!span_from_row(trace->database, &trace->catalog, found, &span))
            continue;
        members.count = 0;
        for (size_t i = first_owner_from(&owners, span.id);
             i < owners.order.count && owners.order.at[i].key == span.id; i++)
            *array_push(&members) = buffer_slice(&owners.names, owner_at(&owners, i)->request);
        visit->span(&(struct feed_row){.id = span.id,
                                       .time_ns = span.start_ns,
                                       .shape = span.shape,
                                       .thread = span.thread,
                                       .request = column_text(found, 9),
                                       .metadata = metadata.at ? metadata : TEXT("{}"),
                                       .span = &span,
                                       .members = members.at,
                                       .member_count = members.count},
                    visit->context);
    }
    array_free(&members);
    return span.id;
}

static void visit_finishes(struct trace *trace, int64_t chunk, struct id_range ids,
                           const struct feed_visit *visit)
{
    visit_spans(trace,
                database_query(trace->database, SQL_FEED_TOUCHED " " SQL_FEED_MEMBERS,
                               PARAMETERS(INTEGER(chunk), INTEGER(ids.first), INTEGER(ids.last))),
                database_query(trace->database, SQL_FEED_SPAN " " SQL_FEED_FROM_FINISHED,
                               PARAMETERS(INTEGER(ids.first), INTEGER(ids.last))),
                visit);
}

static bool visit_chunk(struct trace *trace, struct feed_position *position,
                        const int64_t last[FEED_KINDS], const struct feed_visit *visit)
{
    static void (*const visitors[FEED_KINDS])(struct trace *, int64_t, struct id_range,
                                              const struct feed_visit *) = {
        visit_events, visit_gauges, visit_finishes};
    bool has_rows = false;

    for (int kind = 0; kind < FEED_KINDS; kind++) {
        if (last[kind] <= position->last[kind])
            continue;
        visitors[kind](trace, position->chunk,
                       (struct id_range){position->last[kind] + 1, last[kind]}, visit);
        position->last[kind] = last[kind];
        has_rows = true;
    }
    return has_rows;
}

/* The position's own chunk may have grown since. */
bool feed_next(struct trace *trace, struct feed_position *position, const struct feed_visit *visit)
{
    struct database *database = trace->database;

    for (int64_t chunk = position->chunk;; chunk = position->chunk + 1) {
        sqlite3_stmt *row =
            database_query(database, SQL_FEED_CHUNK,
                           PARAMETERS(INTEGER(chunk), INTEGER(position->last[FEED_FINISHES])));
        int64_t last[FEED_KINDS];

        if (!database_step(database, row))
            return false;
        position->chunk = column_integer(row, 0);
        for (int kind = 0; kind < FEED_KINDS; kind++)
            last[kind] = column_integer(row, 1 + kind);
        sqlite3_reset(row);
        if (visit_chunk(trace, position, last, visit))
            break;
    }
    read_witnesses(database, position);
    position->sources = (int64_t)trace->sources.count - 1;
    position->sources_hash = (int64_t)hash_sources(trace, position->sources);
    return !database->error;
}

bool feed_open_spans(struct trace *trace, int64_t since_chunk, int64_t *after,
                     const struct feed_visit *visit)
{
    int64_t last = visit_spans(
        trace, database_query(trace->database, SQL_FEED_OPEN_MEMBERS, PARAMETERS(INTEGER(*after))),
        database_query(trace->database, SQL_FEED_SPAN " " SQL_FEED_FROM_OPEN,
                       PARAMETERS(INTEGER(*after), INTEGER(since_chunk), INTEGER(OPEN_SPANS_MAX))),
        visit);

    *after = last ? last : *after;
    return last && !trace->database->error;
}
