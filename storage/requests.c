/* Reads requests a group at a time. Where a second connection can be had, it fetches the next
 * group's events on another thread while this group is visited. */
#include "storage/requests.h"

#include "storage/sql.h"

enum {
    GROUP_EVENTS = 16384,
    GROUP_REQUESTS = 4096,
    /* A group with more has a long request, and two of those are not held at once. */
    AHEAD_MAX_EVENTS = 16 * GROUP_EVENTS,
    HELP_EVENTS = 512,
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

struct group {
    ARRAY(struct member) members;
    struct buffer names;
    struct pieces pieces;
    struct database *fetcher; /* whose job fetches it */
};

struct iterator {
    struct database *database;
    const struct catalog *catalog;
    const struct request_query *query;
    request_visitor *visit;
    void *context;
    bool with_spans;

    struct database *twin;
    bool has_sought_twin;
    struct group groups[2];
    struct group *filling;
    struct group *ahead; /* which the twin has, if any */

    /* Of the request in hand. */
    ARRAY(struct span) spans;
    struct buffer *metadata;
};

/* NULL in a user's SQL. */
static _Thread_local struct iterator *taking_spans;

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
    struct iterator *iterator = taking_spans;
    int64_t shape = sqlite3_value_int64(columns[2]);
    int64_t thread = sqlite3_value_int64(columns[3]);
    bool is_full =
        !iterator || (iterator->spans.count && iterator->spans.count == iterator->query->rows_max);

    (void)count;
    sqlite3_result_int(call, is_full);
    if (is_full || !catalog_check(iterator->catalog, iterator->database, shape, thread))
        return;
    *array_push(&iterator->spans) = (struct span){
        .id = sqlite3_value_int64(columns[0]),
        .parent = sqlite3_value_int64(columns[1]),
        .shape = (uint32_t)shape,
        .thread = (uint32_t)thread,
        .start_ns = sqlite3_value_int64(columns[4]),
        .duration_ns = value_integer(columns[5]),
        .items = value_integer(columns[6]),
        .is_batch = sqlite3_value_int(columns[7]),
        .metadata = buffer_keep(iterator->metadata,
                                iterator->query->with_metadata ? value_text(columns[8]) : NO_TEXT)};
}

static void fetch_spans(struct iterator *iterator, int64_t request, bool *is_long)
{
    taking_spans = iterator;
    *is_long |=
        database_run(iterator->database, SQL_SPANS_OF_REQUEST,
                     PARAMETERS(INTEGER(request), INTEGER(iterator->query->with_metadata))) == 1;
    taking_spans = NULL;
}

static void sort_spans(struct iterator *iterator)
{
    for (size_t i = 1; i < iterator->spans.count; i++) {
        if (compare_spans(&iterator->spans.at[i - 1], &iterator->spans.at[i]) > 0) {
            array_sort(&iterator->spans, compare_spans);
            return;
        }
    }
}

static int visit_group(struct iterator *iterator, struct group *group)
{
    const struct member *end = group->members.at + group->members.count;
    struct pieces *pieces = &group->pieces;
    int result = 0;

    iterator->metadata = &pieces->metadata;
    for (const struct member *next = group->members.at; !result && next < end;) {
        struct request request = {.id = next->id,
                                  .run = next->run,
                                  .name = buffer_slice(&group->names, next->name),
                                  .events = pieces->events.at + next->first_event,
                                  .metadata = &pieces->metadata};
        size_t first_event = next->first_event;

        iterator->spans.count = 0;
        do {
            if (iterator->with_spans)
                fetch_spans(iterator, next->id, &request.is_long);
            request.is_cut |= next->is_cut;
            request.is_long |= next->is_long;
            next++;
        } while (next < end && next->continues);
        if (iterator->database->error)
            break;
        sort_spans(iterator);
        request.spans = iterator->spans.at;
        request.span_count = iterator->spans.count;
        request.event_count = (next < end ? next->first_event : pieces->events.count) - first_event;
        sort_events(request.events, request.event_count);
        if (request.event_count || request.span_count)
            result = iterator->visit(&request, iterator->context);
    }
    group->members.count = group->names.count = 0;
    if (pieces->events.count > AHEAD_MAX_EVENTS)
        pieces_free(pieces);
    pieces_clear(pieces);
    return result ? result : iterator->database->error;
}

static int fetch_ahead(void *context)
{
    struct group *group = context;

    return pieces_fetch(&group->pieces, group->fetcher);
}

/* Visits the group that the twin has, after giving it `next`, which may be NULL. */
static int take_turns(struct iterator *iterator, struct group *next)
{
    struct group *fetched = iterator->ahead;

    if (fetched && database_wait(fetched->fetcher))
        return iterator->database->error = fetched->fetcher->error;
    iterator->ahead = next;
    if (next) {
        next->fetcher = iterator->twin;
        iterator->filling = &iterator->groups[next == iterator->groups];
        job_start(&iterator->twin->job, fetch_ahead, next);
    }
    return fetched ? visit_group(iterator, fetched) : 0;
}

/* Leaves no group behind. */
static int visit_now(struct iterator *iterator)
{
    int result = take_turns(iterator, NULL);

    if (!result)
        result = pieces_fetch(&iterator->filling->pieces, iterator->database);
    return result ? result : visit_group(iterator, iterator->filling);
}

