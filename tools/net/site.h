/* The page of a live trace: `/`, its `/data` anew, and any `/request?id=`. */
#pragma once

#include <pthread.h>

#include "tools/net/http.h"
#include "tools/views/view.h"

struct site {
    const char *trace_path;
    struct view_options options;

    /* Guards the rest, and must be held for any reading of the trace in this process: opening it
     * closes a descriptor of the file, which would release another thread's POSIX locks. */
    pthread_mutex_t mutex;
    struct buffer data;
    int64_t fresh_until_ns;
};

void site_init(struct site *site, const char *trace_path, const struct view_options *options);
void site_free(struct site *site);

/* Its context is the site. */
http_site site_answer;
