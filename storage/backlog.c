/* Places rows by their ids and chunks, so the cost follows what is new, not what the trace holds.
 */
#include "storage/backlog.h"

#include "storage/sql.h"

/* An imported span never ends later, so it is placed by its chunk alone. */
static int64_t end_of(const struct trace *trace, const struct process *process)
{
    const struct recording *recording = trace_recording(trace, process);

    if (!recording->channel.at || !process_is_real(process))
        return 0;
    if (process->ended_ns != HT_NO_VALUE)
        return process->ended_ns;
    return !recording->finished                 ? INT64_MAX
           : recording->ended_ns == HT_NO_VALUE ? 0
                                                : recording->ended_ns;
}

static uint64_t key_of(const struct process *process)
{
    return (uint64_t)process->recording << 32 | (uint32_t)process->serial;
}

void backlog_open(struct backlog *backlog, struct trace *trace, struct dictionary *floors)
{
    struct dictionary kept = {0};

    *backlog = (struct backlog){.trace = trace, .is_live = trace->spool != SPOOL_ABSENT};
    backlog->end.rows = cursor_read_position(trace, &backlog->expired);
    backlog->collected_ns = database_run(trace->database, SQL_BACKLOG_COLLECTED, NO_PARAMETERS);
    array_extend(&backlog->ends, trace->processes.count);
    for (size_t i = 1; i < trace->processes.count; i++) {
        int64_t end_ns = end_of(trace, &trace->processes.at[i]);
        uint64_t key = key_of(&trace->processes.at[i]);
        uint32_t floor = dictionary_find(floors, key, TEXT(""));

        if (floor && *dictionary_value(floors, floor) > end_ns)
            end_ns = *dictionary_slot(&kept, key, TEXT("")) = *dictionary_value(floors, floor);
        if (end_ns != INT64_MAX && end_ns > backlog->end.ended_ns)
            backlog->end.ended_ns = end_ns;
        backlog->ends.at[i] = end_ns;
    }
    for (size_t i = 1; i < trace->processes.count; i++) {
        if (backlog->ends.at[i] == INT64_MAX)
            *dictionary_slot(&kept, key_of(&trace->processes.at[i]), TEXT("")) =
                backlog->end.ended_ns + 1;
    }
    dictionary_free(floors);
    *floors = kept;
}

void backlog_close(struct backlog *backlog)
{
    array_free(&backlog->ends);
    dictionary_free(&backlog->finish_sets);
    array_free(&backlog->finishes);
}

/* Ranges that overlap are equal, so that this both sorts and searches. */
static int compare_ranges(const void *first, const void *second)
{
    const struct id_range *a = first;
    const struct id_range *b = second;

    return (a->first > b->last) - (a->last < b->first);
}

/* A chunk stays open over many commits, so a watermark can lie in the middle of one. */
static bool finishes_later_in_chunk(struct backlog *backlog, int64_t span, struct position position)
{
    struct database *database = backlog->trace->database;
    struct text chunk = {(const char *)&position.chunk, sizeof(position.chunk)};
    size_t known = backlog->finish_sets.entries.count;
    uint32_t set = dictionary_add(&backlog->finish_sets, (uint64_t)position.finish, chunk);
    size_t first = set > 1 ? (size_t)*dictionary_value(&backlog->finish_sets, set - 1) : 0;
    size_t end;

    array_reserve(&backlog->finishes, 1);
    if (set > known) {
        sqlite3_stmt *row =
            database_query(database, SQL_BACKLOG_FINISHES, PARAMETERS(INTEGER(position.finish)));

        while (database_step(database, row) && column_integer(row, 2) <= position.chunk)
            *array_push(&backlog->finishes) =
                (struct id_range){column_integer(row, 0), column_integer(row, 1)};
        sqlite3_reset(row);
        qsort(backlog->finishes.at + first, backlog->finishes.count - first,
              sizeof(struct id_range), compare_ranges);
        *dictionary_value(&backlog->finish_sets, set) = (int64_t)backlog->finishes.count;
    }
    end = (size_t)*dictionary_value(&backlog->finish_sets, set);
    return bsearch(&(struct id_range){span, span}, backlog->finishes.at + first, end - first,
                   sizeof(struct id_range), compare_ranges);
}

bool backlog_span_is_after(struct backlog *backlog, const struct span *span,
                           const struct watermark *watermark)
{
    const struct position *rows = &watermark->rows;
    uint32_t process = backlog->trace->catalog.threads.at[span->thread].process;
    bool is_open = span->duration_ns == HT_NO_VALUE;
    int64_t chunk;

    if (!rows->chunk || (is_open && backlog->ends.at[process] > watermark->ended_ns))
        return true;
    if (is_open ? rows->chunk == backlog->end.rows.chunk : rows->finish == backlog->end.rows.finish)
        return false;
    chunk = database_run(backlog->trace->database, SQL_BACKLOG_SPAN_CHUNK,
                         PARAMETERS(INTEGER(span->id)));
    if (is_open || chunk != rows->chunk)
        return chunk > rows->chunk;
    return finishes_later_in_chunk(backlog, span->id, *rows);
}

