/* Finds new rows by their ids, so a step costs what the trace has gained, not what it holds. */
#include "storage/cursor.h"

#include <sys/stat.h>

#include "proto/clock.h"
#include "storage/sql.h"

#define QUIET_NS HT_SECOND
#define WAIT_MAX_NS (5 * HT_SECOND)

enum {
    CONTEXT_EVENTS = 16384, /* how far back a request is read for the partners of its new events */
    MORE_CONTEXT_EVENTS = 1 << 20,
    BATCH_REQUESTS = 4096,
    GAPS_PER_TURN = 16384,
};

struct step {
    struct cursor *cursor;
    struct trace *trace;
    const struct cursor_visit *visit;
    ARRAY(struct event) earlier;
    ARRAY(const struct grown_request *) deferred; /* to be read again, from further back */
    bool may_defer;
};

static struct position position_in(sqlite3_stmt *row)
{
    return (struct position){column_integer(row, 0), column_integer(row, 1), column_integer(row, 2),
                             column_integer(row, 3), column_integer(row, 4)};
}

struct position cursor_read_position(struct trace *trace, struct position *expired)
{
    sqlite3_stmt *row = database_query(trace->database, SQL_READ_POSITION, NO_PARAMETERS);
    struct position end = {0};

    *expired = end;
    while (database_step(trace->database, row)) {
        end = position_in(row);
        *expired = (struct position){.event = column_integer(row, 5),
                                     .gauge = column_integer(row, 6),
                                     .finish = column_integer(row, 7)};
    }
    return end;
}

/* An import's start moves when it gains older events, so its file stands for it. */
static int64_t identity_of(const struct trace *trace)
{
    struct stat status;

    if (trace->recordings.count > 1 && trace->recordings.at[1].channel.at)
        return trace->recordings.at[1].started_ns;
    return stat(trace->database->path, &status) == 0 ? (int64_t)status.st_ino : 0;
}

bool cursor_meet(struct cursor *cursor, struct trace *trace)
{
    struct position expired;
    struct position end = cursor_read_position(trace, &expired);
    int64_t identity = identity_of(trace);
    bool is_another = cursor->has_begun && !trace->database->error &&
                      (identity != cursor->identity || end.event < cursor->seen.event ||
                       end.gauge < cursor->seen.gauge || end.finish < cursor->seen.finish);

    if (trace->database->error)
        return false;
    if (is_another) {
        cursor->seen = (struct position){0};
        cursor->waiting.count = 0;
        cursor->has_begun = false;
    }
    cursor->identity = identity;
    return is_another;
}

void cursor_skip(struct cursor *cursor, struct trace *trace, int64_t until_ns)
{
    sqlite3_stmt *row = database_query(trace->database, SQL_POSITION_BEFORE,
                                       PARAMETERS(INTEGER(until_ns), INTEGER(cursor->seen.chunk)));

    while (database_step(trace->database, row)) {
        cursor->seen = position_in(row);
        cursor->has_begun = true;
    }
}

int cursor_note_loose_rows(const struct cursor *cursor, struct trace *trace, int64_t *latest_ns)
{
    sqlite3_stmt *row =
        database_query(trace->database, SQL_LATER_LOOSE_ROWS,
                       PARAMETERS(INTEGER(cursor->seen.event), INTEGER(cursor->seen.gauge)));

    while (database_step(trace->database, row)) {
        size_t thread = (size_t)column_integer(row, 0);

        if (thread < trace->catalog.threads.count && column_integer(row, 1) > latest_ns[thread])
            latest_ns[thread] = column_integer(row, 1);
    }
    return trace->database->error;
}

static int compare_ids(const void *first, const void *second)
{
    return COMPARE(((const struct grown_request *)first)->id,
                   ((const struct grown_request *)second)->id);
}

static struct grown_request *find_waiting(const struct cursor *cursor, size_t count, int64_t id)
{
    return count ? bsearch(&(struct grown_request){.id = id}, cursor->waiting.at, count,
                           sizeof(*cursor->waiting.at), compare_ids)
                 : NULL;
}

