/* Durations gathered under keys, and laid out as rows with the largest total first. */
#pragma once

#include "tools/views/view.h"

struct bucket {
    uint32_t kind; /* a lane, a route or a span's shape */
    uint32_t group;
    uint32_t source_group; /* of a hop's sender */
    struct distribution samples;
    struct summary summary;
    size_t unmatched; /* or, of spans, unfinished */
    size_t unopened;
    size_t early;
    int64_t items;
    double self_ns;
    struct text sort_name;
};

struct breakdown {
    ARRAY(struct bucket) buckets;
    ARRAY(uint32_t) ungrouped; /* by kind: a bucket's number, found without hashing */
    struct dictionary numbers;
    size_t unopened; /* of stages, once rendered: also ends whose lane makes no row */
};

struct bucket *breakdown_find(struct breakdown *breakdown, uint32_t kind, uint32_t group,
                              uint32_t source_group);

/* Summarizes and sorts the buckets; no more can be found afterwards. */
void breakdown_finish(struct breakdown *breakdown, enum percentile_method method);
void breakdown_free(struct breakdown *breakdown);

/* Gathers a row's names and cells together, so that the two cannot fall out of step. */
struct row {
    const char *names[24];
    struct cell cells[24];
    size_t count;
    struct buffer scratch[2];
};

static inline void row_add(struct row *row, const char *name, struct cell cell)
{
    row->names[row->count] = name;
    row->cells[row->count++] = cell;
}

static inline void row_free(struct row *row)
{
    for (size_t i = 0; i < COUNT_OF(row->scratch); i++)
        buffer_free(&row->scratch[i]);
}

/* Adds the --by column, if there is one. */
void row_add_group(struct row *row, const struct view *view, uint32_t group);
void row_add_percentiles(struct row *row, const struct summary *summary);

/* From count to unmatched. */
void row_add_durations(struct row *row, const struct bucket *bucket);

/* Given no bucket, it need only name the columns. */
typedef void row_filler(struct row *row, const struct view *view, const struct bucket *bucket);

int breakdown_render(const struct breakdown *breakdown, struct view *view,
                     const struct sheet_style *style, row_filler *fill);

typedef void breakdown_taker(struct breakdown *breakdown, struct view *view,
                             const struct request *request);
typedef int breakdown_renderer(struct breakdown *breakdown, struct view *view,
                               const struct sheet_style *style);

/* A whole view: takes every request, then renders. */
int breakdown_run(struct view *view, breakdown_taker *take, breakdown_renderer *render);

/* The three breakdowns, which `report` gathers together. */
void stages_add(struct breakdown *stages, const struct view *view,
                const struct pair_list *intervals);
breakdown_taker hops_take;
/* False if the span does not pass the filters. */
bool spans_add(struct breakdown *spans, const struct view *view, const struct span *span,
               int64_t self_ns);
int spans_gather(struct breakdown *spans, struct view *view);
breakdown_renderer stages_render, hops_render, spans_render;
