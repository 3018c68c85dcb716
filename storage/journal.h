/* How a live trace commits: through a write-ahead log of bounded size, or where that does not
 * work, through a rollback journal. */
#pragma once

#include "storage/database.h"

struct journal {
    struct database *database;
    const char *log_path; /* NULL without a log */
    int64_t limit_bytes;
    int64_t log_bytes;       /* after the last commit */
    bool has_new_pages;      /* since the last journal_checkpoint */
    bool owes_checkpoint;    /* until one moves all of the log */
    bool has_failed_sync;    /* likewise; whoever opens the trace anew carries it over */
    struct database *helper; /* whose job is a checkpoint, until journal_checkpoint completes it */
    bool has_helper_failed_sync; /* that job's until then */
};

int journal_begin(struct journal *journal, struct database *database);

/* Stops watching the connection. */
void journal_free(struct journal *journal);

/* Moves the log into the main file. Returns false if a reader of an older state held some back. */
bool journal_checkpoint(struct journal *journal);

/* Gives such readers a moment, and failing that, owes a checkpoint. */
void journal_insist_on_checkpoint(struct journal *journal);

/* Checkpoints, so that what is committed survives a power cut, whatever readers hold back. */
int journal_make_durable(struct journal *journal);

/* Waits for a checkpoint on another thread, whose sync counts too. */
bool journal_has_failed_sync(struct journal *journal);

bool journal_wants_checkpoint(const struct journal *journal);

/* Between transactions: starts a long checkpoint on another thread, or returns false. The log can
 * be reused only once journal_checkpoint has moved the rest, so that should follow soon. */
bool journal_start_checkpoint(struct journal *journal);

static inline bool journal_awaits_checkpoint(struct journal *journal)
{
    return journal->helper && job_has_ended(&journal->helper->job);
}

/* Starts writing the log to disk, so that the next checkpoint waits less. It does not use the
 * connection, which may be busy. */
void journal_hasten(const struct journal *journal);

/* Whether to take a commit that could be put off: not if the transaction has changed pages all over
 * the trace, or would fill half of the log. */
bool journal_affords_commit(const struct journal *journal);

/* The log is reused only once no reader needs it, so one that never finishes makes it grow. */
static inline bool journal_is_full(const struct journal *journal)
{
    return journal->limit_bytes && journal->log_bytes >= journal->limit_bytes;
}

/* Waits a second at most for the readers. Its failure does not stick. */
int journal_empty(struct journal *journal);

/* Makes the trace a single file again. Its failure says what the user must know, and does not
 * stick. */
int journal_end(struct journal *journal);
