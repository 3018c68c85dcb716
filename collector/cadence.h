/* When the loader commits: soon enough for readers, and seldom enough to be cheap. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Times are on CLOCK_MONOTONIC, and bytes are the spool's. A *full* commit is the loader's own,
 * after which it expires and checkpoints. One *aside* only stores, and the loader goes on
 * meanwhile. */
struct cadence {
    bool is_shared; /* the file system, so that there is no write-ahead log */
    bool has_retention;
    int64_t committed_ns; /* in full */
    int64_t covered_ns;   /* when the spool held no more than that commit; 0 if it was behind */
    int64_t loaded_bytes; /* since then */
    int64_t aside_bytes;  /* of those, the ones for which a commit aside was asked */
};

void cadence_note_commit(struct cadence *cadence, int64_t covered_ns);

/* For a loader that is behind. */
bool cadence_is_overdue(const struct cadence *cadence, int64_t log_limit_bytes);
bool cadence_wants_commit_aside(const struct cadence *cadence);

/* For one that has caught up: when to commit what it has loaded, and the soonest for any commit. */
int64_t cadence_news_due_ns(const struct cadence *cadence);
int64_t cadence_earliest_ns(const struct cadence *cadence);
