/* What the three parts of the writer share: its transactions, its origins and its entries. */
#pragma once

#include <stdatomic.h>

#include "storage/chunk.h"
#include "storage/expiry.h"
#include "storage/holdings.h"
#include "storage/inserter.h"
#include "storage/journal.h"
#include "storage/request_ids.h"
#include "storage/settler.h"
#include "storage/shapes.h"
#include "storage/writer.h"

/* What a process has added since the last commit. */
struct tally {
    uint32_t run;
    uint8_t marks;
    int64_t counts[ENTRY_SPAN_END + 1];
    int64_t earliest_ns;
    int64_t latest_ns;
    struct {
        int64_t time_ns;
        int64_t request;
        uint32_t shape;
    } last;           /* its newest entry, other than a span's end */
    uint32_t process; /* 0 until it is listed */
};

struct writer {
    struct database *database;
    enum writer_mode mode;
    bool in_transaction;
    _Atomic bool puts_off_commit; /* the job has, so cut no lot short to ask it again */
    struct commit_outcome outcome;
    struct shapes shapes;
    struct chunk chunk;
    struct inserter inserter;
    struct settler *settler;
    struct journal journal;
    struct expiry expiry;
    struct id_pool thread_ids;
    struct id_pool process_ids;
    int64_t first_chunk; /* whose requests are yet to be paired; 0 for all */
    struct holdings holdings;

    ARRAY(int64_t) recordings;
    ARRAY(struct tally) tallies; /* by process id */
    ARRAY(uint32_t) tallied;
    ARRAY(struct tally) sealed_tallies;
    const struct recording *committing; /* aside; only until its position is sealed */
    struct writer_position {
        int64_t recording;
        struct spool_position loaded;
        int64_t chunk;
    } sealed_position;
    struct request_ids requests;
    struct dictionary threads;
    int64_t highest_span;

    /* Neighbouring entries mostly share these. */
    uint32_t last_process;
    int64_t last_tid;
    uint32_t last_thread;
};

/* Waits for the database's job, and begins a transaction unless one is open. */
struct database *writer_transaction(struct writer *writer);

/* Inserts the staged rows. */
void writer_flush(struct writer *writer);

/* The same within a transaction, as the database's job, so that more can be staged meanwhile. */
void writer_start_flush(struct writer *writer);

/* Adds the tallies to their processes. */
void writer_book_tallies(struct writer *writer);

/* The same in two steps, of which the database's job may take the second. */
void writer_seal_tallies(struct writer *writer);
void writer_book_sealed_tallies(struct writer *writer);

void writer_forget_threads(struct writer *writer);