/* Noting the same growth twice does no harm, which is what lets a failed step be repeated. */
static void note_growth(struct cursor *cursor, struct database *database, int64_t now_ns)
{
    sqlite3_stmt *row =
        database_query(database, SQL_GROWN_REQUESTS,
                       PARAMETERS(INTEGER(cursor->seen.chunk), INTEGER(cursor->seen.event)));
    size_t known = cursor->waiting.count;

    while (database_step(database, row)) {
        int64_t id = column_integer(row, 0);
        struct grown_request *request = find_waiting(cursor, known, id);

        if (request)
            request->grew_ns = now_ns;
        else
            *array_push(&cursor->waiting) = (struct grown_request){
                id, column_integer(row, 1), now_ns, now_ns, id > cursor->seen.request};
    }
    array_sort(&cursor->waiting, compare_ids);
}

static int hand_over(const struct request *request, void *context)
{
    struct step *step = context;
    const struct grown_request *grown =
        find_waiting(step->cursor, step->cursor->waiting.count, request->id);
    struct request before = *request;

    if (grown && step->may_defer && request->is_cut &&
        step->visit->needs_more(request, grown->first_event, step->visit->context)) {
        *array_push(&step->deferred) = grown;
        return 0;
    }
    step->earlier.count = 0;
    for (size_t i = 0; grown && i < request->event_count; i++) {
        if (request->events[i].id < grown->first_event)
            *array_push(&step->earlier) = request->events[i];
    }
    before.events = step->earlier.at;
    before.event_count = step->earlier.count;
    step->visit->request(request, before.event_count ? &before : NULL, step->visit->context);
    return 0;
}

/* 0 if the whole request is within reach. */
static int64_t first_event_to_read(struct database *database, const struct grown_request *request,
                                   int64_t reach)
{
    sqlite3_stmt *row;
    int64_t first_event = 0;
    int64_t events = 0;

    if (request->is_new)
        return 0;
    row = database_query(database, SQL_EARLIER_PIECES,
                         PARAMETERS(INTEGER(request->id), INTEGER(request->first_event)));
    while (database_step(database, row)) {
        if (events >= reach) {
            sqlite3_reset(row);
            return first_event;
        }
        first_event = column_integer(row, 0);
        events += sqlite3_column_int(row, 1);
    }
    return 0;
}

static void visit_requests(struct step *step, struct text tails)
{
    requests_visit(step->trace->database, &step->trace->catalog,
                   &(struct request_query){.tails = tails,
                                           .with_metadata = true,
                                           .progress = tails.at ? NULL : step->visit->progress},
                   hand_over, step);
}

static bool is_due(const struct step *step, const struct grown_request *request, int64_t now_ns)
{
    return step->cursor->is_eager || step->trace->spool != SPOOL_LIVE ||
           now_ns - request->grew_ns >= QUIET_NS || now_ns - request->noticed_ns >= WAIT_MAX_NS;
}

static void add_tail(struct buffer *tails, const struct step *step,
                     const struct grown_request *request, int64_t reach)
{
    buffer_add(tails, tails->count ? TEXT(",\"") : TEXT("{\""));
    buffer_add_integer(tails, request->id);
    buffer_add(tails, TEXT("\":"));
    buffer_add_integer(tails, first_event_to_read(step->trace->database, request, reach));
}

static void visit_tails(struct step *step, struct buffer *tails, bool may_defer)
{
    if (!tails->count)
        return;
    step->may_defer = may_defer;
    buffer_add_byte(tails, '}');
    visit_requests(step, buffer_text(tails));
    tails->count = 0;
}

static void visit_due(struct step *step, int64_t now_ns)
{
    CLEANUP(buffer_free) struct buffer tails = {0};
    const struct cursor *cursor = step->cursor;

    for (size_t i = 0; i < cursor->waiting.count; i++) {
        if (is_due(step, &cursor->waiting.at[i], now_ns))
            add_tail(&tails, step, &cursor->waiting.at[i], CONTEXT_EVENTS);
        if ((i + 1) % BATCH_REQUESTS == 0)
            visit_tails(step, &tails, true);
    }
    visit_tails(step, &tails, true);
    for (size_t i = 0; i < step->deferred.count; i++)
        add_tail(&tails, step, step->deferred.at[i], MORE_CONTEXT_EVENTS);
    visit_tails(step, &tails, false);
}

static void visit_spans(const struct step *step)
{
    struct database *database = step->trace->database;
    sqlite3_stmt *row = database_query(database, SQL_FINISHED_SPANS,
                                       PARAMETERS(INTEGER(step->cursor->seen.finish)));
    struct span span;

    while (database_step(database, row)) {
        if (span_from_row(database, &step->trace->catalog, row, &span) &&
            span.duration_ns != HT_NO_VALUE)
            step->visit->span(&span, step->visit->context);
    }
}

