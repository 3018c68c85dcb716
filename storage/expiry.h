/* Keeps a trace within its retention, by deleting the oldest chunks and counting their rows. */
#pragma once

#include "storage/chunk.h"

struct expiry {
    struct database *database;
    struct retention retention;
    int64_t bound_bytes;     /* the retention's, or less if the disk has no room for that */
    int64_t committed_bytes; /* the file's size */
    bool disk_is_low;
    ARRAY(int64_t) counts; /* of the rows of one table that expire, by thread */
    bool is_behind;        /* the last call ran out of time */
    int64_t due_ns;        /* when the oldest chunk will be too old, on CLOCK_REALTIME */
};

struct expiry_outcome {
    bool has_expired;   /* requests may be gone */
    bool has_swept;     /* shapes, threads and processes may be gone, and their ids free */
    bool is_for_disk;   /* it was the disk that had no room, not the retention */
    bool needs_pairing; /* of `cut` now, and then another run: their pairs take much of the room */
    struct order *cut;  /* gains the requests that are left, and must be paired again */
};

/* Call it outside a transaction. */
int expiry_init(struct expiry *expiry, struct database *database, struct retention retention);
void expiry_free(struct expiry *expiry);

/* Nothing may be staged in the chunk. Unless the file would otherwise pass its bound, works for
 * about a second at most. */
void expiry_run(struct expiry *expiry, struct chunk *chunk, struct expiry_outcome *outcome);

/* Gives all free pages back to the file system. */
void expiry_shrink(struct expiry *expiry);
