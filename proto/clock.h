/* The clocks that workers stamp with, and the anchors that tie them to the time of day. */
#pragma once

#include <stdint.h>
#include <time.h>

#define HT_US INT64_C(1000)
#define HT_MS INT64_C(1000000)
#define HT_SECOND INT64_C(1000000000)

#ifdef __x86_64__
#define HT_HAS_TSC 1
#else
#define HT_HAS_TSC 0
#endif

enum ht_clock {
    HT_CLOCK_MONOTONIC,
    HT_CLOCK_TSC,
};

/* One instant, read from a worker clock and from the system's. */
struct ht_anchor {
    uint64_t stamp;
    int64_t monotonic_ns;
    int64_t wall_ns;
};

static inline int64_t ht_clock_ns(clockid_t id)
{
    struct timespec now;

    clock_gettime(id, &now);
    return now.tv_sec * HT_SECOND + now.tv_nsec;
}

static inline uint64_t ht_clock_stamp(enum ht_clock clock)
{
#if HT_HAS_TSC
    if (__builtin_expect(clock == HT_CLOCK_TSC, 1))
        return __builtin_ia32_rdtsc();
#else
    (void)clock;
#endif
    return (uint64_t)ht_clock_ns(CLOCK_MONOTONIC);
}

/* The TSC if the kernel itself keeps time by it, which vouches that all cores agree. */
enum ht_clock ht_clock_best(void);
struct ht_anchor ht_clock_anchor(enum ht_clock clock);
void ht_clock_sleep(int64_t duration_ns);

/* Names this boot of this host, which is how far stamps and shared memory reach. */
void ht_clock_boot_id(char id[static 40]);
