/* Pairs requests into rows in memory, and inserts those together. */
#include "storage/pair_lot.h"

#include "storage/bulk.h"
#include "storage/sql.h"

enum {
    HELD_ROWS_MAX = 1 << 17,
    MANY_ROWS = 4096,
    MANY_BYTES = 1 << 20,
};

void pair_lot_init(struct pair_lot *lot, const struct catalog *catalog)
{
    *lot = (struct pair_lot){.pairing = pairing_new(catalog, NULL, 0)};
}

void pair_lot_free(struct pair_lot *lot)
{
    pairing_free(lot->pairing);
    array_free(&lot->held);
    array_free(&lot->events);
    array_free(&lot->spans);
    array_free(&lot->occurrences);
    array_free(&lot->pairings);
    buffer_free(&lot->lists);
}

/* One row a request, not one a pair: a row costs as much to insert as an event does. */
static struct slice list_pairs(struct buffer *lists, const struct pair_list *pairs, int64_t base)
{
    size_t start = lists->count;

    for (size_t i = 0; i < pairs->count; i++) {
        const struct pair *pair = &pairs->at[i];
        char *at;

        if (!pair->first || !pair->second)
            continue;
        at = buffer_room(lists, 2 * INTEGER_MAX_BYTES + 4);
        *at++ = lists->count == start ? '{' : ',';
        *at++ = '"';
        at = text_put_integer(at, pair->first->id - base);
        *at++ = '"';
        *at++ = ':';
        lists->count = (size_t)(text_put_integer(at, pair->second->id - base) - lists->at);
    }
    if (lists->count > start)
        buffer_add_byte(lists, '}');
    return (struct slice){(uint32_t)start, (uint32_t)(lists->count - start)};
}

size_t pair_lot_pair(struct pair_lot *lot, const struct request *request)
{
    const struct occurrence_list *list = pairing_occurrences(lot->pairing, request);

    for (size_t i = 0; i < list->count; i++)
        *array_push(&lot->occurrences) = (struct occurrence_row){
            request->id, (int64_t)i + 1, list->at[i].start_ns,
            occurrence_until_ns(&list->at[i]) - list->at[i].start_ns,
            list->at[i].lacks_rows ? -1 : list->at[i].admitted && list->at[i].answered};
    if (request->event_count) {
        struct pairing_row row = {.request = request->id, .base = request->events[0].id};

        row.intervals = list_pairs(&lot->lists, pairing_intervals(lot->pairing, request), row.base);
        row.hops = list_pairs(&lot->lists, pairing_hops(lot->pairing, request), row.base);
        *array_push(&lot->pairings) = row;
    }
    return list->count;
}

bool pair_lot_hold(struct pair_lot *lot, const struct request *request)
{
    struct held_request held = {request->id, lot->events.count, request->event_count,
                                lot->spans.count, request->span_count};
    size_t events = held.first_event + held.event_count;
    size_t spans = held.first_span + held.span_count;

    /* A request's own rows take about as much memory as four events do. */
    if (events + spans + 4 * lot->held.count > HELD_ROWS_MAX)
        return false;
    array_reserve(&lot->events, events);
    array_reserve(&lot->spans, spans);
    if (held.event_count)
        memcpy(lot->events.at + held.first_event, request->events,
               held.event_count * sizeof(*request->events));
    if (held.span_count)
        memcpy(lot->spans.at + held.first_span, request->spans,
               held.span_count * sizeof(*request->spans));
    lot->events.count = events;
    lot->spans.count = spans;
    *array_push(&lot->held) = held;
    return true;
}

bool pair_lot_pair_next(struct pair_lot *lot)
{
    const struct held_request *held;

    if (lot->paired == lot->held.count) {
        lot->paired = lot->held.count = lot->events.count = lot->spans.count = 0;
        return false;
    }
    held = &lot->held.at[lot->paired++];
    pair_lot_pair(lot, &(struct request){.id = held->id,
                                         .events = lot->events.at + held->first_event,
                                         .event_count = held->event_count,
                                         .spans = lot->spans.at + held->first_span,
                                         .span_count = held->span_count});
    return true;
}

bool pair_lot_has_many_rows(const struct pair_lot *lot)
{
    return lot->occurrences.count >= MANY_ROWS || lot->lists.count >= MANY_BYTES;
}

static void fill_occurrence(union bulk_cell *cells, size_t row, const void *context)
{
    const struct occurrence_row *occurrence =
        &((const struct pair_lot *)context)->occurrences.at[row];

    cells[0].integer = occurrence->request;
    cells[1].integer = occurrence->number;
    cells[2].integer = occurrence->start_ns;
    cells[3].integer = occurrence->duration_ns;
    cells[4].integer = occurrence->whole;
}

static void fill_pairing(union bulk_cell *cells, size_t row, const void *context)
{
    const struct pair_lot *lot = context;
    const struct pairing_row *pairing = &lot->pairings.at[row];

    cells[0].integer = pairing->request;
    cells[1].integer = pairing->base;
    cells[2].text = buffer_slice(&lot->lists, pairing->intervals);
    cells[3].text = buffer_slice(&lot->lists, pairing->hops);
}

int pair_lot_write(struct pair_lot *lot, struct database *database)
{
    static const struct bulk_insert occurrences = {SQL_REPLACE_OCCURRENCES, "iiiii",
                                                   fill_occurrence, false};
    static const struct bulk_insert pairings = {SQL_REPLACE_PAIRINGS, "iitt", fill_pairing, false};

    bulk_insert(database, &occurrences, 0, lot->occurrences.count, lot);
    bulk_insert(database, &pairings, 0, lot->pairings.count, lot);
    lot->occurrences.count = lot->pairings.count = lot->lists.count = 0;
    return database->error;
}
