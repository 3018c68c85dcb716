/* Encodes a bundle's events as the arrays of schema.sql, without what its view can work out. */
#pragma once

#include "tools/net/clickhouse/bundler.h"

struct event_shape {
    bool is_known;
    bool implies_metadata; /* the hop's columns say all that the shape's metadata does */
    char hop_kind, hop_side;
    uint32_t stored_name; /* a symbol, or 0 */
};

/* It starts as all zeros. */
struct event_columns {
    const struct trace *trace;
    ARRAY(struct event_shape) shapes;
    struct buffer scratch;
    struct bundler bundler;
};

/* For each snapshot. */
void event_columns_begin(struct event_columns *columns, const struct trace *trace);

/* Hands an event to the bundler. */
void event_columns_take(struct event_columns *columns, const struct feed_row *event);

/* Appends the columns from `size` on, and returns how many of the events have an id above `after`.
 */
int64_t event_columns_add(const struct event_columns *columns, struct buffer *out,
                          const struct bundle *bundle, int64_t after);
void event_columns_free(struct event_columns *columns);
