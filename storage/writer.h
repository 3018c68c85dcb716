/* The one writer of traces; the loader, import and merge all enter here. */
#pragma once

#include "storage/clocks.h"
#include "storage/database.h"
#include "storage/entry.h"
#include "storage/journal.h"
#include "storage/origin.h"

enum writer_mode {
    WRITER_LIVE,      /* many commits, pairing requests as they go quiet */
    WRITER_BATCH,     /* one transaction: all or nothing */
    WRITER_TEMPORARY, /* the same, into a file that goes with its connection */
};

struct trace;
struct writer;

/* A failure sticks: later calls do nothing, and the next that returns int reports it. */
int writer_open(struct writer **result, const char *path, enum writer_mode mode);

/* Whatever is not committed is rolled back. */
void writer_close(struct writer *writer);

bool writer_has_run(struct writer *writer, struct text name);

/* Stores the description, and fills in id, run and span_base. All imports of a run and host share
 * one recording. */
int writer_add_recording(struct writer *writer, struct recording *recording);

/* Given the id, fills in all but the texts and times. -ENOENT if there is none. */
int writer_find_recording(struct writer *writer, struct recording *recording);

/* The id of the one with that channel and start, or 0. */
int64_t writer_recording_at(struct writer *writer, const struct recording *recording);

/* Finds or adds a process. An imported one has no serial, and is known by its pid. */
uint32_t writer_process(struct writer *writer, const struct recording *recording, int64_t serial,
                        int64_t pid);

/* Unknown fields keep their values; the counts of rows are the writer's own. */
void writer_describe_process(struct writer *writer, uint32_t id, const struct process *process);
void writer_set_loss(struct writer *writer, const struct loss *loss);
void writer_add_loss(struct writer *writer, const struct loss *loss);
void writer_add_source(struct writer *writer, const struct source *source);

struct known_source {
    int64_t id;
    struct fingerprint fingerprint;
};

struct known_sources {
    struct known_source *at;
    size_t count;
    size_t capacity;
};

bool writer_has_sources(struct writer *writer);

/* The imported files that begin with that line, shortest first. */
void writer_find_sources(struct writer *writer, int64_t first_hash, struct known_sources *found);

/* No longer counts that file's cut last line as skipped. */
void writer_forget_cut_line(struct writer *writer, int64_t source);

bool writer_has_several_hosts(struct writer *writer);

/* Opens what has been written so far, committed or not. Close it before the writer. */
int writer_read(struct writer *writer, struct trace **trace);

/* Corrects the stamps; only finishing may follow. To add rows, first remove the clocks, which
 * brings the raw stamps back. */
int writer_store_clocks(struct writer *writer, const struct host_clock *clocks, size_t count);
int writer_remove_clocks(struct writer *writer);

/* Above every span id so far. */
int64_t writer_span_base(struct writer *writer);

/* -E2BIG, which does not stick, refuses an entry whose names the trace has no room for. */
int writer_add(struct writer *writer, struct entry *entry);

/* For a copy of a request whose oldest rows had expired. */
void writer_mark_request_as_cut(struct writer *writer, uint32_t run, struct text name);

/* Readies a live writer to load the recording, which it has added or found. */
int writer_go_live(struct writer *writer, const struct recording *recording,
                   struct retention retention, int64_t log_limit_bytes);

/* When the entries that follow were collected; retention goes by this, not by their own times. */
void writer_set_clock(struct writer *writer, int64_t clock_ns);

/* Deletes what retention no longer covers, and commits the rows together with the position in the
 * spool that they came from. */
int writer_commit(struct writer *writer, const struct recording *recording);

/* Commits on another thread while more is added, unless that would cost the log too much, and
 * expires nothing. That thread sets the journal's figures, so read them only after the next
 * writer_commit. */
int writer_start_commit(struct writer *writer, const struct recording *recording);

struct commit_outcome {
    bool has_swept;   /* the ids of shapes, and of processes that have ended, are void */
    bool is_expiring; /* there is more to expire */
    bool is_for_disk; /* rows expired early, since the disk is nearly full */
};

/* Of the last commit. */
struct commit_outcome writer_outcome(const struct writer *writer);

/* Pairs every request that has changed, quiet or not. */
void writer_settle(struct writer *writer, const struct progress *progress);

/* When there will next be something to pair or to expire, on CLOCK_MONOTONIC, or INT64_MAX. */
int64_t writer_next_due_ns(const struct writer *writer);

/* A live writer's. */
struct journal *writer_journal(struct writer *writer);

/* Finishes the recordings that this writer added or found, and commits. Pairing can be left out
 * for a temporary trace that nobody queries in SQL. */
int writer_finish(struct writer *writer, int64_t ended_ns, bool with_pairing,
                  const struct progress *progress);

/* Finishes the recordings whose collectors and spools are gone, noting the unknown loss. Call it
 * before adding any. Leaves *last_id as it is if there are none. */
int writer_finish_abandoned(struct writer *writer, int64_t *last_id);

/* Does just that to a trace, and makes it a single file. */
int writer_tidy(const char *path, int64_t *last_id);

/* Closes the writer, and hands over its connection. */
struct database *writer_release(struct writer *writer);
