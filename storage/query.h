/* Runs a user's SQL, read-only, with percentile_cont added. */
#pragma once

#include "storage/trace.h"

/* Absent text and the extreme times let everything through. */
struct query_filter {
    struct text run;
    struct text request;
    struct text stage;
    int64_t since_ns;
    int64_t until_ns;
};

/* The caller steps the statement with query_step and finalizes it. The filter must outlive it. */
int query_prepare(struct trace *trace, const char *sql, const struct query_filter *filter,
                  sqlite3_stmt **statement);

/* 1 for a row, 0 at the end. */
int query_step(struct trace *trace, sqlite3_stmt *statement);
