/* Inserts requests, events and gauges, and notes what each chunk holds. */
#include "storage/inserter.h"

#include "storage/bulk.h"
#include "storage/json.h"
#include "storage/sql.h"

enum {
    /* Requests this close share a row of _touch: passing over a few costs less than a row does. */
    TOUCH_GAP_MAX = 32,
    PREFETCH_ROWS = 8,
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

void inserter_init(struct inserter *inserter, struct database *database)
{
    inserter->database = database;
    bulk_set_up(database);
    sqlite3_create_function(database->connection, "merged", 2, SQLITE_UTF8, &inserter->scratch,
                            sql_merged, NULL, NULL);
}

static void fill_request(union bulk_cell *cells, size_t row, const void *context)
{
    const struct inserter *inserter = context;

    cells[0].integer = inserter->last_request - (int64_t)(inserter->rows->requests.count - 1 - row);
    cells[1].integer = inserter->rows->requests.at[row].run;
    cells[2].text = buffer_slice(&inserter->rows->texts, inserter->rows->requests.at[row].name);
}

static const struct staged_event *event_in_order(const struct inserter *inserter, size_t row)
{
    return &inserter->rows->events.at[inserter->rows->events_by_request.at[row].row];
}

/* Another core has written the event, and its place among the recent ones is cold. Here, waiting
 * for either overlaps SQLite's work. */
static void fill_event(union bulk_cell *cells, size_t row, const void *context)
{
    const struct inserter *inserter = context;
    const struct staged_event *event = event_in_order(inserter, row);

    if (row + PREFETCH_ROWS < inserter->rows->events.count)
        __builtin_prefetch(event_in_order(inserter, row + PREFETCH_ROWS));
    if (inserter->recent.at) {
        int64_t id = inserter->last_event + 1 + (int64_t)row;

        __builtin_prefetch(recent_event(&inserter->recent, id + PREFETCH_ROWS), true);
        *recent_event(&inserter->recent, id) = event->row;
    }
    cells[0].integer = event->row.time_ns;
    cells[1].integer = event->row.shape;
    cells[2].integer = event->row.thread;
    cells[3].integer = event->row.chunk_id;
    cells[4].text = buffer_slice(&inserter->rows->texts, event->metadata);
}

static void fill_piece(union bulk_cell *cells, size_t row, const void *context)
{
    const struct piece_row *piece = &((const struct inserter *)context)->pieces.at[row];

    cells[0].integer = piece->request;
    cells[1].integer = piece->first_event;
    cells[2].integer = piece->events;
}

static void fill_gauge(union bulk_cell *cells, size_t row, const void *context)
{
    const struct inserter *inserter = context;
    const struct staged_gauge *gauge = &inserter->rows->gauges.at[row];

    cells[0].integer = inserter->last_gauge + 1 + (int64_t)row;
    cells[1].integer = gauge->time_ns;
    cells[2].integer = gauge->shape;
    cells[3].integer = gauge->thread;
    cells[4].text = buffer_slice(&inserter->rows->texts, gauge->request);
    cells[5].real = gauge->value;
    cells[6].text = buffer_slice(&inserter->rows->texts, gauge->metadata);
}

static void fill_touch(union bulk_cell *cells, size_t row, const void *context)
{
    const struct inserter *inserter = context;

    cells[0].integer = inserter->chunk;
    cells[1].integer = inserter->touches.at[row].first;
    cells[2].integer = inserter->touches.at[row].last;
}

static void insert_events(struct inserter *inserter)
{
    const struct order *order = &inserter->rows->events_by_request;
    bool has_metadata = inserter->rows->has_event_metadata;

    inserter->pieces.count = 0;
    for (size_t i = 0; i < order->count; i++) {
        if (i == 0 || order->at[i].key != order->at[i - 1].key) {
            *array_push(&inserter->pieces) =
                (struct piece_row){order->at[i].key, inserter->last_event + 1 + (int64_t)i, 0};
            order_add(&inserter->touched, order->at[i].key, 0);
        }
        inserter->pieces.at[inserter->pieces.count - 1].events++;
    }
    if (inserter->recent.at)
        recent_extend(&inserter->recent, inserter->last_event + 1, (int64_t)order->count);
    bulk_insert(inserter->database,
                &(struct bulk_insert){has_metadata ? SQL_INSERT_EVENTS : SQL_INSERT_PLAIN_EVENTS,
                                      "iiiit", fill_event, false},
                0, order->count, inserter);
    bulk_insert(inserter->database,
                &(struct bulk_insert){SQL_INSERT_PIECES, "iii", fill_piece, false}, 0,
                inserter->pieces.count, inserter);
    inserter->last_event += (int64_t)order->count;
}

void inserter_note_touched(struct inserter *inserter, int64_t chunk, const struct order *requests)
{
    inserter->chunk = chunk;
    inserter->touches.count = 0;
    for (size_t i = 0; i < requests->count; i++) {
        int64_t id = requests->at[i].key;

        if (i == 0 || id - requests->at[i - 1].key > TOUCH_GAP_MAX)
            array_push(&inserter->touches)->first = id;
        inserter->touches.at[inserter->touches.count - 1].last = id;
    }
    bulk_insert(inserter->database,
                &(struct bulk_insert){SQL_INSERT_TOUCHES, "iii", fill_touch, false}, 0,
                inserter->touches.count, inserter);
}

void inserter_run(struct inserter *inserter, struct sealed_rows *sealed)
{
    inserter->rows = &sealed->rows;
    inserter->chunk = sealed->chunk;
    inserter->last_request = sealed->last_request;
    inserter->touched.count = 0;
    bulk_insert(inserter->database,
                &(struct bulk_insert){SQL_INSERT_REQUESTS, "iit", fill_request, false}, 0,
                inserter->rows->requests.count, inserter);
    insert_events(inserter);
    inserter_store_spans(inserter);
    bulk_insert(inserter->database,
                &(struct bulk_insert){SQL_INSERT_GAUGES, "iiiitrt", fill_gauge, false}, 0,
                inserter->rows->gauges.count, inserter);
    inserter->last_gauge += (int64_t)inserter->rows->gauges.count;
    order_sort(&inserter->touched);
    inserter_note_touched(inserter, sealed->chunk, &inserter->touched);
    if (sealed->saves_chunk)
        database_run(inserter->database, SQL_SAVE_CHUNK,
                     PARAMETERS(INTEGER(sealed->chunk), INTEGER(inserter->last_event),
                                INTEGER(inserter->last_span), INTEGER(inserter->last_gauge),
                                INTEGER(sealed->last_request), INTEGER(sealed->clock_ns),
                                INTEGER(sealed->earliest_ns == INT64_MAX ? HT_NO_VALUE
                                                                         : sealed->earliest_ns),
                                INTEGER(sealed->latest_ns)));
}

void inserter_free(struct inserter *inserter)
{
    sqlite3_create_function(inserter->database->connection, "merged", 2, SQLITE_UTF8, NULL, NULL,
                            NULL, NULL);
    array_free(&inserter->pieces);
    array_free(&inserter->touches);
    array_free(&inserter->finishes);
    order_free(&inserter->spans_by_id);
    order_free(&inserter->touched);
    buffer_free(&inserter->scratch);
    free(inserter->recent.at);
}
