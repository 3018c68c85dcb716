/* Looks over hoptrace's files in /dev/shm without joining any channel, and removes orphans. */
#pragma once

#include "proto/channel.h"
#include "storage/array.h"

enum channel_state {
    CHANNEL_RECORDING,
    CHANNEL_WAITING,        /* programs are attached, and no collector has switched it on */
    CHANNEL_COLLECTOR_DIED, /* and they go on filling their rings */
    CHANNEL_DELETED,        /* under a collector that still runs */
    CHANNEL_ORPHANED,       /* nobody uses it */
    CHANNEL_OTHER_USER,
    CHANNEL_OTHER_VERSION, /* and in use */
};

/* A count that cannot be made is HT_NO_VALUE. */
struct sighting {
    char name[HT_CHANNEL_NAME_MAX_BYTES + 1];
    enum channel_state state;
    int64_t workers; /* that live, and have recorded */
    int64_t bytes;
    int64_t unsaved;      /* events in its rings */
    int64_t orphan_files; /* all of an orphaned channel's, and else those of earlier sessions */
    int64_t orphan_bytes;
    int64_t orphan_unsaved;
    char *trace_path; /* of its session, or NULL */
};

struct survey {
    struct sighting *at; /* by name */
    size_t count;
    size_t capacity;
};

int survey_take(struct survey *survey);
void survey_free(struct survey *survey);

/* Removes those of the channel's files that are orphans now, and adds their number to *count. */
int survey_remove_orphans(const char *name, int64_t *count);
