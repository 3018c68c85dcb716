/* Moves ring memory into the spool, a round at a time. */
#pragma once

#include "collector/io.h"
#include "collector/roster.h"
#include "storage/spool.h"

struct round_batch {
    struct ht_batch header;
    const void *payload;
};

struct drain {
    struct roster *roster;
    struct io *io;
    struct spool *spool;
    int64_t spool_limit_bytes;
    int64_t limit_bytes; /* the same, or less on a disk that is nearly full */
    int64_t limit_found_ns;
    struct ht_spool_header header;
    int fd;
    struct spool_position written; /* the end of the last whole round */

    struct ht_anchor anchors[2]; /* of the round before, and of this one */
    ARRAY(struct round_batch) batches;
    ARRAY(struct iovec) parts;
    unsigned fullest_percent; /* of any ring, when the last round began */
    unsigned loss_causes;     /* a bit for each enum ht_loss that a worker has counted */
    bool is_at_limit;         /* the last round left records in the rings for lack of room */
    bool needs_cut;           /* a failed write left part of a round in the file */
};

/* Starts the segment after `written.segment`. */
int drain_next_segment(struct drain *drain);

/* After a failure the rings still hold everything, so the round can be tried again. */
int drain_round(struct drain *drain);
void drain_free(struct drain *drain);

/* Cuts a killed collector's torn write off the last segment, and moves each ring's tail past what
 * that segment holds of it. The roster may be NULL. Says whether the recording had ended. */
int drain_take_over(struct spool *spool, struct roster *roster, struct spool_position *end,
                    bool *ended);