static int hand_over_full_group(struct iterator *iterator)
{
    if (!iterator->has_sought_twin) {
        iterator->has_sought_twin = true;
        iterator->twin = database_open_twin(iterator->database);
        if (iterator->twin)
            pieces_set_up(iterator->twin);
        /* In the order of their names, requests come back to the same pages. */
        if (iterator->twin && !iterator->query->merge_runs)
            database_script(iterator->twin, SQL_SHRINK_CACHE);
    }
    if (!iterator->twin || database_known_error(iterator->twin) ||
        iterator->filling->pieces.events.count > AHEAD_MAX_EVENTS)
        return visit_now(iterator);
    /* Fetching takes longer than most visits, so begin on this group while the twin has the last.
     */
    while (!job_has_ended(&iterator->twin->job) &&
           pieces_fetch_some(&iterator->filling->pieces, iterator->database, HELP_EVENTS))
        ;
    return iterator->database->error ? iterator->database->error
                                     : take_turns(iterator, iterator->filling);
}

static bool is_full(const struct group *group)
{
    return group->pieces.events.count >= GROUP_EVENTS || group->members.count >= GROUP_REQUESTS;
}

static bool continues_last_member(const struct iterator *iterator, struct text name)
{
    const struct group *group = iterator->filling;

    return iterator->query->merge_runs && group->members.count &&
           text_equals(
               name, buffer_slice(&group->names, group->members.at[group->members.count - 1].name));
}

static void add_member(struct iterator *iterator, sqlite3_stmt *row, bool continues)
{
    struct group *group = iterator->filling;
    struct member member = {.id = sqlite3_column_int64(row, 0),
                            .run = (uint32_t)sqlite3_column_int64(row, 1),
                            .name = buffer_keep(&group->names, column_text(row, 2)),
                            .first_event = group->pieces.events.count,
                            .is_cut = sqlite3_column_int(row, 5),
                            .continues = continues};

    if (member.run > iterator->catalog->last_run)
        database_fail_damaged(iterator->database, "a request's run is missing");
    *array_push(&group->members) = member;
}

static void add_piece(struct iterator *iterator, sqlite3_stmt *row)
{
    struct group *group = iterator->filling;
    struct member *member = &group->members.at[group->members.count - 1];
    size_t rows_max = iterator->query->rows_max;
    int64_t room = (int64_t)(member->first_event + rows_max - group->pieces.events.count);
    int64_t first_id = sqlite3_column_int64(row, 3);
    int64_t events = sqlite3_column_int64(row, 4);

    if (rows_max && events > room) {
        events = room;
        member->is_long = true;
    }
    if (events < 0 || events > PIECE_MAX_EVENTS || !time_is_storable(first_id))
        database_fail_damaged(iterator->database, "a request has an impossible range of events");
    else if (events)
        pieces_add(&group->pieces, first_id, events);
}

static sqlite3_stmt *query_pieces(struct database *database, const struct request_query *query)
{
    const char *sql = query->ids.at        ? SQL_PIECES_OF_IDS
                      : query->tails.at    ? SQL_PIECES_OF_TAILS
                      : query->since_chunk ? SQL_PIECES_OF_TOUCHED
                      : query->name.at     ? SQL_PIECES_OF_NAME
                      : query->merge_runs  ? SQL_PIECES_IN_NAME_ORDER
                                           : SQL_PIECES_OF_ALL;
    struct text choice = query->ids.at ? query->ids : query->tails.at ? query->tails : query->name;

    return database_query(
        database, sql,
        PARAMETERS(INTEGER(query->run),
                   {query->since_chunk ? query->since_chunk : HT_NO_VALUE, choice}));
}

static int read_groups(struct iterator *iterator, int64_t total)
{
    sqlite3_stmt *row = query_pieces(iterator->database, iterator->query);
    int64_t last_id = 0;
    uint64_t done = 0;
    int result = 0;

    while (database_step(iterator->database, row)) {
        int64_t id = sqlite3_column_int64(row, 0);

        if (id != last_id || !done) {
            bool continues = continues_last_member(iterator, column_text(row, 2));

            if (!continues && is_full(iterator->filling)) {
                result = hand_over_full_group(iterator);
                progress_update(iterator->query->progress, "reading requests", done,
                                (uint64_t)total);
            }
            if (result)
                break;
            add_member(iterator, row, continues);
            last_id = id;
            done++;
        }
        add_piece(iterator, row);
    }
    sqlite3_reset(row);
    if (result || !done)
        return result ? result : iterator->database->error;
    return visit_now(iterator);
}

/* Doing this again would make SQLite recompile every statement. */
static void set_up(struct database *database)
{
    if (database->takes_requests)
        return;
    database->takes_requests = true;
    pieces_set_up(database);
    sqlite3_create_function(database->connection, "take_span", 9, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                            NULL, take_span, NULL, NULL);
}

static void free_iterator(struct iterator *iterator)
{
    database_close(iterator->twin);
    for (size_t i = 0; i < COUNT_OF(iterator->groups); i++) {
        array_free(&iterator->groups[i].members);
        buffer_free(&iterator->groups[i].names);
        pieces_free(&iterator->groups[i].pieces);
    }
    array_free(&iterator->spans);
}

int requests_visit(struct database *database, const struct catalog *catalog,
                   const struct request_query *query, request_visitor *visit, void *context)
{
    const struct group empty = {.pieces = {.catalog = catalog,
                                           .recent = query->recent,
                                           .with_metadata = query->with_metadata}};
    CLEANUP(free_iterator) struct iterator iterator = {.database = database,
                                                       .catalog = catalog,
                                                       .query = query,
                                                       .visit = visit,
                                                       .context = context,
                                                       .groups = {empty, empty},
                                                       .filling = iterator.groups};
    sqlite3_stmt *row = database_query(database, SQL_HAS_MEMBERS, NO_PARAMETERS);
    int64_t total;

    if (!database_step(database, row))
        return database->error;
    iterator.with_spans = query->with_spans && sqlite3_column_int(row, 0);
    total = sqlite3_column_int64(row, 1);
    sqlite3_reset(row);
    set_up(database);
    return read_groups(&iterator, total);
}
