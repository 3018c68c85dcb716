/* A typed value in a row, and how it is spelled in each format. */
#pragma once

#include <math.h>

#include "proto/record.h"
#include "storage/text.h"

enum cell_type {
    CELL_NULL,
    CELL_TEXT,
    CELL_JSON, /* stored JSON */
    CELL_BOOLEAN,
    CELL_INTEGER,
    CELL_REAL,
    CELL_DURATION, /* held in nanoseconds, shown in milliseconds */
    CELL_TIME,     /* nanoseconds since the epoch; a date in a table */
};

struct cell {
    enum cell_type type;
    union {
        struct text text;
        int64_t integer;
        double real;
    };
};

/* Absent text, HT_NO_VALUE and NaN make a null. */
static inline struct cell cell_text(struct text text)
{
    return (struct cell){text.at ? CELL_TEXT : CELL_NULL, .text = text};
}

static inline struct cell cell_json(struct text json)
{
    return (struct cell){json.at ? CELL_JSON : CELL_NULL, .text = json};
}

static inline struct cell cell_boolean(bool value)
{
    return (struct cell){CELL_BOOLEAN, .integer = value};
}

static inline struct cell cell_integer(int64_t value)
{
    return (struct cell){value == HT_NO_VALUE ? CELL_NULL : CELL_INTEGER, .integer = value};
}

static inline struct cell cell_count(size_t count)
{
    return cell_integer((int64_t)count);
}

static inline struct cell cell_duration(double ns)
{
    return (struct cell){isnan(ns) ? CELL_NULL : CELL_DURATION, .real = ns};
}

static inline struct cell cell_time(int64_t ns)
{
    return (struct cell){ns == HT_NO_VALUE ? CELL_NULL : CELL_TIME, .integer = ns};
}

static inline struct cell cell_real(double value)
{
    return (struct cell){CELL_REAL, .real = value};
}

void cell_add_json(struct buffer *out, struct cell cell);
void cell_add_csv(struct buffer *out, struct cell cell, bool for_terminal);

/* Returns the width. */
size_t cell_add_for_table(struct buffer *out, struct cell cell, size_t max_width);
