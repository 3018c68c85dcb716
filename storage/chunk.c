/* Inserts a chunk: events in runs by request, and spans joined with their ends. */
#include "storage/chunk.h"

#include "proto/clock.h"
#include "storage/json.h"
#include "storage/sql.h"

#define CHUNK_MAX_NS (10 * HT_SECOND)

enum {
    CHUNK_ROWS = 1 << 16,
    CHUNK_TEXT_BYTES = 4 << 20,
    /* Requests this close share a row of _touch: passing over a few costs less than a row does. */
    TOUCH_GAP_MAX = 32,
};

static void sql_merged(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct buffer *merged = sqlite3_user_data(call);

    (void)count;
    if (sqlite3_value_type(values[1]) == SQLITE_NULL) {
        sqlite3_result_value(call, values[0]);
        return;
    }
    merged->count = 0;
    json_add_merged(merged, value_text(values[0]), value_text(values[1]));
    sqlite3_result_text(call, merged->at, (int)merged->count, SQLITE_TRANSIENT); /* NOLINT */
}

void chunk_close(struct chunk *chunk)
{
    chunk->id += chunk->row_count > 0;
    chunk->row_count = chunk->text_bytes = 0;
    chunk->earliest_ns = INT64_MAX;
    chunk->latest_ns = INT64_MIN;
}

static int64_t share_of(int64_t bound, int64_t parts, int64_t most)
{
    return bound && bound / parts < most ? bound / parts : most;
}

/* A row takes at most some 200 bytes, when it is all that its request has. */
void chunk_fit_retention(struct chunk *chunk, struct retention retention)
{
    chunk->max_rows = (size_t)share_of(retention.max_bytes, 4096, CHUNK_ROWS);
    chunk->max_text_bytes = (size_t)share_of(retention.max_bytes, 32, CHUNK_TEXT_BYTES);
    chunk->max_ns = share_of(retention.age_ns, 8, CHUNK_MAX_NS);
}

void chunk_init(struct chunk *chunk, struct database *database, struct id_pool *shapes,
                struct id_pool *threads)
{
    chunk->database = database;
    chunk->shapes = shapes;
    chunk->threads = threads;
    chunk->clock_ns = ht_clock_ns(CLOCK_REALTIME);
    chunk_fit_retention(chunk, (struct retention){0});
    chunk_close(chunk);
    sqlite3_create_function(database->connection, "merged", 2, SQLITE_UTF8, &chunk->scratch,
                            sql_merged, NULL, NULL);
}

void chunk_synchronize(struct chunk *chunk)
{
    sqlite3_stmt *row = database_query(chunk->database, SQL_HIGHEST_IDS, NO_PARAMETERS);

    while (database_step(chunk->database, row)) {
        chunk->last_event = column_integer(row, 0);
        chunk->last_span = column_integer(row, 1);
        chunk->last_gauge = column_integer(row, 2);
        chunk->last_request = column_integer(row, 3);
        chunk->id = column_integer(row, 4) + !chunk->row_count;
        chunk->has_early_ends = column_integer(row, 5);
    }
}

static size_t staged_rows(const struct chunk *chunk)
{
    return chunk->events.count + chunk->spans.count + chunk->ends.count + chunk->gauges.count +
           chunk->members.count;
}

bool chunk_is_full(const struct chunk *chunk)
{
    return staged_rows(chunk) >= chunk->max_rows || chunk->texts.count >= chunk->max_text_bytes;
}

bool chunk_is_old(const struct chunk *chunk, int64_t clock_ns)
{
    int64_t opened_ns = chunk->row_count ? chunk->opened_ns : chunk->clock_ns;

    return (chunk->row_count || staged_rows(chunk)) && clock_ns - opened_ns > chunk->max_ns;
}

static void bind_request(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct chunk *chunk = context;

    sqlite3_bind_int64(statement, first,
                       chunk->last_request - (int64_t)(chunk->requests.count - 1 - row));
    sqlite3_bind_int64(statement, first + 1, chunk->requests.at[row].run);
    bind_text(statement, first + 2, buffer_slice(&chunk->texts, chunk->requests.at[row].name));
}

static const struct staged_event *event_in_order(const struct chunk *chunk, size_t row)
{
    return &chunk->events.at[chunk->events_by_request.at[row].row];
}

