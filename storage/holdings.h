/* The rows that a trace has, known by their content, to tell which rows of another copy are new.
 * Ids would not do: each copy has its own, and may have any stretch of a recording. */
#pragma once

#include "storage/order.h"
#include "storage/trace.h"

struct held_span {
    int64_t id;
    int64_t parent;
    bool is_open;
};

/* All zeros knows nothing. */
struct holdings {
    ARRAY(struct order) rows; /* by the process's id in the file */
    ARRAY(struct held_span) spans;
    ARRAY(bool) is_current; /* by recording */
};

int holdings_read(struct holdings *holdings, struct trace *trace, const struct progress *progress);

static inline bool holdings_know(const struct holdings *holdings, int64_t recording)
{
    return (size_t)recording < holdings->is_current.count && holdings->is_current.at[recording];
}

/* For a recording that has gained rows, or had its rows claimed. */
void holdings_forget(struct holdings *holdings, int64_t recording);

/* Whether the process has such a row that no equal entry has claimed. If it is a span, sets *span.
 */
bool holdings_claim(struct holdings *holdings, uint32_t process, const struct entry *entry,
                    struct held_span *span);
void holdings_free(struct holdings *holdings);
