/* The tracks of processes, threads and counters, each described when it is first used. */
#pragma once

#include "storage/trace.h"
#include "tools/formats/perfetto/packets.h"

enum {
    TRACK_NAME_STAGES = 4
};

struct process_track {
    uint64_t track;
    int32_t pid; /* as Perfetto knows it */
    struct text stages[TRACK_NAME_STAGES];
};

/* All zeros but the first two at first. */
struct tracks {
    struct packets *packets;
    const struct trace *trace;
    ARRAY(struct process_track) processes; /* by number */
    struct dictionary threads;
    struct dictionary counters;
    struct dictionary taken_ids; /* each with how often it was asked for */
    int32_t last_spare_id;
    struct buffer name;
};

/* The stage, which must be the catalog's text, goes into the process's name. */
uint64_t tracks_process(struct tracks *tracks, uint32_t process, struct text stage);
uint64_t tracks_thread(struct tracks *tracks, uint32_t process, int64_t tid, struct text stage);
uint64_t tracks_counter(struct tracks *tracks, uint32_t process, struct text stage,
                        struct text name);

/* Call it last, when all their stages are known. */
void tracks_name_processes(struct tracks *tracks);
void tracks_free(struct tracks *tracks);
