/* Pairs a request again, from all of its stored events, whenever it has gone quiet. */
#include "storage/settler.h"

#include "proto/clock.h"
#include "storage/bulk.h"
#include "storage/pairing.h"
#include "storage/sql.h"

#define QUIET_NS HT_SECOND
/* Requests that keep coming back are paired again from their start each time. A rest in step with
 * that work holds it to a few percent of a core. */
#define REST_PER_EVENT_NS (10 * HT_US)

enum {
    STAGED_MAX = 4096,
    STAGED_MAX_BYTES = 1 << 20,
};

struct due_request {
    int64_t id;
    int64_t due_ns;
    int64_t last_event; /* the trace's, when the request was last touched */
    int64_t chunk;      /* likewise */
    bool has_returned;  /* it has been settled before */
};

struct occurrence_row {
    int64_t request, number, start_ns, duration_ns, whole;
};

struct pairing_row {
    int64_t request, base;
    struct slice intervals, hops;
};

struct settler {
    struct database *database;
    struct catalog catalog;
    struct pairing *pairing;
    ARRAY(struct due_request) waiting, merged; /* by id */
    const struct recent_events *recent;
    size_t rows_max;
    int64_t highest_touched;
    int64_t next_due_ns;
    int64_t rest_end_ns;
    int64_t visited_rows;

    ARRAY(struct occurrence_row) occurrences;
    ARRAY(struct pairing_row) pairings;
    struct buffer lists;
};

struct settler *settler_new(struct database *database, const struct recent_events *recent,
                            size_t rows_max)
{
    struct settler *settler = allocate_zeroed(sizeof(*settler));

    settler->database = database;
    settler->recent = recent;
    settler->rows_max = rows_max;
    settler->pairing = pairing_new(&settler->catalog, NULL, 0);
    settler->next_due_ns = INT64_MAX;
    return settler;
}

void settler_free(struct settler *settler)
{
    if (!settler)
        return;
    pairing_free(settler->pairing);
    catalog_free(&settler->catalog);
    array_free(&settler->waiting);
    array_free(&settler->merged);
    array_free(&settler->occurrences);
    array_free(&settler->pairings);
    buffer_free(&settler->lists);
    free(settler);
}

static bool has_catalog(const struct settler *settler)
{
    return settler->catalog.shapes.count;
}

void settler_learn(struct settler *settler, struct id_range shapes, struct id_range threads)
{
    if (has_catalog(settler) && (shapes.first || threads.first))
        catalog_read(&settler->catalog, settler->database, shapes, threads);
}

void settler_forget(struct settler *settler)
{
    pairing_free(settler->pairing);
    catalog_free(&settler->catalog);
    settler->pairing = pairing_new(&settler->catalog, NULL, 0);
}

int64_t settler_unsettled_chunk(const struct settler *settler, int64_t otherwise)
{
    for (size_t i = 0; i < settler->waiting.count; i++) {
        if (settler->waiting.at[i].chunk < otherwise)
            otherwise = settler->waiting.at[i].chunk;
    }
    return otherwise;
}

void settler_touch(struct settler *settler, const struct order *requests, int64_t chunk,
                   int64_t now_ns)
{
    __typeof__(settler->waiting) old = settler->waiting;
    size_t kept = 0;

    settler->merged.count = 0;
    for (size_t i = 0; i < requests->count; i++) {
        int64_t id = requests->at[i].key;
        bool has_returned = id <= settler->highest_touched;

        if (i > 0 && id == requests->at[i - 1].key)
            continue;
        for (; kept < old.count && old.at[kept].id <= id; kept++) {
            if (old.at[kept].id < id)
                *array_push(&settler->merged) = old.at[kept];
            else
                has_returned = old.at[kept].has_returned;
        }
        *array_push(&settler->merged) = (struct due_request){
            id, now_ns + QUIET_NS, settler->recent->end_id, chunk, has_returned};
        settler->highest_touched = id > settler->highest_touched ? id : settler->highest_touched;
    }
    for (; kept < old.count; kept++)
        *array_push(&settler->merged) = old.at[kept];
    settler->waiting = settler->merged;
    settler->merged = old;
    if (requests->count && now_ns + QUIET_NS < settler->next_due_ns)
        settler->next_due_ns = now_ns + QUIET_NS;
}

int64_t settler_next_due_ns(const struct settler *settler)
{
    return settler->next_due_ns;
}

static void fill_occurrence(union bulk_cell *cells, size_t row, const void *context)
{
    const struct occurrence_row *occurrence =
        &((const struct settler *)context)->occurrences.at[row];

    cells[0].integer = occurrence->request;
    cells[1].integer = occurrence->number;
    cells[2].integer = occurrence->start_ns;
    cells[3].integer = occurrence->duration_ns;
    cells[4].integer = occurrence->whole;
}

static void fill_pairing(union bulk_cell *cells, size_t row, const void *context)
{
    const struct settler *settler = context;
    const struct pairing_row *pairing = &settler->pairings.at[row];

    cells[0].integer = pairing->request;
    cells[1].integer = pairing->base;
    cells[2].text = buffer_slice(&settler->lists, pairing->intervals);
    cells[3].text = buffer_slice(&settler->lists, pairing->hops);
}

