/* Scans that rely on SQLite's external sort, so that memory stays bounded. */
#include "storage/scan.h"

#include <math.h>

#include "storage/sql.h"

enum {
    PROGRESS_ROWS = 1 << 14
};

struct children {
    struct trace *trace;
    sqlite3_stmt *row;
    bool has_row;
};

static bool is_on_device_of(const struct children *children, const struct span *parent)
{
    const struct catalog *catalog = &children->trace->catalog;
    uint64_t shape = (uint64_t)column_integer(children->row, 3);

    return shape < catalog->shapes.count &&
           catalog->shapes.at[shape].device == catalog->shapes.at[parent->shape].device;
}

/* Children come by parent and start, so one pass takes the union of those that overlap. */
static int64_t covered_ns(struct children *children, const struct span *parent)
{
    int64_t reached_ns = parent->start_ns;
    int64_t limit_ns = span_end_ns(parent);
    int64_t total_ns = 0;

    for (; children->has_row && column_integer(children->row, 0) <= parent->id;
         children->has_row = database_step(children->trace->database, children->row)) {
        int64_t start_ns = column_integer(children->row, 1);
        int64_t end_ns = start_ns + column_integer(children->row, 2);

        start_ns = start_ns > reached_ns ? start_ns : reached_ns;
        end_ns = end_ns < limit_ns ? end_ns : limit_ns;
        if (column_integer(children->row, 0) == parent->id && end_ns > start_ns &&
            is_on_device_of(children, parent)) {
            total_ns += end_ns - start_ns;
            reached_ns = end_ns;
        }
    }
    return total_ns;
}

int scan_spans(struct trace *trace, const struct scan *scan, span_visitor *visit, void *context)
{
    struct database *database = trace->database;
    struct children children = {trace, database_query(database, SQL_CHILD_SPANS, NO_PARAMETERS),
                                false};
    sqlite3_stmt *row = scan->request.at ? database_query(database, SQL_SPANS_OF_NAME,
                                                          PARAMETERS(STRING(scan->request)))
                                         : database_query(database, SQL_ALL_SPANS, NO_PARAMETERS);
    struct span span;
    int result = 0;

    progress_update(scan->progress, "reading spans", 0, 0);
    children.has_row = scan->with_self_time && database_step(database, children.row);
    for (uint64_t done = 1; !result && database_step(database, row); done++) {
        if (!span_from_row(database, &trace->catalog, row, &span))
            continue;
        result = visit(&span, span_end_ns(&span) - span.start_ns - covered_ns(&children, &span),
                       context);
        if (done % PROGRESS_ROWS == 0)
            progress_update(scan->progress, "reading spans", (uint64_t)span.id,
                            (uint64_t)trace->last_span);
    }
    sqlite3_reset(children.row);
    sqlite3_reset(row);
    return result ? result : database->error;
}

static bool entry_from_row(struct trace *trace, sqlite3_stmt *row, struct entry *entry,
                           struct buffer *scratch)
{
    int64_t shape_id = column_integer(row, 3);
    int64_t thread_id = column_integer(row, 4);
    const struct shape *shape;

    if (!catalog_check(&trace->catalog, trace->database, shape_id, thread_id))
        return false;
    shape = trace_shape(trace, (uint32_t)shape_id);
    *entry = (struct entry){.kind = (enum entry_kind)column_integer(row, 0),
                            .process = trace->catalog.threads.at[thread_id].process,
                            .tid = trace->catalog.threads.at[thread_id].tid,
                            .time_ns = column_integer(row, 1),
                            .request = column_text(row, 5),
                            .stage = trace_text(trace, shape->stage),
                            .name = trace_text(trace, shape->name),
                            .device = trace_text(trace, shape->device)};
    if (entry->kind == ENTRY_GAUGE) {
        entry->value =
            sqlite3_column_type(row, 7) == SQLITE_NULL ? NAN : sqlite3_column_double(row, 7);
    } else if (entry->kind == ENTRY_SPAN) {
        entry->span = column_integer(row, 2);
        entry->duration_ns = column_integer(row, 7);
        entry->items = column_integer(row, 8);
        entry->parent = sqlite3_column_int64(row, 9);
        entry->members = column_text(row, 10);
    } else {
        entry->chunk_id = column_integer(row, 7);
    }
    entry->metadata = catalog_metadata(&trace->catalog, (uint32_t)shape_id, entry->chunk_id,
                                       column_text(row, 6), scratch);
    return true;
}

