/* Reads requests a group at a time: a group's pieces lie side by side, so few scans fetch them. */
#include "storage/requests.h"

#include "storage/order.h"
#include "storage/sql.h"

enum {
    GROUP_EVENTS = 16384,
    GROUP_REQUESTS = 4096,
    INSERTION_SORT_MAX = 64,
    PIECE_MAX_EVENTS = 1 << 24,
};

struct member {
    int64_t id;
    uint32_t run;
    struct slice name;
    size_t first_event;
    bool is_cut;
    bool is_long;
    bool continues; /* the same name as the member before, to be visited with it */
};

struct piece {
    int64_t first_id;
    int64_t events;
    size_t destination;
};

struct group {
    struct database *database;
    const struct catalog *catalog;
    const struct request_query *query;
    bool with_spans;

    ARRAY(struct member) members;
    ARRAY(struct piece) pieces;
    struct order piece_order;
    ARRAY(struct event) events;
    ARRAY(struct span) spans;
    struct buffer names;
    struct buffer metadata;

    /* Where the scan is: in which piece of piece_order, and how far into it. */
    size_t scan_piece;
    int64_t scan_done;
};

static const struct piece *ordered_piece(const struct group *group, size_t position)
{
    return &group->pieces.at[group->piece_order.at[position].row];
}

static void take_event(sqlite3_context *call, int count, sqlite3_value **columns)
{
    struct group *group = sqlite3_user_data(call);
    int64_t shape = sqlite3_value_int64(columns[1]);
    int64_t thread = sqlite3_value_int64(columns[2]);
    const struct piece *piece;
    struct event *event;

    if (group->scan_piece == group->piece_order.count ||
        !catalog_check(group->catalog, group->database, shape, thread))
        return;
    piece = ordered_piece(group, group->scan_piece);
    event = &group->events.at[piece->destination + (size_t)group->scan_done];
    *event = (struct event){.id = piece->first_id + group->scan_done,
                            .time_ns = sqlite3_value_int64(columns[0]),
                            .chunk_id = value_integer(columns[3]),
                            .shape = (uint32_t)shape,
                            .thread = (uint32_t)thread};
    if (count > 4)
        event->metadata = buffer_keep(&group->metadata, value_text(columns[4]));
    if (++group->scan_done == piece->events) {
        group->scan_piece++;
        group->scan_done = 0;
    }
}

static void finish_taking(sqlite3_context *call)
{
    (void)call;
}

static bool copy_if_recent(struct group *group, const struct piece *piece)
{
    const struct recent_events *recent = group->query->recent;

    if (!recent || piece->first_id < recent->first_id ||
        piece->first_id + piece->events > recent->end_id)
        return false;
    for (int64_t i = 0; i < piece->events; i++) {
        const struct recent_event *event = recent_event(recent, piece->first_id + i);

        group->events.at[piece->destination + (size_t)i] =
            (struct event){piece->first_id + i, event->time_ns, event->chunk_id,
                           event->shape,        event->thread,  {0, 0}};
    }
    return true;
}

static void fetch_events(struct group *group)
{
    const char *sql = group->query->with_metadata ? SQL_SCAN_EVENTS_WITH_METADATA : SQL_SCAN_EVENTS;

    group->piece_order.count = 0;
    array_reserve(&group->events, group->events.count);
    for (size_t i = 0; i < group->pieces.count; i++) {
        if (!copy_if_recent(group, &group->pieces.at[i]))
            order_add(&group->piece_order, group->pieces.at[i].first_id, (int64_t)i);
    }
    order_sort(&group->piece_order);
    group->scan_piece = 0;
    group->scan_done = 0;
    for (size_t next = 0; next < group->piece_order.count && !group->database->error;) {
        int64_t first_id = ordered_piece(group, next)->first_id;
        int64_t end_id = first_id;

        while (next < group->piece_order.count && ordered_piece(group, next)->first_id == end_id)
            end_id += ordered_piece(group, next++)->events;
        database_run(group->database, sql, PARAMETERS(INTEGER(first_id), INTEGER(end_id)));
        if (group->scan_piece != next || group->scan_done)
            database_fail_damaged(group->database, "some of a request's events are missing");
    }
}

/* Equal times keep the order in which the events were stored. */
static int compare_events(const void *first, const void *second)
{
    const struct event *a = first;
    const struct event *b = second;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->id, b->id);
}

