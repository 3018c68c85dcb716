/* The chunk that is being filled: its staged rows, and when it is full or old. */
#pragma once

#include "storage/database.h"
#include "storage/id_pool.h"
#include "storage/origin.h"
#include "storage/staged.h"

struct chunk {
    struct database *database;
    struct id_pool *shapes, *threads;
    struct staged_rows staged;
    struct sealed_rows sealed;
    struct first_uses {
        uint32_t *at;
        size_t count, capacity;
    } first_shapes, first_threads; /* the ids that only the staged rows bring into the chunk */
    int64_t last_request;          /* the highest id so far, counting staged ones */

    /* The row of _chunk that the staged rows go into; several small lots share it. */
    int64_t id, opened_ns, earliest_ns, latest_ns;
    size_t row_count, text_bytes;
    size_t spared_rows; /* of max_rows, so that the job need not wait for the next lot */
    bool marks_time;    /* the row is saved even with nothing staged */
    int64_t clock_ns;   /* when the rows that are now being staged were collected */

    /* A chunk is what expires at once, so retention makes them smaller. */
    size_t max_rows, max_text_bytes;
    int64_t max_ns;
};

void chunk_init(struct chunk *chunk, struct database *database, struct id_pool *shapes,
                struct id_pool *threads);
void chunk_fit_retention(struct chunk *chunk, struct retention retention);
void chunk_free(struct chunk *chunk);

static inline void chunk_cover(struct chunk *chunk, int64_t time_ns)
{
    if (time_ns < chunk->earliest_ns)
        chunk->earliest_ns = time_ns;
    if (time_ns > chunk->latest_ns)
        chunk->latest_ns = time_ns;
}

bool chunk_is_full(const struct chunk *chunk);

/* In a flood, these make the next lot small enough to be ready in time: when the database's job has
 * nothing to do, and when it is about to get the staged rows. */
void chunk_hurry(struct chunk *chunk);
void chunk_pace(struct chunk *chunk);

/* Of the staged rows, in this order. Preparing does not wait for the database's job. Sealing does,
 * and moves them to `sealed`. */
void chunk_prepare(struct chunk *chunk);
void chunk_seal(struct chunk *chunk);

/* Whether rows collected at that time belong in a later chunk. */
bool chunk_is_old(const struct chunk *chunk, int64_t clock_ns);

/* With nothing staged: later rows go into a new chunk. */
void chunk_close(struct chunk *chunk);
