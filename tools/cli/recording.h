/* What record, collect and recover share: defaults, signals and the closing summary. */
#pragma once

#include <signal.h>

#include "tools/cli/command.h"

struct session {
    struct collector *collector;
    struct collector_options options;
    struct buffer path;
    struct buffer run;
    bool quiet;
    int signal_fd;
    unsigned signal_bit;
    sigset_t old_mask;
};

/* Replaces %h; a NULL pattern is the default path. */
void expand_trace_path(const char *pattern, struct buffer *path);

uint64_t default_budget_bytes(void);

/* Stores what a killed collector left, and prints the summary. */
int recover_trace(const char *path, bool quiet);

/* Blocks the signals, which then arrive on signal_fd, and switches recording on. */
int session_start(struct session *session, const struct arguments *arguments,
                  const sigset_t *signals);

/* Finishes the trace and prints the summary. */
int session_finish(struct session *session, struct collector_status *status);
void session_free(struct session *session);

void warn_of_losses(const struct trace *trace, uint32_t run, int64_t recording);
void warn_of_long_requests(const struct trace *trace);
