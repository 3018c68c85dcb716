/* An event, gauge or span on its way into or out of a trace. */
#pragma once

#include "proto/record.h"
#include "storage/text.h"

/* Times and durations stay below this in magnitude, so their sums and differences fit 64 bits. */
#define TIME_LIMIT_NS (INT64_C(1) << 62)

#define UNKNOWN_STAGE "unknown"
#define ADMISSION_EVENT "request_admission"
#define RESPONSE_EVENT "terminal_response"

enum entry_kind {
    ENTRY_EVENT,
    ENTRY_GAUGE,
    ENTRY_SPAN,
    ENTRY_SPAN_END,
};

/* What the end of a span says besides its time. */
enum ending {
    ENDING_PLAIN,
    ENDING_MEASURED,  /* its duration, which moves the start from the launch to the real one */
    ENDING_WITHDRAWN, /* that it cannot be timed: the open row goes, and counts as lost */
};

/* All text is UTF-8 without NUL. */
struct entry {
    enum entry_kind kind;
    uint32_t process;
    int64_t tid; /* 0 if unknown */
    int64_t time_ns;
    struct text request; /* empty for none */
    struct text stage;
    struct text name;
    struct text metadata; /* stored JSON; absent means {} */

    /* The writer sets these; the shape stays 0 for an event or gauge whose metadata it keeps in the
     * row. Given back, with any chunk id, a shape stands in for stage, name and that metadata. */
    uint32_t shape;
    int64_t chunk_id;

    double value;

    int64_t span;
    int64_t parent;      /* 0 for none */
    int64_t duration_ns; /* HT_NO_VALUE while open */
    int64_t items;       /* HT_NO_VALUE if it does not say */
    enum ending ending;
    struct text device;
    struct text members; /* the request ids of a batch, with a NUL between them */
};

static inline bool time_is_storable(int64_t ns)
{
    return ns > -TIME_LIMIT_NS && ns < TIME_LIMIT_NS;
}

/* Takes the next request id off a list of members. */
static inline bool next_member(struct text *members, struct text *request)
{
    size_t taken;

    if (members->bytes == 0)
        return false;
    *request = (struct text){members->at, strnlen(members->at, members->bytes)};
    taken = request->bytes + (request->bytes < members->bytes);
    *members = (struct text){members->at + taken, members->bytes - taken};
    return true;
}

/* Hears how far a long task is. `total` may be 0 when it is not known. */
struct progress {
    void (*update)(const char *task, uint64_t done, uint64_t total);
};

static inline void progress_update(const struct progress *progress, const char *task, uint64_t done,
                                   uint64_t total)
{
    if (progress)
        progress->update(task, done, total);
}