int scan_entries(struct trace *trace, const struct scan *scan, entry_visitor *visit, void *context)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    sqlite3_stmt *row = database_query(trace->database,
                                       scan->in_time_order ? SQL_ALL_ENTRIES " " SQL_IN_TIME_ORDER
                                                           : SQL_ALL_ENTRIES,
                                       PARAMETERS(STRING(scan->request)));
    struct entry entry;
    int64_t total = 0;
    int result = 0;

    for (size_t i = 1; i < trace->processes.count; i++)
        total += trace->processes.at[i].events + trace->processes.at[i].spans +
                 trace->processes.at[i].gauges;
    progress_update(scan->progress, "reading events", 0, 0);
    for (uint64_t done = 1; !result && database_step(trace->database, row); done++) {
        if (entry_from_row(trace, row, &entry, &scratch))
            result = visit(&entry, context);
        if (done % PROGRESS_ROWS == 0)
            progress_update(scan->progress, "reading events", done, (uint64_t)total);
    }
    sqlite3_reset(row);
    return result ? result : trace->database->error;
}

int scan_open_spans(struct trace *trace, struct text request, open_span_visitor *visit,
                    void *context)
{
    sqlite3_stmt *row =
        database_query(trace->database, SQL_OPEN_SPANS, PARAMETERS(STRING(request)));
    struct span span;

    while (database_step(trace->database, row)) {
        if (span_from_row(trace->database, &trace->catalog, row, &span))
            visit(&span, column_text(row, 9), context);
    }
    return trace->database->error;
}

int scan_span_families(struct trace *trace, struct text name, struct text request,
                       family_visitor *visit, void *context)
{
    sqlite3_stmt *row = database_query(trace->database, SQL_SPAN_FAMILIES,
                                       PARAMETERS(STRING(name), STRING(request)));
    int64_t parent = 0;
    struct span span;

    while (database_step(trace->database, row)) {
        bool is_child = sqlite3_column_int(row, 11);

        if (!span_from_row(trace->database, &trace->catalog, row, &span))
            continue;
        parent = is_child ? parent : span.id;
        if (!is_child || span.parent == parent)
            visit(&span, is_child, column_text(row, 7), context);
    }
    return trace->database->error;
}

static int visit_rows(struct trace *trace, sqlite3_stmt *row, entry_visitor *visit, void *context)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct entry entry;
    int result = 0;

    while (!result && database_step(trace->database, row)) {
        if (entry_from_row(trace, row, &entry, &scratch))
            result = visit(&entry, context);
    }
    sqlite3_reset(row);
    return result ? result : trace->database->error;
}

int scan_named_entries(struct trace *trace, struct text names, entry_visitor *visit, void *context)
{
    return visit_rows(trace,
                      database_query(trace->database, SQL_NAMED_ENTRIES, PARAMETERS(STRING(names))),
                      visit, context);
}

int scan_later(struct trace *trace, struct later_rows rows, entry_visitor *visit, void *context)
{
    const char *sql = !rows.name.at          ? SQL_LATER_GAUGES
                      : rows.without_request ? SQL_LATER_EVENTS_WITHOUT_REQUEST
                                             : SQL_LATER_EVENTS;

    return visit_rows(
        trace,
        database_query(trace->database, sql, PARAMETERS(STRING(rows.name), INTEGER(rows.after))),
        visit, context);
}

bool scan_find_span(struct trace *trace, int64_t id, struct span *span)
{
    sqlite3_stmt *row = database_query(trace->database, SQL_BACKLOG_SPAN, PARAMETERS(INTEGER(id)));
    bool is_found = database_step(trace->database, row) &&
                    span_from_row(trace->database, &trace->catalog, row, span);

    sqlite3_reset(row);
    return is_found;
}

struct text scan_request_of_span(struct trace *trace, int64_t span, struct buffer *scratch)
{
    sqlite3_stmt *row =
        database_query(trace->database, SQL_REQUEST_OF_SPAN, PARAMETERS(INTEGER(span)));

    scratch->count = 0;
    while (database_step(trace->database, row))
        buffer_add(scratch, column_text(row, 0));
    return scratch->count ? buffer_text(scratch) : NO_TEXT;
}

#define CHOSEN(choice) SQL_CHOOSE_ENTRIES SQL_ALL_ENTRIES choice

int scan_loose_events(struct trace *trace, entry_visitor *visit, void *context)
{
    return visit_rows(
        trace,
        database_query(trace->database, CHOSEN(SQL_ONLY_LOOSE_EVENTS), PARAMETERS(STRING(NO_TEXT))),
        visit, context);
}

int scan_spans_by_start(struct trace *trace, struct text request, entry_visitor *visit,
                        void *context)
{
    return visit_rows(trace,
                      database_query(trace->database, CHOSEN(SQL_ONLY_SPANS_OUTERMOST_FIRST),
                                     PARAMETERS(STRING(request))),
                      visit, context);
}
