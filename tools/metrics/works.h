/* What each replica of each stage did for one occurrence of a request. */
#pragma once

#include "tools/metrics/fields.h"

struct work {
    struct observation where;
    struct fields fields;

    /* What its events show, for the fields that its marks do not give. */
    double generation_ms;
    double in_queue_ms;
    double streamed_s;
    double streamed_frames;
};

struct works {
    ARRAY(struct work) list;
    struct dictionary numbers;
    struct dictionary replicas; /* by stage: the one that its marks name, or -1 for several */
};

void works_name_replica(struct works *works, uint32_t stage, uint32_t replica);

/* A process without a label is taken for the one replica that its stage's marks name. */
void works_fill_replicas(const struct works *works, struct observation *where);

/* The work of the stage and replica in `where`; it lasts until the next call. */
struct work *works_at(struct works *works, const struct observation *where);
void works_clear(struct works *works);
void works_free(struct works *works);

/* Adds the work's metrics to the observer's list. Only of a whole request can audio be missed. */
void work_observe(const struct work *work, struct observer *observer, bool is_whole);
