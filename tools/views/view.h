/* What every view is given: a trace, the user's options, and somewhere to put its rows. */
#pragma once

#include "storage/pairing.h"
#include "storage/query.h"
#include "storage/statistics.h"
#include "tools/render/sheet.h"

struct view_options {
    struct query_filter filter;
    const char *by; /* "pid", "host", a label, or NULL */
    enum percentile_method percentile;
    ARRAY(struct pair_rule) pairs;
    size_t limit;
    bool without_timelines;
    bool with_host; /* on every line of an export */
    const char *sql;
    const char *show;  /* one of the view's tables, or NULL */
    const char *names; /* of spans, with commas between, or NULL */
    const char *from;  /* events that bound what is measured of each request, or NULL */
    const char *to;
    size_t warmup;
    /* For the page: a view's sentences go here, and its main tables into one JSON object. */
    struct buffer *verdict;
    const struct progress *progress;
    void (*warn)(const char *message);
};

struct view {
    struct trace *trace;
    const struct view_options *options;
    struct output *output;
    struct pairing *pairing;
    uint32_t run;   /* 0 for all; UINT32_MAX if the trace lacks the one asked for */
    uint32_t stage; /* a symbol, likewise */

    /* For --by: the column's name, its values as JSON, and each process's value. */
    struct buffer group_column;
    struct buffer source_group_column; /* for the sender of a hop */
    struct dictionary group_values;
    ARRAY(uint32_t) groups;
};

typedef int view_function(struct view *view);

view_function view_report, view_info, view_requests, view_timeline, view_stages, view_hops,
    view_spans, view_sql, view_loader, view_rtf, view_frames, view_workload, view_pools, view_why,
    view_html;

/* Gives the stored id of the first request that rtf shows under the name in --request. */
bool rtf_find_named_request(struct view *view, struct buffer *id);

void view_init(struct view *view, struct trace *trace, const struct view_options *options,
               struct output *output);
void view_free(struct view *view);

/* Names the columns of --by; only a view without a trace need call it. */
void view_name_groups(struct view *view);

void view_warn(const struct view *view, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The symbol, if an event, span or gauge has that name; else 0. */
uint32_t view_find_name(const struct view *view, struct text name);

/* The requests that pass --run and --request. */
struct request_query view_query(const struct view *view);
int view_visit(struct view *view, const struct request_query *query, request_visitor *visit,
               void *context);

static inline bool view_wants_time(const struct view *view, int64_t time_ns)
{
    return time_ns >= view->options->filter.since_ns && time_ns <= view->options->filter.until_ns;
}

static inline bool view_wants_stage(const struct view *view, uint32_t stage)
{
    return !view->stage || view->stage == stage;
}

static inline bool view_wants_process(const struct view *view, const struct process *process)
{
    return !view->run || trace_recording(view->trace, process)->run == view->run;
}

/* The same for an event or span, by stage and time. */
static inline bool view_wants(const struct view *view, uint32_t shape, int64_t time_ns)
{
    return view_wants_stage(view, trace_shape(view->trace, shape)->stage) &&
           view_wants_time(view, time_ns);
}

/* By run, stage and time. */
bool view_wants_entry(const struct view *view, const struct entry *entry);

/* Whether one of its events is in the stage, or is a hop from or to it. */
bool view_wants_request(const struct view *view, const struct request *request);

/* The times of the trace that pass --run, --since and --until. */
void view_extent(const struct view *view, int64_t *start_ns, int64_t *end_ns);

/* 0 without --by, and for a process that has no such value. */
static inline uint32_t view_process_group(const struct view *view, uint32_t process)
{
    return view->groups.count ? view->groups.at[process] : 0;
}

static inline uint32_t view_group(const struct view *view, uint32_t thread)
{
    return view->groups.count
               ? view_process_group(view, view->trace->catalog.threads.at[thread].process)
               : 0;
}

/* The text may be in scratch. */
struct cell view_group_cell(const struct view *view, uint32_t group, struct buffer *scratch);

static inline struct cell view_symbol_cell(const struct view *view, uint32_t symbol)
{
    return cell_text(trace_text(view->trace, symbol));
}