/* Short of a process's end, only an import can make an open span final. */
static bool may_end_open_spans(const struct backlog *backlog, struct backlog_range range)
{
    const struct trace *trace = backlog->trace;
    bool has_imports = false;

    for (size_t i = 1; i < trace->recordings.count; i++)
        has_imports |= !trace->recordings.at[i].channel.at;
    return range.to->ended_ns > range.from->ended_ns ||
           (range.to->rows.chunk > range.from->rows.chunk && (has_imports || !backlog->is_live));
}

void backlog_find_requests(struct backlog *backlog, struct backlog_range range, size_t most,
                           struct id_list *ids)
{
    struct database *database = backlog->trace->database;
    const struct position *from = &range.from->rows;
    size_t end = ids->count + most;
    sqlite3_stmt *row;

    if (range.after < from->request) {
        row = database_query(
            database, SQL_BACKLOG_CHANGED_REQUESTS,
            PARAMETERS(INTEGER(range.after), INTEGER(from->request), INTEGER(from->chunk),
                       INTEGER(from->event), INTEGER(from->finish),
                       INTEGER(may_end_open_spans(backlog, range)), INTEGER(most)));
        while (database_step(database, row))
            *array_push(ids) = column_integer(row, 0);
        range.after = from->request;
    }
    row = database_query(database, SQL_BACKLOG_NEW_REQUESTS,
                         PARAMETERS(INTEGER(range.after), INTEGER(range.to->rows.request),
                                    INTEGER(end - ids->count)));
    while (database_step(database, row))
        *array_push(ids) = column_integer(row, 0);
}

/* The last column is the place, which several rows may share; a pause waits until it changes. */
static bool visit_loose(struct backlog *backlog, sqlite3_stmt *row, int64_t *after,
                        loose_span_visitor *visit, void *context)
{
    struct trace *trace = backlog->trace;
    bool wants_pause = false;
    struct span span;

    while (database_step(trace->database, row)) {
        if (wants_pause && column_integer(row, 9) != *after) {
            sqlite3_reset(row);
            return true;
        }
        *after = column_integer(row, 9);
        if (span_from_row(trace->database, &trace->catalog, row, &span))
            wants_pause = visit(&span, column_text(row, 7), context);
    }
    return false;
}

bool backlog_finished_spans(struct backlog *backlog, struct backlog_range *range,
                            loose_span_visitor *visit, void *context)
{
    int64_t after = range->after ? range->after : range->from->rows.finish;

    return visit_loose(backlog,
                       database_query(backlog->trace->database, SQL_BACKLOG_FINISHED_LOOSE_SPANS,
                                      PARAMETERS(INTEGER(after), INTEGER(range->to->rows.finish))),
                       &range->after, visit, context);
}

/* No index finds open spans, so the scan starts as late as it safely can. */
static int64_t first_open_span(const struct backlog *backlog, const struct watermark *from)
{
    const struct trace *trace = backlog->trace;
    int64_t started_ns = INT64_MAX;

    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct process *process = &trace->processes.at[i];

        if (process->spans && backlog->ends.at[i] > from->ended_ns &&
            backlog->ends.at[i] != INT64_MAX && process->started_ns < started_ns)
            started_ns = process->started_ns;
    }
    return database_run(trace->database, SQL_BACKLOG_SPANS_BEFORE,
                        PARAMETERS(INTEGER(from->rows.chunk), INTEGER(started_ns)));
}

bool backlog_open_spans(struct backlog *backlog, struct backlog_range *range,
                        loose_span_visitor *visit, void *context)
{
    int64_t after = range->after;

    if (range->from->rows.chunk && !may_end_open_spans(backlog, *range))
        return false;
    if (!after)
        after = first_open_span(backlog, range->from);
    return visit_loose(backlog,
                       database_query(backlog->trace->database, SQL_BACKLOG_OPEN_LOOSE_SPANS,
                                      PARAMETERS(INTEGER(after))),
                       &range->after, visit, context);
}

bool backlog_find_span(struct backlog *backlog, int64_t id, struct span_place *place)
{
    struct trace *trace = backlog->trace;
    sqlite3_stmt *row = database_query(trace->database, SQL_BACKLOG_SPAN, PARAMETERS(INTEGER(id)));
    bool is_found = database_step(trace->database, row) &&
                    span_from_row(trace->database, &trace->catalog, row, &place->span);

    if (is_found)
        place->request = sqlite3_column_int64(row, 9);
    sqlite3_reset(row);
    return is_found;
}
