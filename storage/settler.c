/* Pairs a request again, from all of its stored events, whenever it has gone quiet. */
#include "storage/settler.h"

#include "proto/clock.h"
#include "storage/pair_lot.h"
#include "storage/sql.h"

#define QUIET_NS HT_SECOND
/* Requests that keep coming back are paired again from their start each time. A rest in step with
 * that work holds it to a few percent of a core. */
#define REST_PER_EVENT_NS (10 * HT_US)

struct due_request {
    int64_t id;
    int64_t due_ns;
    int64_t last_event; /* the trace's, when the request was last touched */
    int64_t chunk;      /* likewise */
    bool has_returned;  /* it has been settled before */
};

struct turn {
    struct pair_lot lot;
    int64_t first_chunk; /* with a change to a request in the lot, or INT64_MAX */
};

struct settler {
    struct database *database;
    struct catalog catalog;
    ARRAY(struct due_request) waiting, merged; /* by id */
    const struct recent_events *recent;
    size_t rows_max;
    int64_t highest_touched;
    int64_t next_due_ns;
    int64_t rest_end_ns;
    int64_t visited_rows;

    /* One job fills a lot, the job's owner pairs it during the next, and the third writes it. */
    struct turn turns[2];
    struct turn *own, *lent;
    bool may_hold;
};

static void init_turns(struct settler *settler)
{
    for (size_t i = 0; i < COUNT_OF(settler->turns); i++) {
        pair_lot_init(&settler->turns[i].lot, &settler->catalog);
        settler->turns[i].first_chunk = INT64_MAX;
    }
    settler->own = &settler->turns[0];
    settler->lent = &settler->turns[1];
}

static void free_turns(struct settler *settler)
{
    for (size_t i = 0; i < COUNT_OF(settler->turns); i++)
        pair_lot_free(&settler->turns[i].lot);
}

struct settler *settler_new(struct database *database, const struct recent_events *recent,
                            size_t rows_max)
{
    struct settler *settler = allocate_zeroed(sizeof(*settler));

    settler->database = database;
    settler->recent = recent;
    settler->rows_max = rows_max;
    settler->next_due_ns = INT64_MAX;
    init_turns(settler);
    return settler;
}

void settler_free(struct settler *settler)
{
    if (!settler)
        return;
    free_turns(settler);
    catalog_free(&settler->catalog);
    array_free(&settler->waiting);
    array_free(&settler->merged);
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
    free_turns(settler);
    catalog_free(&settler->catalog);
    init_turns(settler);
}

int64_t settler_unsettled_chunk(const struct settler *settler, int64_t otherwise)
{
    for (size_t i = 0; i < settler->waiting.count; i++) {
        if (settler->waiting.at[i].chunk < otherwise)
            otherwise = settler->waiting.at[i].chunk;
    }
    for (size_t i = 0; i < COUNT_OF(settler->turns); i++) {
        if (settler->turns[i].first_chunk < otherwise)
            otherwise = settler->turns[i].first_chunk;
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
    struct pair_lot *lot = &settler->own->lot;
    bool is_whole = !request->is_cut && !request->is_long;
    size_t occurrences;

    settler->visited_rows += (int64_t)(request->event_count + request->span_count);
    if (settler->may_hold && is_whole && pair_lot_hold(lot, request))
        return 0;
    occurrences = pair_lot_pair(lot, request);
    if (!is_whole)
        clear_leftovers(settler, request, occurrences);
    return pair_lot_has_many_rows(lot) ? pair_lot_write(lot, settler->database) : 0;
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
    return pair_lot_write(&settler->own->lot, settler->database);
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

static int settle_quiet(struct settler *settler, int64_t now_ns, const struct progress *progress)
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
            if (settler->may_hold && request.chunk < settler->own->first_chunk)
                settler->own->first_chunk = request.chunk;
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

static void finish_turn(struct settler *settler, struct turn *turn)
{
    while (pair_lot_pair_next(&turn->lot))
        ;
    pair_lot_write(&turn->lot, settler->database);
    turn->first_chunk = INT64_MAX;
}

int settler_settle_quiet(struct settler *settler, int64_t now_ns, const struct progress *progress)
{
    finish_turn(settler, settler->lent);
    finish_turn(settler, settler->own);
    return settle_quiet(settler, now_ns, progress);
}

void settler_take_turns(struct settler *settler)
{
    struct turn *filled = settler->own;

    settler->own = settler->lent;
    settler->lent = filled;
}

/* Settling a request of the lent lot here would let that lot's older rows replace the new ones.
 * None is due: it waits again only if this job has touched it, and then for QUIET_NS from `now_ns`.
 */
int settler_hold_quiet(struct settler *settler, int64_t now_ns)
{
    finish_turn(settler, settler->own);
    settler->may_hold = true;
    settle_quiet(settler, now_ns, NULL);
    settler->may_hold = false;
    return settler->database->error;
}

void settler_help(struct settler *settler, struct job *job)
{
    while (!job_has_ended(job) && pair_lot_pair_next(&settler->lent->lot))
        ;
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