static void bind_event(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct chunk *chunk = context;
    const struct staged_event *event = event_in_order(chunk, row);

    sqlite3_bind_int64(statement, first, event->row.time_ns);
    sqlite3_bind_int64(statement, first + 1, event->row.shape);
    sqlite3_bind_int64(statement, first + 2, event->row.thread);
    bind_integer(statement, first + 3, event->row.chunk_id);
    if (chunk->events_have_metadata)
        bind_text(statement, first + 4, buffer_slice(&chunk->texts, event->metadata));
}

static void bind_piece(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct staged_piece *piece = &((const struct chunk *)context)->pieces.at[row];

    sqlite3_bind_int64(statement, first, piece->request);
    sqlite3_bind_int64(statement, first + 1, piece->first_event);
    sqlite3_bind_int64(statement, first + 2, piece->events);
}

static void bind_span(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct chunk *chunk = context;
    const struct staged_span *span = &chunk->spans.at[chunk->spans_by_id.at[row].row];

    bind_integer(statement, first, span->id);
    bind_integer(statement, first + 1, span->parent ? span->parent : HT_NO_VALUE);
    bind_integer(statement, first + 2, span->request ? span->request : HT_NO_VALUE);
    sqlite3_bind_int64(statement, first + 3, span->shape);
    sqlite3_bind_int64(statement, first + 4, span->thread);
    sqlite3_bind_int64(statement, first + 5, span->start_ns);
    bind_integer(statement, first + 6, span->duration_ns);
    bind_integer(statement, first + 7, span->items);
    sqlite3_bind_int64(statement, first + 8, chunk->id);
    bind_text(statement, first + 9, buffer_slice(&chunk->texts, span->metadata));
}

static void bind_member(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct chunk *chunk = context;

    sqlite3_bind_int64(statement, first, chunk->members.at[row].key);
    sqlite3_bind_int64(statement, first + 1, chunk->spans.at[chunk->members.at[row].row].id);
}

static void bind_gauge(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct chunk *chunk = context;
    const struct staged_gauge *gauge = &chunk->gauges.at[row];

    sqlite3_bind_int64(statement, first, chunk->last_gauge + 1 + (int64_t)row);
    sqlite3_bind_int64(statement, first + 1, gauge->time_ns);
    sqlite3_bind_int64(statement, first + 2, gauge->shape);
    sqlite3_bind_int64(statement, first + 3, gauge->thread);
    bind_text(statement, first + 4, buffer_slice(&chunk->texts, gauge->request));
    sqlite3_bind_double(statement, first + 5, gauge->value);
    bind_text(statement, first + 6, buffer_slice(&chunk->texts, gauge->metadata));
}

static void bind_touch(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct chunk *chunk = context;

    sqlite3_bind_int64(statement, first, chunk->id);
    sqlite3_bind_int64(statement, first + 1, chunk->touches.at[row].first);
    sqlite3_bind_int64(statement, first + 2, chunk->touches.at[row].last);
}

static void bind_finish(sqlite3_stmt *statement, int first, size_t row, const void *context)
{
    const struct chunk *chunk = context;

    sqlite3_bind_int64(statement, first, chunk->id);
    sqlite3_bind_int64(statement, first + 1, chunk->finishes.at[row].first);
    sqlite3_bind_int64(statement, first + 2, chunk->finishes.at[row].last);
}

/* Span ids do not follow the order of storing, so a cursor could not find the new ones by them. */
static void note_finished(struct chunk *chunk, int64_t span)
{
    if (!chunk->finishes.count || chunk->finishes.at[chunk->finishes.count - 1].last != span - 1)
        array_push(&chunk->finishes)->first = span;
    chunk->finishes.at[chunk->finishes.count - 1].last = span;
}

static void insert_all(struct chunk *chunk, const char *sql, int columns, row_binder *bind,
                       size_t rows)
{
    database_insert_rows(chunk->database, &(struct bulk_insert){sql, columns, bind, false}, 0, rows,
                         chunk);
}

