/* Inserts spans, each joined with its end, whichever of the two came first. */
#include "storage/bulk.h"
#include "storage/inserter.h"
#include "storage/json.h"
#include "storage/sql.h"

#define SPAN_TYPES "iiiiiiiiit"

enum {
    APPENDED_MIN = 32 /* fewer would not repay two more statements */
};

static void fill_span(union bulk_cell *cells, size_t row, const void *context)
{
    const struct inserter *inserter = context;
    const struct staged_span *span = &inserter->rows->spans.at[inserter->spans_by_id.at[row].row];

    cells[0].integer = span->id;
    cells[1].integer = span->parent ? span->parent : HT_NO_VALUE;
    cells[2].integer = span->request ? span->request : HT_NO_VALUE;
    cells[3].integer = span->shape;
    cells[4].integer = span->thread;
    cells[5].integer = span->start_ns;
    cells[6].integer = span->duration_ns;
    cells[7].integer = span->items;
    cells[8].integer = inserter->chunk;
    cells[9].text = buffer_slice(&inserter->rows->texts, span->metadata);
}

static void fill_member(union bulk_cell *cells, size_t row, const void *context)
{
    const struct inserter *inserter = context;

    cells[0].integer = inserter->rows->members.at[row].key;
    cells[1].integer = inserter->rows->spans.at[inserter->rows->members.at[row].row].id;
}

static void fill_finish(union bulk_cell *cells, size_t row, const void *context)
{
    const struct inserter *inserter = context;

    cells[0].integer = inserter->chunk;
    cells[1].integer = inserter->finishes.at[row].first;
    cells[2].integer = inserter->finishes.at[row].last;
}

/* Span ids do not follow the order of storing, so a cursor could not find the new ones by them. */
static void note_finished(struct inserter *inserter, int64_t span)
{
    if (!inserter->finishes.count ||
        inserter->finishes.at[inserter->finishes.count - 1].last != span - 1)
        array_push(&inserter->finishes)->first = span;
    inserter->finishes.at[inserter->finishes.count - 1].last = span;
}

static void end_staged_span(struct inserter *inserter, struct staged_span *span,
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
    inserter->scratch.count = 0;
    json_add_merged(&inserter->scratch, buffer_slice(&inserter->rows->texts, span->metadata),
                    buffer_slice(&inserter->rows->texts, end->metadata));
    span->metadata = buffer_keep(&inserter->rows->texts, buffer_text(&inserter->scratch));
}

static bool run_with_end(struct inserter *inserter, const char *sql, const struct staged_end *end,
                         struct text metadata)
{
    database_run(inserter->database, sql,
                 PARAMETERS(INTEGER(end->span), INTEGER(end->end_ns), INTEGER(end->items),
                            STRING(metadata), INTEGER(inserter->chunk), INTEGER(end->start_ns)));
    return sqlite3_changes(inserter->database->connection) > 0;
}

/* Moves an open span, if it is stored, from its process's rows to its losses. */
static bool withdraw_span(struct inserter *inserter, int64_t span)
{
    int64_t process =
        database_run(inserter->database, SQL_PROCESS_OF_OPEN_SPAN, PARAMETERS(INTEGER(span)));

    if (!process)
        return false;
    database_run(inserter->database, SQL_DELETE_SPAN, PARAMETERS(INTEGER(span)));
    database_run(inserter->database, SQL_DELETE_MEMBERS_OF_OPEN_SPAN, PARAMETERS(INTEGER(span)));
    database_run(inserter->database, SQL_UNCOUNT_SPAN, PARAMETERS(INTEGER(process)));
    database_run(
        inserter->database, SQL_ADD_LOSS,
        PARAMETERS(INTEGER(process), STRING(TEXT("gpu_unresolved")), INTEGER(1), INTEGER(1)));
    return true;
}

static void end_stored_span(struct inserter *inserter, const struct staged_end *end,
                            struct text metadata)
{
    bool withdraws = end->end_ns == HT_NO_VALUE;
    sqlite3_stmt *row;

    if (withdraws ? !withdraw_span(inserter, end->span)
                  : !run_with_end(inserter, SQL_END_SPAN, end, metadata)) {
        inserter->has_early_ends |= run_with_end(inserter, SQL_INSERT_EARLY_END, end, metadata);
        return;
    }
    if (!withdraws)
        note_finished(inserter, end->span);
    row = database_query(inserter->database, SQL_REQUESTS_OF_OPEN_SPAN,
                         PARAMETERS(INTEGER(end->span)));
    while (database_step(inserter->database, row))
        order_add(&inserter->touched, column_integer(row, 0), 0);
    database_run(inserter->database, SQL_DELETE_OPEN_MEMBERS, PARAMETERS(INTEGER(end->span)));
}

