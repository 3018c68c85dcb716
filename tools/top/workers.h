/* What each worker is doing now, and whether it has been at that for too long. */
#pragma once

#include "storage/cursor.h"
#include "tools/top/series.h"

/* In the order in which they are listed. */
enum worker_state {
    WORKER_STUCK,
    WORKER_DIED,
    WORKER_BUSY,
    WORKER_IDLE,
    WORKER_GONE,
};

/* A thread with an open span, or a process with none. The slices are of `texts`. */
struct worker {
    enum worker_state state;
    const char *state_name;
    int64_t pid, tid;
    struct slice host, stage, where, request;
    int64_t age_ns;  /* HT_NO_VALUE if it has recorded nothing */
    double usual_ns; /* of its span; 0 if that is not known */
    int64_t open;
    int64_t rate, dropped; /* of its process; HT_NO_VALUE if not known */
    bool is_news;          /* it is stuck, or has died lately */
};

struct open_span {
    struct span span;
    struct slice request;
    int64_t advanced_ns; /* when it began, or a child of it last ended */
    int64_t heard_ns;    /* when its thread last recorded something */
    bool has_open_child;
};

struct open_spans {
    struct dictionary ids; /* their numbers index `list`, from 1 */
    ARRAY(struct open_span) list;
    struct buffer requests;
};

/* All zeros at first. */
struct workers {
    ARRAY(struct worker) list;
    struct buffer texts;
    int64_t running;

    struct span_gaps gaps;
    struct open_spans open;
    ARRAY(int64_t) heard_ns; /* by this snapshot's threads */

    /* By process: records so far, when they were last counted, and records a second until then. */
    struct dictionary counts, rates;
    int64_t counted_ns;
    int64_t rate, drop_rate, dropped; /* of all */
};

/* With each snapshot: begin, note what it has gained, and end once the series are summed up. */
int workers_begin(struct workers *workers, struct trace *trace);
void workers_note_span(struct workers *workers, const struct span *finished);
void workers_end(struct workers *workers, const struct view *view, struct series_set *series);
void workers_free(struct workers *workers);

static inline void workers_note(struct workers *workers, uint32_t thread, int64_t time_ns)
{
    if (time_ns > workers->heard_ns.at[thread])
        workers->heard_ns.at[thread] = time_ns;
}
