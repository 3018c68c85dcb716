/* Keeps a chunk's count and times, and seals its rows for the inserter. */
#include "storage/chunk.h"

#include "proto/clock.h"
#include "storage/sql.h"

#define CHUNK_MAX_NS (10 * HT_SECOND)

enum {
    CHUNK_ROWS = 1 << 16,
    CHUNK_TEXT_BYTES = 4 << 20,
};

void chunk_close(struct chunk *chunk)
{
    chunk->id += chunk->row_count > 0;
    chunk->row_count = chunk->text_bytes = 0;
    chunk->earliest_ns = INT64_MAX;
    chunk->latest_ns = INT64_MIN;
}

static int64_t share_of(int64_t bound, int64_t parts, int64_t most)
{
    return bound && bound / parts < most ? bound / parts : most;
}

/* A row takes at most some 200 bytes, when it is all that its request has. */
void chunk_fit_retention(struct chunk *chunk, struct retention retention)
{
    chunk->max_rows = (size_t)share_of(retention.max_bytes, 4096, CHUNK_ROWS);
    chunk->max_text_bytes = (size_t)share_of(retention.max_bytes, 32, CHUNK_TEXT_BYTES);
    chunk->max_ns = share_of(retention.age_ns, 8, CHUNK_MAX_NS);
}

void chunk_init(struct chunk *chunk, struct database *database, struct id_pool *shapes,
                struct id_pool *threads)
{
    chunk->database = database;
    chunk->shapes = shapes;
    chunk->threads = threads;
    chunk->clock_ns = ht_clock_ns(CLOCK_REALTIME);
    chunk_fit_retention(chunk, (struct retention){0});
    chunk_close(chunk);
}

static size_t count_staged(const struct chunk *chunk)
{
    return chunk->staged.events.count + chunk->staged.spans.count + chunk->staged.ends.count +
           chunk->staged.gauges.count + chunk->staged.members.count;
}

bool chunk_is_full(const struct chunk *chunk)
{
    return count_staged(chunk) + chunk->spared_rows >= chunk->max_rows ||
           chunk->staged.texts.count >= chunk->max_text_bytes;
}

void chunk_hurry(struct chunk *chunk)
{
    chunk->spared_rows = chunk->max_rows - chunk->max_rows / 8;
}

/* Rows are staged two or three times as fast as they are inserted. */
void chunk_pace(struct chunk *chunk)
{
    size_t rows = chunk->max_rows / 8 + 2 * count_staged(chunk);

    chunk->spared_rows = rows < chunk->max_rows ? chunk->max_rows - rows : 0;
}

bool chunk_is_old(const struct chunk *chunk, int64_t clock_ns)
{
    int64_t opened_ns = chunk->row_count ? chunk->opened_ns : chunk->clock_ns;

    return (chunk->row_count || count_staged(chunk)) && clock_ns - opened_ns > chunk->max_ns;
}

static inline void note_use(struct chunk *chunk, uint32_t shape, uint32_t thread)
{
    if (id_pool_use(chunk->shapes, shape, chunk->id))
        *array_push(&chunk->first_shapes) = shape;
    if (id_pool_use(chunk->threads, thread, chunk->id))
        *array_push(&chunk->first_threads) = thread;
}

void chunk_prepare(struct chunk *chunk)
{
    struct staged_rows *rows = &chunk->staged;

    order_sort(&rows->events_by_request);
    order_sort(&rows->members);
    for (size_t i = 0; i < rows->events.count; i++)
        note_use(chunk, rows->events.at[i].row.shape, rows->events.at[i].row.thread);
    for (size_t i = 0; i < rows->spans.count; i++)
        note_use(chunk, rows->spans.at[i].shape, rows->spans.at[i].thread);
    for (size_t i = 0; i < rows->gauges.count; i++)
        note_use(chunk, rows->gauges.at[i].shape, rows->gauges.at[i].thread);
}

static void store_uses(struct chunk *chunk, const char *sql, struct first_uses *uses)
{
    for (size_t i = 0; i < uses->count; i++)
        database_run(chunk->database, sql, PARAMETERS(INTEGER(uses->at[i]), INTEGER(chunk->id)));
    uses->count = 0;
}

static void count_rows(struct chunk *chunk, size_t rows, size_t text_bytes)
{
    if (!chunk->row_count)
        chunk->opened_ns = chunk->clock_ns;
    chunk->row_count += rows;
    chunk->text_bytes += text_bytes;
    if (chunk->row_count >= chunk->max_rows || chunk->text_bytes >= chunk->max_text_bytes)
        chunk_close(chunk);
}

void chunk_seal(struct chunk *chunk)
{
    size_t rows = count_staged(chunk);
    struct staged_rows spare;

    database_wait(chunk->database);
    store_uses(chunk, SQL_USE_SHAPE, &chunk->first_shapes);
    store_uses(chunk, SQL_USE_THREAD, &chunk->first_threads);
    spare = chunk->sealed.rows;
    chunk->sealed = (struct sealed_rows){.rows = chunk->staged,
                                         .chunk = chunk->id,
                                         .last_request = chunk->last_request,
                                         .clock_ns = chunk->clock_ns,
                                         .earliest_ns = chunk->earliest_ns,
                                         .latest_ns = chunk->latest_ns,
                                         .saves_chunk = rows || chunk->marks_time};
    if (chunk->sealed.saves_chunk)
        count_rows(chunk, rows ? rows : 1, chunk->staged.texts.count);
    chunk->marks_time = false;
    spare.events.count = spare.spans.count = spare.ends.count = spare.gauges.count = 0;
    spare.requests.count = spare.events_by_request.count = spare.members.count = 0;
    spare.texts.count = 0;
    spare.has_event_metadata = false;
    chunk->staged = spare;
}

static void free_rows(struct staged_rows *rows)
{
    array_free(&rows->events);
    array_free(&rows->spans);
    array_free(&rows->ends);
    array_free(&rows->gauges);
    array_free(&rows->requests);
    order_free(&rows->events_by_request);
    order_free(&rows->members);
    buffer_free(&rows->texts);
}

void chunk_free(struct chunk *chunk)
{
    free_rows(&chunk->staged);
    free_rows(&chunk->sealed.rows);
    array_free(&chunk->first_shapes);
    array_free(&chunk->first_threads);
}
