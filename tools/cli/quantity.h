/* Sizes, durations and times as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "64M", "1.5GiB": powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes);

/* "250ms", "30s", "5m", "1h", "2d"; a bare number is seconds. */
bool parse_duration(const char *text, int64_t *duration_ns);

struct moment {
    enum {
        MOMENT_UNSET,
        MOMENT_ABSOLUTE,
        MOMENT_AFTER_START,
        MOMENT_BEFORE_END,
    } kind;
    int64_t ns;
};

/* An ISO 8601 date, seconds or nanoseconds since the epoch, "+5s", or "5m" or "-5m". */
bool parse_moment(const char *text, struct moment *moment);

/* The time that it stands for, among those from `start_ns` to `end_ns`. */
int64_t moment_resolve(struct moment moment, int64_t start_ns, int64_t end_ns, int64_t unset);