static void sort_events(struct event *events, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct event event;
        size_t j = i;

        if (compare_events(&events[i - 1], &events[i]) < 0)
            continue;
        if (count > INSERTION_SORT_MAX) {
            qsort(events, count, sizeof(*events), compare_events);
            return;
        }
        for (event = events[i]; j > 0 && compare_events(&events[j - 1], &event) > 0; j--)
            events[j] = events[j - 1];
        events[j] = event;
    }
}

static int compare_spans(const void *first, const void *second)
{
    const struct span *a = first;
    const struct span *b = second;

    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : COMPARE(a->id, b->id);
}

bool span_from_row(struct database *database, const struct catalog *catalog, sqlite3_stmt *row,
                   struct span *span)
{
    int64_t shape = sqlite3_column_int64(row, 2);
    int64_t thread = sqlite3_column_int64(row, 3);

    *span = (struct span){.id = sqlite3_column_int64(row, 0),
                          .parent = sqlite3_column_int64(row, 1),
                          .shape = (uint32_t)shape,
                          .thread = (uint32_t)thread,
                          .start_ns = sqlite3_column_int64(row, 4),
                          .duration_ns = column_integer(row, 5),
                          .items = column_integer(row, 6),
                          .is_batch = sqlite3_column_int(row, 8)};
    return catalog_check(catalog, database, shape, thread);
}

/* True if there is no room for it. */
static void take_span(sqlite3_context *call, int count, sqlite3_value **columns)
{
    struct group *group = sqlite3_user_data(call);
    int64_t shape = sqlite3_value_int64(columns[2]);
    int64_t thread = sqlite3_value_int64(columns[3]);
    bool is_full =
        !group->query || (group->spans.count && group->spans.count == group->query->rows_max);

    (void)count;
    sqlite3_result_int(call, is_full);
    if (is_full || !catalog_check(group->catalog, group->database, shape, thread))
        return;
    *array_push(&group->spans) = (struct span){
        .id = sqlite3_value_int64(columns[0]),
        .parent = sqlite3_value_int64(columns[1]),
        .shape = (uint32_t)shape,
        .thread = (uint32_t)thread,
        .start_ns = sqlite3_value_int64(columns[4]),
        .duration_ns = value_integer(columns[5]),
        .items = value_integer(columns[6]),
        .is_batch = sqlite3_value_int(columns[7]),
        .metadata = buffer_keep(&group->metadata,
                                group->query->with_metadata ? value_text(columns[8]) : NO_TEXT)};
}

static void fetch_spans(struct group *group, int64_t request, bool *is_long)
{
    *is_long |=
        database_run(group->database, SQL_SPANS_OF_REQUEST,
                     PARAMETERS(INTEGER(request), INTEGER(group->query->with_metadata))) == 1;
}

static void sort_spans(struct group *group)
{
    for (size_t i = 1; i < group->spans.count; i++) {
        if (compare_spans(&group->spans.at[i - 1], &group->spans.at[i]) > 0) {
            array_sort(&group->spans, compare_spans);
            return;
        }
    }
}

static int visit_group(struct group *group, request_visitor *visit, void *context)
{
    const struct member *end = group->members.at + group->members.count;
    int result = 0;

    fetch_events(group);
    for (const struct member *next = group->members.at; !result && next < end;) {
        struct request request = {.id = next->id,
                                  .run = next->run,
                                  .name = buffer_slice(&group->names, next->name),
                                  .events = group->events.at + next->first_event,
                                  .metadata = &group->metadata};
        size_t first_event = next->first_event;

        group->spans.count = 0;
        do {
            if (group->with_spans)
                fetch_spans(group, next->id, &request.is_long);
            request.is_cut |= next->is_cut;
            request.is_long |= next->is_long;
            next++;
        } while (next < end && next->continues);
        if (group->database->error)
            break;
        sort_spans(group);
        request.spans = group->spans.at;
        request.span_count = group->spans.count;
        request.event_count = (next < end ? next->first_event : group->events.count) - first_event;
        sort_events(request.events, request.event_count);
        if (request.event_count || request.span_count)
            result = visit(&request, context);
    }
    group->members.count = group->pieces.count = group->events.count = 0;
    group->names.count = group->metadata.count = 0;
    return result ? result : group->database->error;
}

static bool continues_last_member(const struct group *group, struct text name)
{
    return group->query->merge_runs && group->members.count &&
           text_equals(
               name, buffer_slice(&group->names, group->members.at[group->members.count - 1].name));
}

