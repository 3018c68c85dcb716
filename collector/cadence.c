/* The intervals between commits, and the reason for each. */
#include "collector/cadence.h"

#include "proto/clock.h"

/* At low rates a commit costs as much as its rows, so it waits for two of the drain's slowest
 * ticks, from the last one that was committed. That leaves 45 of the 250 ms in which an event is to
 * be seen. */
#define QUIET_COMMIT_NS (205 * HT_MS)
#define QUIET_MAX_BYTES (INT64_C(512) << 10)
/* Otherwise the least time between commits when keeping up, and the most when behind. */
#define COMMIT_NS (95 * HT_MS)
#define BACKLOG_COMMIT_NS HT_SECOND
/* Without WAL a commit takes several round trips to the server, and shuts readers out meanwhile. */
#define SHARED_COMMIT_NS HT_SECOND
/* Their rows about fit SQLite's cache. A transaction that outgrows it soon writes some page twice,
 * and its commit must then read and rewrite all of its log, to mend the checksums. */
#define ASIDE_BYTES (INT64_C(5) << 20)

static int64_t next_ns(const struct cadence *cadence, int64_t usual_ns)
{
    return cadence->committed_ns + (cadence->is_shared ? SHARED_COMMIT_NS : usual_ns);
}

void cadence_note_commit(struct cadence *cadence, int64_t covered_ns)
{
    cadence->committed_ns = ht_clock_ns(CLOCK_MONOTONIC);
    cadence->covered_ns = covered_ns;
    cadence->loaded_bytes = cadence->aside_bytes = 0;
}

/* What comes between two checkpoints is kept in proportion to the log. */
bool cadence_is_overdue(const struct cadence *cadence, int64_t log_limit_bytes)
{
    return cadence->loaded_bytes >= log_limit_bytes / 2 ||
           ht_clock_ns(CLOCK_MONOTONIC) >= next_ns(cadence, BACKLOG_COMMIT_NS);
}

/* Retention bounds the trace at every commit, which only a full one can see to. */
bool cadence_wants_commit_aside(const struct cadence *cadence)
{
    return cadence->loaded_bytes - cadence->aside_bytes >= ASIDE_BYTES && !cadence->has_retention &&
           !cadence->is_shared;
}

/* Under retention, any commit may have a chunk to expire first, which takes too long to wait. */
int64_t cadence_news_due_ns(const struct cadence *cadence)
{
    bool is_quiet = cadence->loaded_bytes < QUIET_MAX_BYTES && !cadence->has_retention;

    return is_quiet ? cadence->covered_ns + QUIET_COMMIT_NS : 0;
}

int64_t cadence_earliest_ns(const struct cadence *cadence)
{
    return next_ns(cadence, COMMIT_NS);
}
