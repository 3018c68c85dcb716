/* Keeps a trace within its retention, by deleting the oldest chunks and counting their rows. */
#pragma once

#include "storage/chunk.h"

struct expiry {
    struct database *database;
    struct retention retention;
    ARRAY(int64_t) counts; /* of the rows of one table that expire, by thread */
    bool is_behind;        /* the last call ran out of time */
    int64_t due_ns;        /* when the oldest chunk will be too old, on CLOCK_REALTIME */
};

struct expiry_outcome {
    bool has_expired;  /* requests may be gone */
    bool has_swept;    /* shapes, threads and processes may be gone, and their ids free */
    struct order *cut; /* gains the requests that are left, and must be paired again */
};

/* Call it outside a transaction. */
int expiry_init(struct expiry *expiry, struct database *database, struct retention retention);
void expiry_free(struct expiry *expiry);

/* Nothing may be staged in the chunk. Works for about a second at most. */
void expiry_run(struct expiry *expiry, struct chunk *chunk, struct expiry_outcome *outcome);

/* Gives all free pages back to the file system. */
void expiry_shrink(struct expiry *expiry);