static void add_piece(struct group *group, sqlite3_stmt *row)
{
    struct piece piece = {sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4),
                          group->events.count};
    struct member *member = &group->members.at[group->members.count - 1];
    int64_t room = (int64_t)(member->first_event + group->query->rows_max - group->events.count);

    if (group->query->rows_max && piece.events > room) {
        piece.events = room;
        member->is_long = true;
    }
    if (piece.events < 0 || piece.events > PIECE_MAX_EVENTS || !time_is_storable(piece.first_id)) {
        database_fail_damaged(group->database, "a request has an impossible range of events");
    } else if (piece.events) {
        *array_push(&group->pieces) = piece;
        group->events.count += (size_t)piece.events;
    }
}

static int read_groups(struct group *group, int64_t total, request_visitor *visit, void *context)
{
    const struct request_query *query = group->query;
    const char *sql = query->ids.at        ? SQL_PIECES_OF_IDS
                      : query->tails.at    ? SQL_PIECES_OF_TAILS
                      : query->since_chunk ? SQL_PIECES_OF_TOUCHED
                      : query->name.at     ? SQL_PIECES_OF_NAME
                      : query->merge_runs  ? SQL_PIECES_IN_NAME_ORDER
                                           : SQL_PIECES_OF_ALL;
    struct text choice = query->ids.at ? query->ids : query->tails.at ? query->tails : query->name;
    sqlite3_stmt *row =
        database_query(group->database, sql,
                       PARAMETERS(INTEGER(query->run),
                                  {query->since_chunk ? query->since_chunk : HT_NO_VALUE, choice}));
    int64_t last_id = 0;
    uint64_t done = 0;
    int result = 0;

    while (!result && database_step(group->database, row)) {
        struct member member = {.id = sqlite3_column_int64(row, 0)};

        if (member.id != last_id || !group->members.count) {
            last_id = member.id;
            member.continues = continues_last_member(group, column_text(row, 2));
            if (!member.continues &&
                (group->events.count >= GROUP_EVENTS || group->members.count >= GROUP_REQUESTS)) {
                result = visit_group(group, visit, context);
                progress_update(query->progress, "reading requests", done, (uint64_t)total);
            }
            member.run = (uint32_t)sqlite3_column_int64(row, 1);
            if (member.run > group->catalog->last_run)
                database_fail_damaged(group->database, "a request's run is missing");
            member.name = buffer_keep(&group->names, column_text(row, 2));
            member.is_cut = sqlite3_column_int(row, 5);
            member.first_event = group->events.count;
            *array_push(&group->members) = member;
            done++;
        }
        add_piece(group, row);
    }
    sqlite3_reset(row);
    if (result || !group->members.count)
        return result ? result : group->database->error;
    return visit_group(group, visit, context);
}

int requests_visit(struct database *database, const struct catalog *catalog,
                   const struct request_query *query, request_visitor *visit, void *context)
{
    /* Registering a function again would make SQLite recompile every statement. */
    struct group *group = database->group;
    sqlite3_stmt *row = database_query(database, SQL_HAS_MEMBERS, NO_PARAMETERS);
    int64_t total;
    int result;

    if (!database_step(database, row))
        return database->error;
    if (!group) {
        database->group = group = allocate_zeroed(sizeof(*group));
        sqlite3_create_function_v2(database->connection, "take_event", -1,
                                   SQLITE_UTF8 | SQLITE_DIRECTONLY, group, NULL, take_event,
                                   finish_taking, free);
        sqlite3_create_function_v2(database->connection, "take_span", 9,
                                   SQLITE_UTF8 | SQLITE_DIRECTONLY, group, take_span, NULL, NULL,
                                   NULL);
    }
    *group = (struct group){.database = database,
                            .catalog = catalog,
                            .query = query,
                            .with_spans = query->with_spans && sqlite3_column_int(row, 0)};
    total = sqlite3_column_int64(row, 1);
    sqlite3_reset(row);
    result = read_groups(group, total, visit, context);
    group->query = NULL; /* a user's SQL can call the functions too */
    array_free(&group->members);
    array_free(&group->pieces);
    order_free(&group->piece_order);
    array_free(&group->events);
    array_free(&group->spans);
    buffer_free(&group->names);
    buffer_free(&group->metadata);
    return result;
}
