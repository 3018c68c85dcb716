/* What a trace holds and what it lost, as numbers and as sentences. */
#pragma once

#include "tools/views/view.h"

/* A count of losses is HT_NO_VALUE if any part of it is unknown. */
struct totals {
    int64_t runs, processes, events, spans, gauges;
    int64_t dropped, expired, lost_span_ends, lost_labels, cut, skipped_lines;
};

/* Of one recording, or else of one run, or with both 0 of all. */
struct totals totals_of(const struct trace *trace, uint32_t run, int64_t recording);

/* The same for a view, with the rows counted one by one if its filters demand it. */
int totals_of_view(struct view *view, struct totals *totals);

/* "1,234 events and 56 spans from 4 processes" */
void totals_describe(const struct totals *totals, struct buffer *out);

/* Opens a JSON object with them. */
void totals_begin_document(const struct totals *totals, struct output *output);

/* Whether a collector is gone without finishing; nobody knows what it had yet to store. */
bool totals_lack_an_end(const struct trace *trace, uint32_t run, int64_t recording);

/* The causes of loss in turn, then NULL. */
const char *totals_cause(size_t number);

/* What a cause of loss means, and what to do about it. */
const char *totals_explain(const char *cause);

/* Appends a line for each kind of loss. */
void totals_describe_losses(const struct trace *trace, uint32_t run, int64_t recording,
                            struct buffer *lines);

/* Takes the next line off such a list, and ends it with a NUL in place. */
const char *take_line(struct buffer *lines, size_t *offset);
