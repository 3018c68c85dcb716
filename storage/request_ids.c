/* Looks in a cache of recent names, and then in just those cohorts that the filter points to. */
#include "storage/request_ids.h"

#include "proto/hash.h"
#include "storage/sql.h"

enum {
    CACHED_MAX = 1 << 18,
    CACHED_MAX_BYTES = 16 << 20,
};

static uint64_t hash_of(uint32_t run, struct text name)
{
    return ht_hash(run, name.at, name.bytes);
}

/* Retention leaves old cohorts empty. The newest may only seem so, with rows yet to be inserted. */
static bool has_expired(const struct chunk *chunk, int64_t cohort)
{
    return cohort < (chunk->last_request - (int64_t)chunk->staged.requests.count -
                     (int64_t)chunk->sealed.rows.requests.count) >>
               COHORT_BITS &&
           !database_run(chunk->database, SQL_HAS_COHORT, PARAMETERS(INTEGER(cohort)));
}

static size_t column_of(struct request_filter *filter, const struct chunk *chunk, int64_t cohort)
{
    for (size_t column = 0; column < filter->cohorts.count; column++) {
        if (filter->cohorts.at[column] == cohort)
            return column;
    }
    for (size_t column = 0; column < filter->cohorts.count; column++) {
        if (has_expired(chunk, filter->cohorts.at[column])) {
            request_filter_reuse(filter, column, cohort);
            return column;
        }
    }
    return request_filter_widen(filter, cohort);
}

static void add(struct request_ids *ids, const struct chunk *chunk, int64_t id, uint64_t hash)
{
    if (!ids->filter.cohorts.count || ids->filter.cohorts.at[ids->column] != id >> COHORT_BITS)
        ids->column = column_of(&ids->filter, chunk, id >> COHORT_BITS);
    request_filter_add(&ids->filter, ids->column, hash);
}

static void read_old_runs(struct request_ids *ids, const struct chunk *chunk)
{
    sqlite3_stmt *row = database_query(chunk->database, SQL_READ_REQUEST_NAMES, NO_PARAMETERS);

    while (database_step(chunk->database, row))
        add(ids, chunk, column_integer(row, 0),
            hash_of((uint32_t)column_integer(row, 1), column_text(row, 2)));
    ids->has_read_old_runs = true;
}

static int64_t stage(struct request_ids *ids, struct chunk *chunk, uint32_t run, struct text name)
{
    uint64_t hash = hash_of(run, name);

    if (!ids->has_read_old_runs && (!ids->first_new_run || run < ids->first_new_run))
        read_old_runs(ids, chunk);
    *array_push(&chunk->staged.requests) = (struct staged_request){
        .name = buffer_keep(&chunk->staged.texts, name),
        .hash = hash,
        .run = run,
        .cached = ids->last,
        .may_be_stored = request_filter_next(&ids->filter, 0, hash) < ids->filter.cohorts.count};
    return ++chunk->last_request;
}

void request_ids_note_new_run(struct request_ids *ids, uint32_t run)
{
    if (!ids->first_new_run)
        ids->first_new_run = run;
}

int64_t request_ids_take(struct request_ids *ids, struct chunk *chunk, uint32_t run,
                         struct text name)
{
    struct dictionary *cache = &ids->cache;
    int64_t *id;

    if (!ids->last || cache->entries.at[ids->last - 1].tag != run ||
        !text_equals(dictionary_text(cache, ids->last), name))
        ids->last = dictionary_add(cache, run, name);
    id = dictionary_value(cache, ids->last);
    if (!*id)
        *id = stage(ids, chunk, run, name);
    return *id;
}

static int64_t find(const struct request_filter *filter, const struct chunk *chunk,
                    const struct staged_request *request)
{
    struct text name = buffer_slice(&chunk->staged.texts, request->name);
    int64_t id = 0;

    for (size_t column = 0; !id && (column = request_filter_next(filter, column, request->hash)) <
                                       filter->cohorts.count;
         column++)
        id = database_run(
            chunk->database, SQL_FIND_REQUEST,
            PARAMETERS(INTEGER(filter->cohorts.at[column]), STRING(name), INTEGER(request->run)));
    return id;
}

int64_t request_ids_correct(const struct request_ids *ids, int64_t id)
{
    return id < ids->first_provisional ? id : ids->corrected.at[id - ids->first_provisional];
}

static void correct_keys(const struct request_ids *ids, struct order *order)
{
    for (size_t i = 0; i < order->count; i++)
        order->at[i].key = request_ids_correct(ids, order->at[i].key);
    order_sort(order);
}

bool request_ids_resolve(struct request_ids *ids, struct chunk *chunk)
{
    struct staged_rows *staged = &chunk->staged;
    size_t kept = 0;

    ids->first_provisional = chunk->last_request + 1 - (int64_t)staged->requests.count;
    ids->corrected.count = 0;
    for (size_t i = 0; i < staged->requests.count; i++) {
        const struct staged_request *request = &staged->requests.at[i];
        int64_t id = request->may_be_stored ? find(&ids->filter, chunk, request) : 0;

        *array_push(&ids->corrected) = id ? id : ids->first_provisional + (int64_t)kept;
        *dictionary_value(&ids->cache, request->cached) = ids->corrected.at[i];
        if (!id)
            staged->requests.at[kept++] = *request;
    }
    if (kept == staged->requests.count)
        return false;
    staged->requests.count = kept;
    chunk->last_request = ids->first_provisional + (int64_t)kept - 1;
    correct_keys(ids, &staged->events_by_request);
    correct_keys(ids, &staged->members);
    for (size_t i = 0; i < staged->spans.count; i++)
        staged->spans.at[i].request = request_ids_correct(ids, staged->spans.at[i].request);
    return true;
}

void request_ids_make_room(struct request_ids *ids, const struct chunk *chunk)
{
    int64_t last = chunk->sealed.last_request;
    int64_t first = last + 1 - (int64_t)chunk->sealed.rows.requests.count;

    for (int64_t cohort = first >> COHORT_BITS; first <= last && cohort <= last >> COHORT_BITS;
         cohort++)
        column_of(&ids->filter, chunk, cohort);
}

void request_ids_remember(struct request_ids *ids, const struct chunk *chunk)
{
    const struct staged_rows *rows = &chunk->sealed.rows;
    int64_t id = chunk->sealed.last_request - (int64_t)rows->requests.count;

    for (size_t i = 0; i < rows->requests.count; i++)
        add(ids, chunk, ++id, rows->requests.at[i].hash);
    if (ids->cache.entries.count >= CACHED_MAX || ids->cache.texts.count >= CACHED_MAX_BYTES)
        request_ids_forget(ids);
}

void request_ids_forget(struct request_ids *ids)
{
    dictionary_clear(&ids->cache);
    ids->last = 0;
}

void request_ids_free(struct request_ids *ids)
{
    dictionary_free(&ids->cache);
    request_filter_free(&ids->filter);
    array_free(&ids->corrected);
}