int cursor_advance(struct cursor *cursor, struct trace *trace, int64_t now_ns,
                   const struct cursor_visit *visit)
{
    struct step step = {.cursor = cursor, .trace = trace, .visit = visit};
    struct position expired;
    struct position end = cursor_read_position(trace, &expired);
    bool is_overtaken = expired.event > cursor->seen.event || expired.gauge > cursor->seen.gauge ||
                        expired.finish > cursor->seen.finish;
    size_t kept = 0;

    /* What is there at first streams past, since a list of it would be as long as the trace. */
    if (!cursor->has_begun)
        visit_requests(&step, NO_TEXT);
    else if (end.event > cursor->seen.event)
        note_growth(cursor, trace->database, now_ns);
    visit_due(&step, now_ns);
    visit_spans(&step);
    array_free(&step.earlier);
    array_free(&step.deferred);
    if (trace->database->error)
        return trace->database->error;
    for (size_t i = 0; i < cursor->waiting.count; i++) {
        const struct grown_request *request = &cursor->waiting.at[i];

        if (is_due(&step, request, now_ns))
            is_overtaken |= request->first_event <= expired.event;
        else
            cursor->waiting.at[kept++] = *request;
    }
    cursor->waiting.count = kept;
    cursor->overtaken += cursor->has_begun && is_overtaken;
    cursor->seen = end;
    cursor->has_begun = true;
    return 0;
}

void cursor_free(struct cursor *cursor)
{
    array_free(&cursor->waiting);
}

/* Both lists are in the order of ids. */
static void narrow_gaps(struct span_gaps *gaps, struct database *database)
{
    sqlite3_stmt *row =
        database_query(database, SQL_LATER_FINISHES, PARAMETERS(INTEGER(gaps->finish)));
    struct span_gaps left = {.finish = gaps->finish, .turn = gaps->turn};
    size_t next = 0;

    while (database_step(database, row)) {
        struct id_range ended = {column_integer(row, 0), column_integer(row, 1)};

        if (column_integer(row, 2) > left.finish)
            left.finish = column_integer(row, 2);
        for (; next < gaps->list.count && gaps->list.at[next].ids.first <= ended.last; next++) {
            struct span_gap *gap = &gaps->list.at[next];

            if (gap->ids.last < ended.first) {
                *array_push(&left.list) = *gap;
                continue;
            }
            if (gap->ids.first < ended.first)
                *array_push(&left.list) =
                    (struct span_gap){.ids = {gap->ids.first, ended.first - 1}};
            if (gap->ids.last > ended.last) {
                *gap = (struct span_gap){.ids = {ended.last + 1, gap->ids.last}};
                break;
            }
        }
    }
    while (next < gaps->list.count)
        *array_push(&left.list) = gaps->list.at[next++];
    array_free(&gaps->list);
    *gaps = left;
}

/* A thread that ends leaves the rest of its block of ids vacant for good, and nothing tells that
 * from one that sleeps. So where there are very many, the older ones take turns. */
int span_gaps_visit_open(struct span_gaps *gaps, struct trace *trace, open_span_visitor *visit,
                         void *context)
{
    struct database *database = trace->database;
    size_t turns;

    if (!gaps->list.count)
        *array_push(&gaps->list) = (struct span_gap){.ids = ALL_IDS};
    narrow_gaps(gaps, database);
    turns = 1 + gaps->list.count / GAPS_PER_TURN;
    gaps->turn++;
    for (size_t i = 0; i < gaps->list.count; i++) {
        struct span_gap *gap = &gaps->list.at[i];
        sqlite3_stmt *row;
        struct span span;

        if (gap->is_vacant && i + GAPS_PER_TURN < gaps->list.count && (i + gaps->turn) % turns)
            continue;
        row = database_query(database, SQL_OPEN_SPANS_BETWEEN,
                             PARAMETERS(INTEGER(gap->ids.first), INTEGER(gap->ids.last)));
        for (gap->is_vacant = true; database_step(database, row); gap->is_vacant = false) {
            if (span_from_row(database, &trace->catalog, row, &span))
                visit(&span, column_text(row, 9), context);
        }
    }
    return database->error;
}
