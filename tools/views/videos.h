/* What each stage's frames are of at any time, as its `video` marks say. */
#pragma once

#include "storage/trace.h"

enum video_field {
    VIDEO_MODEL,
    VIDEO_MODE,
    VIDEO_RESOLUTION,
    VIDEO_SOURCE_FPS, /* the only one that does not tell videos apart */
    VIDEO_FIELDS,
};

extern const char *const video_fields[VIDEO_FIELDS];

struct video {
    int64_t start_ns;
    uint32_t values[VIDEO_FIELDS]; /* JSON among the `values`, or 0 */
};

struct playlist {
    struct video *at;
    size_t count;
    size_t capacity;
};

struct videos {
    struct dictionary values;
    struct dictionary playlist_numbers;
    ARRAY(struct playlist) playlists;
};

int videos_read(struct videos *videos, struct trace *trace);

/* The process's own, or else that of its run; before the first mark, the first. Never NULL. */
const struct video *videos_find(const struct videos *videos, const struct trace *trace,
                                uint32_t process, struct text stage, int64_t time_ns);
void videos_free(struct videos *videos);