static void apply_ends(struct inserter *inserter)
{
    CLEANUP(order_free) struct order ends = {0};
    const struct order *spans = &inserter->spans_by_id;
    size_t next = 0;

    for (size_t i = 0; i < inserter->rows->ends.count; i++)
        order_add(&ends, inserter->rows->ends.at[i].span, (int64_t)i);
    order_sort(&ends);
    for (size_t i = 0; i < ends.count; i++) {
        const struct staged_end *end = &inserter->rows->ends.at[ends.at[i].row];

        while (next < spans->count && spans->at[next].key < end->span)
            next++;
        /* A withdrawal waits as an early end until its span is stored. */
        if (next == spans->count || spans->at[next].key != end->span || end->end_ns == HT_NO_VALUE)
            end_stored_span(inserter, end, buffer_slice(&inserter->rows->texts, end->metadata));
        else if (inserter->rows->spans.at[spans->at[next].row].duration_ns == HT_NO_VALUE)
            end_staged_span(inserter, &inserter->rows->spans.at[spans->at[next].row], end);
    }
}

static void apply_early_ends(struct inserter *inserter, struct id_range spans)
{
    const struct parameter range[] = {INTEGER(spans.first), INTEGER(spans.last)};
    sqlite3_stmt *row = database_query(inserter->database, SQL_READ_EARLY_ENDS, range, 2);

    while (database_step(inserter->database, row))
        end_stored_span(inserter,
                        &(struct staged_end){.span = column_integer(row, 0),
                                             .end_ns = column_integer(row, 1),
                                             .items = column_integer(row, 2),
                                             .start_ns = column_integer(row, 4)},
                        column_text(row, 3));
    database_run(inserter->database, SQL_DELETE_EARLY_ENDS, range, 2);
}

/* Ends whose begins were lost pile up, so look only among the ids that have just come. */
static void apply_early_ends_of_staged(struct inserter *inserter)
{
    const struct order *spans = &inserter->spans_by_id;

    for (size_t first = 0, end = 1; first < spans->count; first = end++) {
        while (end < spans->count && spans->at[end].key - spans->at[end - 1].key <= 1)
            end++;
        apply_early_ends(inserter, (struct id_range){spans->at[first].key, spans->at[end - 1].key});
    }
}

static size_t end_of_consecutive(const struct order *order, size_t first)
{
    size_t end = first + 1;

    while (end < order->count && order->at[end].key == order->at[end - 1].key + 1)
        end++;
    return end;
}

/* An id can be taken already, as in two exports put into one file; that span gets a new one. */
static void insert_by_id(struct inserter *inserter, size_t first, size_t end)
{
    static const struct bulk_insert insert = {SQL_INSERT_SPANS, SPAN_TYPES, fill_span, true};

    while ((first = bulk_insert(inserter->database, &insert, first, end, inserter)) < end)
        inserter->rows->spans.at[inserter->spans_by_id.at[first].row].id = ++inserter->last_span;
}

static void insert_spans(struct inserter *inserter)
{
    static const struct bulk_insert append = {SQL_APPEND_SPANS, SPAN_TYPES, fill_span, false};
    const struct order *order = &inserter->spans_by_id;
    int64_t stored_max = inserter->last_span;
    int64_t given_max;
    size_t done = 0;

    if (order->count && order->at[order->count - 1].key > inserter->last_span)
        inserter->last_span = order->at[order->count - 1].key;
    given_max = inserter->last_span;
    for (size_t first = 0, end; first < order->count; first = end) {
        end = end_of_consecutive(order, first);
        while (first < end && order->at[first].key <= stored_max)
            first++;
        if (end - first < APPENDED_MIN)
            continue;
        /* That makes the first of them the table's highest, unless a span has got a new id. */
        insert_by_id(inserter, done, first + 1);
        done = inserter->last_span == given_max
                   ? bulk_insert(inserter->database, &append, first + 1, end, inserter)
                   : first + 1;
    }
    insert_by_id(inserter, done, order->count);
    for (size_t row = 0; row < order->count; row++) {
        if (inserter->rows->spans.at[order->at[row].row].duration_ns != HT_NO_VALUE)
            note_finished(inserter, inserter->rows->spans.at[order->at[row].row].id);
    }
}

void inserter_store_spans(struct inserter *inserter)
{
    for (size_t i = 0; i < inserter->rows->spans.count; i++)
        order_add(&inserter->spans_by_id, inserter->rows->spans.at[i].id, (int64_t)i);
    order_sort(&inserter->spans_by_id);
    apply_ends(inserter);
    insert_spans(inserter);
    bulk_insert(inserter->database,
                &(struct bulk_insert){SQL_INSERT_MEMBERS, "ii", fill_member, false}, 0,
                inserter->rows->members.count, inserter);
    for (size_t i = 0; i < inserter->rows->members.count; i++) {
        const struct staged_span *span =
            &inserter->rows->spans.at[inserter->rows->members.at[i].row];

        order_add(&inserter->touched, inserter->rows->members.at[i].key, 0);
        if (span->duration_ns == HT_NO_VALUE)
            database_run(inserter->database, SQL_INSERT_OPEN_MEMBER,
                         PARAMETERS(INTEGER(span->id), INTEGER(inserter->rows->members.at[i].key)));
    }
    if (inserter->has_early_ends)
        apply_early_ends_of_staged(inserter);
    bulk_insert(inserter->database,
                &(struct bulk_insert){SQL_INSERT_FINISHES, "iii", fill_finish, false}, 0,
                inserter->finishes.count, inserter);
    inserter->finishes.count = inserter->spans_by_id.count = 0;
}
