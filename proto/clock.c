/* Chooses the worker clock and reads it beside the system's. */
#include "proto/clock.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum ht_clock ht_clock_best(void)
{
#ifdef __x86_64__
    char source[8] = "";
    int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                  O_RDONLY | O_CLOEXEC);

    if (fd >= 0) {
        ssize_t bytes = read(fd, source, sizeof(source));

        close(fd);
        if (bytes == 4 && memcmp(source, "tsc\n", 4) == 0)
            return HT_CLOCK_TSC;
    }
#endif
    return HT_CLOCK_MONOTONIC;
}

struct ht_anchor ht_clock_anchor(enum ht_clock clock)
{
    struct ht_anchor best = {0};
    int64_t best_gap_ns = INT64_MAX;

    /* Being preempted between two reads would skew the anchor, so keep the tightest of three. */
    for (int attempt = 0; attempt < 3; attempt++) {
        int64_t before_ns = ht_clock_ns(CLOCK_MONOTONIC);
        uint64_t stamp = ht_clock_stamp(clock);
        int64_t wall_ns = ht_clock_ns(CLOCK_REALTIME);
        int64_t gap_ns = ht_clock_ns(CLOCK_MONOTONIC) - before_ns;

        if (gap_ns < best_gap_ns) {
            best_gap_ns = gap_ns;
            best = (struct ht_anchor){stamp, before_ns + gap_ns / 2, wall_ns};
        }
    }
    if (clock == HT_CLOCK_MONOTONIC)
        best.stamp = (uint64_t)best.monotonic_ns;
    return best;
}

void ht_clock_sleep(int64_t duration_ns)
{
    struct timespec pause = {duration_ns / HT_SECOND, duration_ns % HT_SECOND};

    nanosleep(&pause, NULL);
}

void ht_clock_boot_id(char id[static 40])
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    memset(id, 0, 40);
    if (fd >= 0) {
        (void)!read(fd, id, 36);
        close(fd);
    }
}