static int write_staged(struct settler *settler)
{
    static const struct bulk_insert occurrences = {SQL_REPLACE_OCCURRENCES, "iiiii",
                                                   fill_occurrence, false};
    static const struct bulk_insert pairings = {SQL_REPLACE_PAIRINGS, "iitt", fill_pairing, false};

    bulk_insert(settler->database, &occurrences, 0, settler->occurrences.count, settler);
    bulk_insert(settler->database, &pairings, 0, settler->pairings.count, settler);
    settler->occurrences.count = settler->pairings.count = settler->lists.count = 0;
    return settler->database->error;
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

/* Otherwise a request only gains rows, and new rows replace all that were stored for it. */
static void clear_leftovers(struct settler *settler, const struct request *request,
                            size_t occurrences)
{
    const struct parameter key[] = {INTEGER(request->id), INTEGER(occurrences)};

    database_run(settler->database, SQL_DELETE_LATER_OCCURRENCES, key, 2);
    database_run(settler->database, SQL_DELETE_PAIRING, key, 1);
    database_run(settler->database,
                 request->is_long ? SQL_ADD_LONG_REQUEST : SQL_DELETE_LONG_REQUEST, key, 1);
}

static int settle(const struct request *request, void *context)
{
    struct settler *settler = context;
    const struct occurrence_list *list = pairing_occurrences(settler->pairing, request);

    if (request->is_cut || request->is_long)
        clear_leftovers(settler, request, list->count);
    for (size_t i = 0; i < list->count; i++)
        *array_push(&settler->occurrences) = (struct occurrence_row){
            request->id, (int64_t)i + 1, list->at[i].start_ns,
            occurrence_until_ns(&list->at[i]) - list->at[i].start_ns,
            list->at[i].lacks_rows ? -1 : list->at[i].admitted && list->at[i].answered};
    if (request->event_count) {
        struct pairing_row row = {.request = request->id, .base = request->events[0].id};

        row.intervals =
            list_pairs(&settler->lists, pairing_intervals(settler->pairing, request), row.base);
        row.hops = list_pairs(&settler->lists, pairing_hops(settler->pairing, request), row.base);
        *array_push(&settler->pairings) = row;
    }
    settler->visited_rows += (int64_t)(request->event_count + request->span_count);
    if (settler->occurrences.count < STAGED_MAX && settler->lists.count < STAGED_MAX_BYTES)
        return 0;
    return write_staged(settler);
}

static int settle_all_of(struct settler *settler, struct request_query query)
{
    settler->visited_rows = 0;
    query.with_spans = true;
    query.recent = settler->recent;
    query.rows_max = settler->rows_max;
    if (!has_catalog(settler))
        catalog_read(&settler->catalog, settler->database, ALL_IDS, ALL_IDS);
    if (!settler->database->error)
        requests_visit(settler->database, &settler->catalog, &query, settle, settler);
    return write_staged(settler);
}

static int64_t due_ns_of(const struct settler *settler, const struct due_request *request)
{
    if (request->has_returned)
        return request->due_ns > settler->rest_end_ns ? request->due_ns : settler->rest_end_ns;
    /* In a flood, a request is quiet once so much has passed that its events will soon be gone
     * from memory. */
    return settler->recent->end_id - request->last_event > RECENT_EVENTS / 2 ? 0 : request->due_ns;
}

static void settle_ids(struct settler *settler, struct buffer *ids, const struct progress *progress)
{
    buffer_add_byte(ids, ']');
    settle_all_of(settler, (struct request_query){.ids = buffer_text(ids), .progress = progress});
}

int settler_settle_quiet(struct settler *settler, int64_t now_ns, const struct progress *progress)
{
    CLEANUP(buffer_free) struct buffer fresh = {0};
    CLEANUP(buffer_free) struct buffer returned = {0};
    size_t kept = 0;

    settler->next_due_ns = INT64_MAX;
    for (size_t i = 0; i < settler->waiting.count; i++) {
        struct due_request request = settler->waiting.at[i];
        struct buffer *ids = request.has_returned ? &returned : &fresh;
        int64_t due_ns = due_ns_of(settler, &request);

        if (due_ns <= now_ns) {
            buffer_add_byte(ids, ids->count ? ',' : '[');
            buffer_add_integer(ids, request.id);
            continue;
        }
        settler->waiting.at[kept++] = request;
        settler->next_due_ns = due_ns < settler->next_due_ns ? due_ns : settler->next_due_ns;
    }
    settler->waiting.count = kept;
    if (fresh.count)
        settle_ids(settler, &fresh, progress);
    if (returned.count) {
        settle_ids(settler, &returned, progress);
        settler->rest_end_ns =
            ht_clock_ns(CLOCK_MONOTONIC) + settler->visited_rows * REST_PER_EVENT_NS;
    }
    return settler->database->error;
}

int settler_settle_now(struct settler *settler, const struct order *requests)
{
    CLEANUP(buffer_free) struct buffer ids = {0};

    for (size_t i = 0; i < requests->count; i++) {
        if (i > 0 && requests->at[i].key == requests->at[i - 1].key)
            continue;
        buffer_add_byte(&ids, ids.count ? ',' : '[');
        buffer_add_integer(&ids, requests->at[i].key);
    }
    if (ids.count)
        settle_ids(settler, &ids, NULL);
    return settler->database->error;
}

int settler_settle_since(struct settler *settler, int64_t chunk, const struct progress *progress)
{
    return settle_all_of(settler,
                         (struct request_query){.since_chunk = chunk, .progress = progress});
}