static void flush_events(struct chunk *chunk)
{
    const struct order *order = &chunk->events_by_request;

    order_sort(&chunk->events_by_request);
    chunk->events_have_metadata = false;
    for (size_t i = 0; i < order->count; i++) {
        if (i == 0 || order->at[i].key != order->at[i - 1].key) {
            *array_push(&chunk->pieces) =
                (struct staged_piece){order->at[i].key, chunk->last_event + 1 + (int64_t)i, 0};
            order_add(&chunk->touched, order->at[i].key, 0);
        }
        chunk->pieces.at[chunk->pieces.count - 1].events++;
        chunk->events_have_metadata |= event_in_order(chunk, i)->metadata.bytes > 0;
        if (chunk->recent.at)
            recent_add(&chunk->recent, chunk->last_event + 1 + (int64_t)i,
                       event_in_order(chunk, i)->row);
    }
    if (chunk->events_have_metadata)
        insert_all(chunk, SQL_INSERT_EVENTS, 5, bind_event, order->count);
    else
        insert_all(chunk, SQL_INSERT_PLAIN_EVENTS, 4, bind_event, order->count);
    insert_all(chunk, SQL_INSERT_PIECES, 3, bind_piece, chunk->pieces.count);
    chunk->last_event += (int64_t)order->count;
}

static void end_staged_span(struct chunk *chunk, struct staged_span *span,
                            const struct staged_end *end)
{
    if (end->start_ns != HT_NO_VALUE)
        span->start_ns = end->start_ns;
    span->duration_ns = end->end_ns > span->start_ns ? end->end_ns - span->start_ns : 0;
    span->items = end->items;
    if (!end->metadata.bytes)
        return;
    if (!span->metadata.bytes) {
        span->metadata = end->metadata;
        return;
    }
    chunk->scratch.count = 0;
    json_add_merged(&chunk->scratch, buffer_slice(&chunk->texts, span->metadata),
                    buffer_slice(&chunk->texts, end->metadata));
    span->metadata = buffer_keep(&chunk->texts, buffer_text(&chunk->scratch));
}

static bool run_with_end(struct chunk *chunk, const char *sql, const struct staged_end *end,
                         struct text metadata)
{
    database_run(chunk->database, sql,
                 PARAMETERS(INTEGER(end->span), INTEGER(end->end_ns), INTEGER(end->items),
                            STRING(metadata), INTEGER(chunk->id), INTEGER(end->start_ns)));
    return sqlite3_changes(chunk->database->connection) > 0;
}

/* Moves an open span, if it is stored, from its process's rows to its losses. */
static bool withdraw_span(struct chunk *chunk, int64_t span)
{
    int64_t process =
        database_run(chunk->database, SQL_PROCESS_OF_OPEN_SPAN, PARAMETERS(INTEGER(span)));

    if (!process)
        return false;
    database_run(chunk->database, SQL_DELETE_SPAN, PARAMETERS(INTEGER(span)));
    database_run(chunk->database, SQL_DELETE_MEMBERS_OF_OPEN_SPAN, PARAMETERS(INTEGER(span)));
    database_run(chunk->database, SQL_UNCOUNT_SPAN, PARAMETERS(INTEGER(process)));
    database_run(
        chunk->database, SQL_ADD_LOSS,
        PARAMETERS(INTEGER(process), STRING(TEXT("gpu_unresolved")), INTEGER(1), INTEGER(1)));
    return true;
}

static void end_stored_span(struct chunk *chunk, const struct staged_end *end, struct text metadata)
{
    bool withdraws = end->end_ns == HT_NO_VALUE;
    sqlite3_stmt *row;

    if (withdraws ? !withdraw_span(chunk, end->span)
                  : !run_with_end(chunk, SQL_END_SPAN, end, metadata)) {
        chunk->has_early_ends |= run_with_end(chunk, SQL_INSERT_EARLY_END, end, metadata);
        return;
    }
    if (!withdraws)
        note_finished(chunk, end->span);
    row =
        database_query(chunk->database, SQL_REQUESTS_OF_OPEN_SPAN, PARAMETERS(INTEGER(end->span)));
    while (database_step(chunk->database, row))
        order_add(&chunk->touched, column_integer(row, 0), 0);
    database_run(chunk->database, SQL_DELETE_OPEN_MEMBERS, PARAMETERS(INTEGER(end->span)));
}

