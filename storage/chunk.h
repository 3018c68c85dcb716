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
    int64_t last_request; /* the highest id so far, counting staged ones */

    /* The row of _chunk that the staged rows go into; several small lots share it. */
    int64_t id, opened_ns, earliest_ns, latest_ns;
    size_t row_count, text_bytes;
    bool is_awaited; /* the job had to stop short in a flood, so fewer rows will do to restart it */
    bool marks_time; /* the row is saved even with nothing staged */
    int64_t clock_ns; /* when the rows that are now being staged were collected */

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

/* Of the staged rows, in this order. Sealing moves them to `sealed`, once the database's job is
 * done with those before. */
void chunk_sort(struct chunk *chunk);
void chunk_note_uses(struct chunk *chunk);
void chunk_seal(struct chunk *chunk);

/* Whether rows collected at that time belong in a later chunk. */
bool chunk_is_old(const struct chunk *chunk, int64_t clock_ns);

/* With nothing staged: later rows go into a new chunk. */
void chunk_close(struct chunk *chunk);
