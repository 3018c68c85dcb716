/* Stores each request's occurrences, intervals and hops, for the SQL views to read. */
#pragma once

#include "storage/database.h"
#include "storage/entry.h"
#include "storage/order.h"
#include "storage/recent.h"

struct settler;

struct settler *settler_new(struct database *database, const struct recent_events *recent);
void settler_free(struct settler *settler);

/* Notes that requests, given as the keys of a sorted order, have new rows. Settle afterwards. */
void settler_touch(struct settler *settler, const struct order *requests, int64_t now_ns);

/* When the next request will have been quiet for long enough, or INT64_MAX. */
int64_t settler_next_due_ns(const struct settler *settler);

/* Settles the touched requests that are quiet by now; with INT64_MAX, all of them. */
int settler_settle_quiet(struct settler *settler, int64_t now_ns, const struct progress *progress);
int settler_settle_run(struct settler *settler, uint32_t run, const struct progress *progress);