static void apply_ends(struct chunk *chunk)
{
    CLEANUP(order_free) struct order ends = {0};
    const struct order *spans = &chunk->spans_by_id;
    size_t next = 0;

    for (size_t i = 0; i < chunk->ends.count; i++)
        order_add(&ends, chunk->ends.at[i].span, (int64_t)i);
    order_sort(&ends);
    for (size_t i = 0; i < ends.count; i++) {
        const struct staged_end *end = &chunk->ends.at[ends.at[i].row];

        while (next < spans->count && spans->at[next].key < end->span)
            next++;
        /* A withdrawal waits as an early end until its span is stored. */
        if (next == spans->count || spans->at[next].key != end->span || end->end_ns == HT_NO_VALUE)
            end_stored_span(chunk, end, buffer_slice(&chunk->texts, end->metadata));
        else if (chunk->spans.at[spans->at[next].row].duration_ns == HT_NO_VALUE)
            end_staged_span(chunk, &chunk->spans.at[spans->at[next].row], end);
    }
}

static void apply_early_ends(struct chunk *chunk, struct id_range spans)
{
    const struct parameter range[] = {INTEGER(spans.first), INTEGER(spans.last)};
    sqlite3_stmt *row = database_query(chunk->database, SQL_READ_EARLY_ENDS, range, 2);

    while (database_step(chunk->database, row))
        end_stored_span(chunk,
                        &(struct staged_end){.span = column_integer(row, 0),
                                             .end_ns = column_integer(row, 1),
                                             .items = column_integer(row, 2),
                                             .start_ns = column_integer(row, 4)},
                        column_text(row, 3));
    database_run(chunk->database, SQL_DELETE_EARLY_ENDS, range, 2);
}

/* Ends whose begins were lost pile up, so look only among the ids that have just come. */
static void apply_early_ends_of_staged(struct chunk *chunk)
{
    const struct order *spans = &chunk->spans_by_id;

    for (size_t first = 0, end = 1; first < spans->count; first = end++) {
        while (end < spans->count && spans->at[end].key - spans->at[end - 1].key <= 1)
            end++;
        apply_early_ends(chunk, (struct id_range){spans->at[first].key, spans->at[end - 1].key});
    }
}

/* An id can be taken already, as in two exports put into one file; that span gets a new one. */
static void insert_spans(struct chunk *chunk)
{
    static const struct bulk_insert insert = {SQL_INSERT_SPANS, 10, bind_span, true};
    const struct order *order = &chunk->spans_by_id;

    if (order->count && order->at[order->count - 1].key > chunk->last_span)
        chunk->last_span = order->at[order->count - 1].key;
    for (size_t row = 0; row < order->count;) {
        row = database_insert_rows(chunk->database, &insert, row, order->count, chunk);
        if (row < order->count)
            chunk->spans.at[order->at[row].row].id = ++chunk->last_span;
    }
    for (size_t row = 0; row < order->count; row++) {
        if (chunk->spans.at[order->at[row].row].duration_ns != HT_NO_VALUE)
            note_finished(chunk, chunk->spans.at[order->at[row].row].id);
    }
}

static void flush_spans(struct chunk *chunk)
{
    for (size_t i = 0; i < chunk->spans.count; i++)
        order_add(&chunk->spans_by_id, chunk->spans.at[i].id, (int64_t)i);
    order_sort(&chunk->spans_by_id);
    apply_ends(chunk);
    insert_spans(chunk);
    order_sort(&chunk->members);
    insert_all(chunk, SQL_INSERT_MEMBERS, 2, bind_member, chunk->members.count);
    for (size_t i = 0; i < chunk->members.count; i++) {
        const struct staged_span *span = &chunk->spans.at[chunk->members.at[i].row];

        order_add(&chunk->touched, chunk->members.at[i].key, 0);
        if (span->duration_ns == HT_NO_VALUE)
            database_run(chunk->database, SQL_INSERT_OPEN_MEMBER,
                         PARAMETERS(INTEGER(span->id), INTEGER(chunk->members.at[i].key)));
    }
    if (chunk->has_early_ends)
        apply_early_ends_of_staged(chunk);
    insert_all(chunk, SQL_INSERT_FINISHES, 3, bind_finish, chunk->finishes.count);
    chunk->finishes.count = 0;
}

