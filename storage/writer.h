/* The one writer of traces; the loader, import and merge all enter here. */
#pragma once

#include "storage/database.h"
#include "storage/entry.h"
#include "storage/origin.h"

enum writer_mode {
    WRITER_LIVE,      /* many commits in WAL mode, pairing requests as they go quiet */
    WRITER_BATCH,     /* one transaction: all or nothing */
    WRITER_TEMPORARY, /* the same, into a file that goes with its connection */
};

struct writer;

/* A failure sticks: later calls do nothing, and the next that returns int reports it. */
int writer_open(struct writer **result, const char *path, enum writer_mode mode);

/* Whatever is not committed is rolled back. */
void writer_close(struct writer *writer);

bool writer_has_run(struct writer *writer, struct text name);

/* Stores the description, and fills in id, run and span_base. All imports of a run and host share
 * one recording. */
int writer_add_recording(struct writer *writer, struct recording *recording);

/* Given the id, fills in run, span_base, loaded and finished. -ENOENT if there is none. */
int writer_find_recording(struct writer *writer, struct recording *recording);

/* Finds or adds a process. An imported one has no serial, and is known by its pid. */
uint32_t writer_process(struct writer *writer, const struct recording *recording, int64_t serial,
                        int64_t pid);

/* Unknown fields keep their values; the counts of rows are the writer's own. */
void writer_describe_process(struct writer *writer, uint32_t id, const struct process *process);
void writer_set_loss(struct writer *writer, const struct loss *loss);
void writer_add_loss(struct writer *writer, const struct loss *loss);
void writer_add_source(struct writer *writer, const struct source *source);

/* Above every span id so far. */
int64_t writer_span_base(struct writer *writer);

/* -E2BIG, which does not stick, refuses an entry whose names the trace has no room for. */
int writer_add(struct writer *writer, struct entry *entry);

/* Commits the rows together with the position in the spool that they came from. */
int writer_commit(struct writer *writer, const struct recording *recording);

/* When a commit would next have quiet requests to pair, on CLOCK_MONOTONIC, or INT64_MAX. */
int64_t writer_next_due_ns(const struct writer *writer);

/* Moves the log into the main file, after which the rows survive a power cut. */
void writer_checkpoint(struct writer *writer);

enum writer_pairing {
    WRITER_PAIR_NOTHING, /* for a temporary trace that nobody queries in SQL */
    WRITER_PAIR_TOUCHED, /* a live writer that saw every row of its recording */
    WRITER_PAIR_RUNS,
};

/* Finishes the recordings that this writer added or found, and commits. */
int writer_finish(struct writer *writer, int64_t ended_ns, enum writer_pairing pairing,
                  const struct progress *progress);

/* Makes a live trace a single file again. False if a reader is attached, which does no harm. */
bool writer_leave_wal(struct writer *writer);

/* Closes the writer, and hands over its connection. */
struct database *writer_release(struct writer *writer);
