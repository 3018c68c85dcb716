/* Inserts sealed rows: events in runs by request, and spans joined with their ends. */
#pragma once

#include "storage/database.h"
#include "storage/id_pool.h"
#include "storage/staged.h"

struct piece_row {
    int64_t request, first_event, events;
};

struct inserter {
    struct database *database;
    struct order touched;        /* the requests that the last rows changed, sorted */
    struct recent_events recent; /* filled only if it has memory */

    /* As in the trace. */
    int64_t last_event, last_span, last_gauge;
    bool has_early_ends;

    /* Of the rows being inserted. */
    struct staged_rows *rows;
    int64_t chunk, last_request;
    ARRAY(struct piece_row) pieces;
    ARRAY(struct id_range) touches, finishes;
    struct order spans_by_id;
    struct buffer scratch;
};

void inserter_init(struct inserter *inserter, struct database *database);
void inserter_free(struct inserter *inserter);

void inserter_run(struct inserter *inserter, struct sealed_rows *sealed);

/* Notes that the requests, given as the keys of a sorted order, changed in that chunk. */
void inserter_note_touched(struct inserter *inserter, int64_t chunk, const struct order *requests);

/* The part of inserter_run that inserter_spans.c does. */
void inserter_store_spans(struct inserter *inserter);
