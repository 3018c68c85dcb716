/* Where each thread stood when it was killed, or stands now: its newest open span or interval. */
#pragma once

#include "tools/views/view.h"

/* What became of a process, in the order in which they are listed. */
enum fate {
    FATE_DIED, /* without its exit handlers: killed, crashed, replaced by exec, or by _exit */
    FATE_RUNNING,
    FATE_OUTLIVED,
    FATE_EXITED,
    FATE_UNKNOWN,
};

extern const char *const fate_names[];

enum fate fate_of(const struct trace *trace, const struct process *process);

/* Until when the process is known to have stood where it did. */
int64_t last_seen_ns(const struct trace *trace, const struct process *process);

/* A span, or an X_start without its X_end. */
struct open_work {
    int64_t start_ns;
    int64_t parent; /* a span's id, or 0 */
    uint32_t shape;
    uint32_t thread;
    struct slice request;
};

struct stand {
    struct open_work newest;
    int64_t open; /* how much is open on the thread */
};

/* All zeros is empty. */
struct unfinished {
    struct dictionary threads; /* by process and tid; their numbers index `stands` */
    ARRAY(struct stand) stands;
    struct dictionary span_ids; /* their numbers index `spans` */
    ARRAY(struct open_work) spans;
    struct buffer requests;
};

void unfinished_take_intervals(struct unfinished *unfinished, const struct view *view,
                               const struct request *request, const struct pair_list *intervals);
int unfinished_gather_spans(struct unfinished *unfinished, struct view *view);
int unfinished_render(struct unfinished *unfinished, struct view *view,
                      const struct sheet_style *style);
void unfinished_free(struct unfinished *unfinished);
