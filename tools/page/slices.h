/* The time that a page covers, cut into equal slices, and the means to write its JSON. */
#pragma once

#include "storage/json.h"
#include "tools/render/cell.h"

struct extent {
    int64_t start_ns, end_ns; /* the end is after the start */
};

static inline size_t slice_of(struct extent extent, size_t slices, int64_t time_ns)
{
    double share = (double)(time_ns - extent.start_ns) / (double)(extent.end_ns - extent.start_ns);

    return (size_t)fmin(fmax(share * (double)slices, 0), (double)slices - 1);
}

static inline int64_t slice_start_ns(struct extent extent, size_t slices, size_t slice)
{
    return extent.start_ns +
           (int64_t)((double)(extent.end_ns - extent.start_ns) * (double)slice / (double)slices);
}

static inline void put_key(struct buffer *out, const char *key)
{
    json_add_key(out, text_of(key));
}

static inline void put_field(struct buffer *out, const char *key, struct cell value)
{
    put_key(out, key);
    cell_add_json(out, value);
}

/* Starts an array's next element. */
static inline void put_comma(struct buffer *out)
{
    if (out->at[out->count - 1] != '[')
        buffer_add_byte(out, ',');
}

static inline void put_array(struct buffer *out, const char *key)
{
    put_key(out, key);
    buffer_add_byte(out, '[');
}

/* Opens an object within an array. */
static inline void put_object(struct buffer *out)
{
    put_comma(out);
    buffer_add_byte(out, '{');
}
