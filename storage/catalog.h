/* The small tables that give meaning to the ids in a row: shapes and threads. */
#pragma once

#include "storage/database.h"
#include "storage/dictionary.h"
#include "storage/id_pool.h"

/* Each field is a symbol, or 0. */
struct shape {
    uint32_t stage, name, device, peer, head, tail;
};

struct thread {
    uint32_t process;
    int64_t tid;
};

struct catalog {
    struct dictionary symbols;
    ARRAY(struct shape) shapes;   /* by id */
    ARRAY(struct thread) threads; /* by id */
    int64_t last_run;
};

/* Adds the rows with those ids. An id without a row is left all zeros. */
int catalog_read(struct catalog *catalog, struct database *database, struct id_range shapes,
                 struct id_range threads);
void catalog_free(struct catalog *catalog);

/* Whether a row's ids exist; if not, the database is marked as damaged. */
static inline bool catalog_check(const struct catalog *catalog, struct database *database,
                                 int64_t shape, int64_t thread)
{
    if ((size_t)shape < catalog->shapes.count && catalog->shapes.at[shape].name &&
        (size_t)thread < catalog->threads.count && catalog->threads.at[thread].process)
        return true;
    database_fail_damaged(database, "a row refers to an unknown name or thread");
    return false;
}

static inline struct text catalog_text(const struct catalog *catalog, uint32_t symbol)
{
    return dictionary_text(&catalog->symbols, symbol);
}

/* A row's metadata: its own, or else its shape's, which may be built in scratch. */
struct text catalog_metadata(const struct catalog *catalog, uint32_t shape, int64_t chunk_id,
                             struct text own, struct buffer *scratch);
