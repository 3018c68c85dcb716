/* Sorts the pieces, scans each run that adjoins, and puts every row in its request's place. */
#include "storage/pieces.h"

#include "storage/sql.h"

/* Where the scan is: in which piece of the order, and how far into it. */
struct scan {
    struct pieces *pieces; /* NULL in a user's SQL */
    struct database *database;
    size_t piece;
    int64_t done;
};

static _Thread_local struct scan scan;

static const struct piece *ordered_piece(const struct pieces *pieces, size_t position)
{
    return &pieces->list.at[pieces->order.at[position].row];
}

static void take_event(sqlite3_context *call, int count, sqlite3_value **columns)
{
    struct pieces *pieces = scan.pieces;
    const struct piece *piece;
    struct event *event;
    int64_t shape, thread;

    (void)call;
    if (!pieces || scan.piece == pieces->order.count)
        return;
    shape = sqlite3_value_int64(columns[1]);
    thread = sqlite3_value_int64(columns[2]);
    if (!catalog_check(pieces->catalog, scan.database, shape, thread))
        return;
    piece = ordered_piece(pieces, scan.piece);
    event = &pieces->events.at[piece->destination + (size_t)scan.done];
    *event = (struct event){.id = piece->first_id + scan.done,
                            .time_ns = sqlite3_value_int64(columns[0]),
                            .chunk_id = value_integer(columns[3]),
                            .shape = (uint32_t)shape,
                            .thread = (uint32_t)thread};
    if (count > 4)
        event->metadata = buffer_keep(&pieces->metadata, value_text(columns[4]));
    if (++scan.done == piece->events) {
        scan.piece++;
        scan.done = 0;
    }
}

static void finish_taking(sqlite3_context *call)
{
    (void)call;
}

void pieces_set_up(struct database *database)
{
    sqlite3_create_function(database->connection, "take_event", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                            NULL, NULL, take_event, finish_taking);
}

static bool copy_if_recent(struct pieces *pieces, const struct piece *piece)
{
    const struct recent_events *recent = pieces->recent;

    if (!recent || piece->first_id < recent->first_id ||
        piece->first_id + piece->events > recent->end_id)
        return false;
    for (int64_t i = 0; i < piece->events; i++) {
        const struct recent_event *event = recent_event(recent, piece->first_id + i);

        pieces->events.at[piece->destination + (size_t)i] =
            (struct event){piece->first_id + i, event->time_ns, event->chunk_id,
                           event->shape,        event->thread,  {0, 0}};
    }
    return true;
}

static void put_in_order(struct pieces *pieces)
{
    pieces->order.count = pieces->fetched = 0;
    array_reserve(&pieces->events, pieces->events.count);
    for (size_t i = 0; i < pieces->list.count; i++) {
        if (!copy_if_recent(pieces, &pieces->list.at[i]))
            order_add(&pieces->order, pieces->list.at[i].first_id, (int64_t)i);
    }
    order_sort(&pieces->order);
    pieces->is_ordered = true;
}

bool pieces_fetch_some(struct pieces *pieces, struct database *database, int64_t events)
{
    const char *sql = pieces->with_metadata ? SQL_SCAN_EVENTS_WITH_METADATA : SQL_SCAN_EVENTS;
    size_t next;

    if (!pieces->is_ordered)
        put_in_order(pieces);
    next = pieces->fetched;
    scan = (struct scan){.pieces = pieces, .database = database, .piece = next};
    while (next < pieces->order.count && events > 0 && !database->error) {
        int64_t first_id = ordered_piece(pieces, next)->first_id;
        int64_t end_id = first_id;

        while (next < pieces->order.count && ordered_piece(pieces, next)->first_id == end_id &&
               end_id - first_id < events)
            end_id += ordered_piece(pieces, next++)->events;
        database_run(database, sql, PARAMETERS(INTEGER(first_id), INTEGER(end_id)));
        if (scan.piece != next || scan.done)
            database_fail_damaged(database, "some of a request's events are missing");
        events -= end_id - first_id;
    }
    scan = (struct scan){0};
    pieces->fetched = next;
    return next < pieces->order.count && !database->error;
}

void pieces_free(struct pieces *pieces)
{
    array_free(&pieces->list);
    order_free(&pieces->order);
    array_free(&pieces->events);
    buffer_free(&pieces->metadata);
}