void chunk_note_touched(struct chunk *chunk, const struct order *requests)
{
    chunk->touches.count = 0;
    for (size_t i = 0; i < requests->count; i++) {
        int64_t id = requests->at[i].key;

        if (i == 0 || id - requests->at[i - 1].key > TOUCH_GAP_MAX)
            array_push(&chunk->touches)->first = id;
        chunk->touches.at[chunk->touches.count - 1].last = id;
    }
    insert_all(chunk, SQL_INSERT_TOUCHES, 3, bind_touch, chunk->touches.count);
}

static inline void note_use(struct chunk *chunk, uint32_t shape, uint32_t thread)
{
    if (id_pool_use(chunk->shapes, shape, chunk->id))
        database_run(chunk->database, SQL_USE_SHAPE,
                     PARAMETERS(INTEGER(shape), INTEGER(chunk->id)));
    if (id_pool_use(chunk->threads, thread, chunk->id))
        database_run(chunk->database, SQL_USE_THREAD,
                     PARAMETERS(INTEGER(thread), INTEGER(chunk->id)));
}

static void note_uses(struct chunk *chunk)
{
    for (size_t i = 0; i < chunk->events.count; i++)
        note_use(chunk, chunk->events.at[i].row.shape, chunk->events.at[i].row.thread);
    for (size_t i = 0; i < chunk->spans.count; i++)
        note_use(chunk, chunk->spans.at[i].shape, chunk->spans.at[i].thread);
    for (size_t i = 0; i < chunk->gauges.count; i++)
        note_use(chunk, chunk->gauges.at[i].shape, chunk->gauges.at[i].thread);
}

static void save_row(struct chunk *chunk, size_t rows)
{
    database_run(
        chunk->database, SQL_SAVE_CHUNK,
        PARAMETERS(INTEGER(chunk->id), INTEGER(chunk->last_event), INTEGER(chunk->last_span),
                   INTEGER(chunk->last_gauge), INTEGER(chunk->last_request),
                   INTEGER(chunk->clock_ns),
                   INTEGER(chunk->earliest_ns == INT64_MAX ? HT_NO_VALUE : chunk->earliest_ns),
                   INTEGER(chunk->latest_ns)));
    if (!chunk->row_count)
        chunk->opened_ns = chunk->clock_ns;
    chunk->row_count += rows;
    chunk->text_bytes += chunk->texts.count;
    if (chunk->row_count >= chunk->max_rows || chunk->text_bytes >= chunk->max_text_bytes)
        chunk_close(chunk);
}

int chunk_flush(struct chunk *chunk)
{
    size_t rows = staged_rows(chunk);

    chunk->touched.count = 0;
    insert_all(chunk, SQL_INSERT_REQUESTS, 3, bind_request, chunk->requests.count);
    flush_events(chunk);
    flush_spans(chunk);
    insert_all(chunk, SQL_INSERT_GAUGES, 7, bind_gauge, chunk->gauges.count);
    chunk->last_gauge += (int64_t)chunk->gauges.count;
    order_sort(&chunk->touched);
    chunk_note_touched(chunk, &chunk->touched);
    note_uses(chunk);
    if (rows || chunk->marks_time)
        save_row(chunk, rows ? rows : 1);
    chunk->marks_time = false;
    chunk->events.count = chunk->spans.count = chunk->ends.count = chunk->gauges.count = 0;
    chunk->requests.count = chunk->pieces.count = chunk->texts.count = 0;
    chunk->events_by_request.count = chunk->spans_by_id.count = chunk->members.count = 0;
    return chunk->database->error;
}

void chunk_free(struct chunk *chunk)
{
    array_free(&chunk->events);
    array_free(&chunk->spans);
    array_free(&chunk->ends);
    array_free(&chunk->gauges);
    array_free(&chunk->requests);
    array_free(&chunk->pieces);
    array_free(&chunk->touches);
    array_free(&chunk->finishes);
    order_free(&chunk->events_by_request);
    order_free(&chunk->spans_by_id);
    order_free(&chunk->members);
    order_free(&chunk->touched);
    buffer_free(&chunk->texts);
    buffer_free(&chunk->scratch);
    free(chunk->recent.at);
}
