/* Rates and percentiles over a window that slides, in bounded memory, under names that outlast a
 * snapshot. */
#pragma once

#include "tools/views/view.h"

enum panel {
    PANEL_WORKERS, /* the one that has no series */
    PANEL_REQUESTS,
    PANEL_STAGES,
    PANEL_HOPS,
    PANEL_SPANS,
    PANEL_GAUGES,
    PANELS
};

enum {
    WINDOW_SLOTS = 10,
    SERIES_MAX = 8192,
};

struct slot {
    int64_t number;
    int64_t count;
    double sum, least, most;
};

struct timed_sample {
    double value;
    int64_t slot;
    uint32_t
        lot; /* random; it is kept while as many of its lowest bits are 0 as the thinning says */
};

/* What is not known is NaN. */
struct figures {
    int64_t count;
    double rate, p50, p95, least, most;
    double busy; /* how many were under way at once, on average */
    double counts[WINDOW_SLOTS];
    double means[WINDOW_SLOTS];
};

struct series {
    struct slot slots[WINDOW_SLOTS + 1]; /* one is still filling */
    ARRAY(struct timed_sample) samples;
    unsigned thinning;
    bool has_value;
    bool was_active; /* it has had a value within the window */
    double last;
    int64_t last_ns;
    double usual; /* the last p95 that there was, or 0 */
    struct figures figures;
};

struct series_name {
    enum panel panel;
    struct text stage, name, group;
};

/* All zeros but `window_ns` at first. */
struct series_set {
    int64_t window_ns;
    int64_t now_ns;
    int64_t start_ns; /* of the earliest row in any snapshot, though it may since have expired */
    bool has_start;
    struct dictionary names; /* their numbers index `list`, from 1 */
    ARRAY(struct series) list;
    struct dictionary of_spans; /* by this snapshot's shapes */
    bool is_full;
    uint64_t random;
    struct buffer key, scratch;
};

/* Call it with each snapshot. Returns the time at which the window now starts. */
int64_t series_set_slide(struct series_set *set, int64_t now_ns);

/* Works out the figures. `earliest_ns` is that of the snapshot. */
void series_set_sum_up(struct series_set *set, int64_t earliest_ns);
void series_set_free(struct series_set *set);

/* These give a series' number, or 0 if there are too many. */
uint32_t series_named(struct series_set *set, struct series_name name);
uint32_t series_of_span(struct series_set *set, const struct view *view, const struct span *span);

/* What --by makes of a process. It lasts until the next call. */
struct text series_group(struct series_set *set, const struct view *view, uint32_t process);

struct series_name series_name_of(const struct series_set *set, uint32_t number);
void series_add(struct series_set *set, uint32_t number, int64_t time_ns, double value);

/* With its device, if it has one. */
void span_add_name(struct buffer *out, const struct trace *trace, uint32_t shape);
