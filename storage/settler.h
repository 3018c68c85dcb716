/* Stores each request's occurrences, intervals and hops, for the SQL views to read. */
#pragma once

#include "storage/database.h"
#include "storage/entry.h"
#include "storage/id_pool.h"
#include "storage/order.h"
#include "storage/recent.h"

struct settler;

/* `rows_max` is as in a request query. */
struct settler *settler_new(struct database *database, const struct recent_events *recent,
                            size_t rows_max);
void settler_free(struct settler *settler);

/* Tells it of new shapes and threads. */
void settler_learn(struct settler *settler, struct id_range shapes, struct id_range threads);

/* Has it read them all anew, since their ids may have changed their meaning. */
void settler_forget(struct settler *settler);

/* Notes that requests, given as the keys of a sorted order, changed in a chunk. */
void settler_touch(struct settler *settler, const struct order *requests, int64_t chunk,
                   int64_t now_ns);

/* The first chunk with a change that is yet to be settled, or else `otherwise`. */
int64_t settler_unsettled_chunk(const struct settler *settler, int64_t otherwise);

/* When the next request will have been quiet for long enough, or INT64_MAX. */
int64_t settler_next_due_ns(const struct settler *settler);

/* Settles the touched requests that are quiet by now; with INT64_MAX, all of them. */
int settler_settle_quiet(struct settler *settler, int64_t now_ns, const struct progress *progress);

/* The same for the database's job, which leaves the pairing to any time that its owner has to
 * spare. The owner takes turns before each job, and may help while it runs. The rows lag two jobs
 * behind, so settler_settle_quiet must come before any other settling or forgetting. */
int settler_hold_quiet(struct settler *settler, int64_t now_ns);
void settler_take_turns(struct settler *settler);
void settler_help(struct settler *settler, struct job *job);

/* Settles the requests that are the keys of a sorted order. */
int settler_settle_now(struct settler *settler, const struct order *requests);

/* Settles what changed in that chunk or later, as the trace records it. */
int settler_settle_since(struct settler *settler, int64_t chunk, const struct progress *progress);
