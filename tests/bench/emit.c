/* Times recording calls, hoptrace's and LTTng-UST's, and prints nanoseconds for each as JSON. */
#include <hoptrace.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/clock.h"
#include "tests/bench/lttng_probes.h"

/* Lets the collectors catch up, so that none drops. */
#define PAUSE_NS (60 * HT_MS)
/* Outlasts the collector's commit, which would slow the next loop, a peer's too. */
#define SETTLE_NS (350 * HT_MS)

/* A request has 16 chunks, each sent and received, so every event ends up in a hop. */
enum {
    REQUEST_EVENTS = 32,
};

static hoptrace_name stage, event_name, peer_key, chunk_key, span_name;
static char request[] = "req-0123456789abcdef";
static uint64_t random_state = 1;

/* Random, as real ids are; counting up would flatter the trace's index of them. */
static void next_request(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    for (int i = 0; i < 16; i++)
        request[4 + i] = "0123456789abcdef"[random_state >> (60 - 4 * i) & 15];
}

static void hoptrace_events(long count)
{
    for (long done = 0; done < count; done += REQUEST_EVENTS) {
        next_request();
        for (int chunk = 0; chunk < REQUEST_EVENTS / 2; chunk++) {
            hoptrace_sent(stage, request, chunk, NULL, 0);
            hoptrace_received(stage, request, chunk, NULL, 0);
        }
    }
}

static void hoptrace_marks(long count)
{
    for (long done = 0; done < count; done += REQUEST_EVENTS) {
        next_request();
        for (int chunk = 0; chunk < REQUEST_EVENTS; chunk++) {
            hoptrace_attr attrs[] = {hoptrace_symbol(peer_key, stage),
                                     hoptrace_int(chunk_key, chunk)};

            hoptrace_mark(event_name, request, attrs, 2);
        }
    }
}

static void lttng_events(long count)
{
    for (long done = 0; done < count; done += REQUEST_EVENTS) {
        next_request();
        for (int i = 0; i < REQUEST_EVENTS; i++)
            lttng_ust_tracepoint(bench, event, request, 1, i % 2 ? 3 : 2, 1, i / 2);
    }
}

static void hoptrace_spans(long count)
{
    for (long i = 0; i < count; i++)
        hoptrace_end(hoptrace_begin(span_name, NULL), 1, NULL, 0);
}

static void lttng_spans(long count)
{
    for (long i = 0; i < count; i++) {
        lttng_ust_tracepoint(bench, begin, 4);
        lttng_ust_tracepoint(bench, end, 1);
    }
}

static void calls_while_off(long count)
{
    for (long i = 0; i < count; i++)
        hoptrace_sent(stage, request, i, NULL, 0);
}

static const struct {
    const char *name;
    void (*run)(long count);
} loops[] = {
    {"sent", hoptrace_events}, {"mark", hoptrace_marks},    {"lttng_event", lttng_events},
    {"span", hoptrace_spans},  {"lttng_span", lttng_spans}, {"off", calls_while_off},
};

static double time_loop(const char *name, long count)
{
    for (size_t i = 0; i < sizeof(loops) / sizeof(loops[0]); i++) {
        int64_t start_ns = ht_clock_ns(CLOCK_MONOTONIC);

        if (strcmp(name, loops[i].name) != 0)
            continue;
        loops[i].run(count);
        return (double)(ht_clock_ns(CLOCK_MONOTONIC) - start_ns) / (double)count;
    }
    abort();
}

static int by_value(const void *left, const void *right)
{
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

static void time_singly(int64_t *times_ns, long count)
{
    for (long i = 0; i < count; i++) {
        int64_t start_ns;

        if (i % REQUEST_EVENTS == 0)
            next_request();
        start_ns = ht_clock_ns(CLOCK_MONOTONIC);
        (i % 2 ? hoptrace_received : hoptrace_sent)(stage, request, i % REQUEST_EVENTS / 2, NULL,
                                                    0);
        times_ns[i] = ht_clock_ns(CLOCK_MONOTONIC) - start_ns;
    }
}

/* From the process's first event on, so joining and every growth of the ring are among the times.
 * Each includes one reading of the clock. */
static void print_tail(long rounds, long calls)
{
    static const struct {
        const char *name;
        double fraction;
    } quantiles[] = {{"p50", 0.5}, {"p99.9", 0.999}, {"p99.99", 0.9999}, {"max", 1}};
    size_t count = (size_t)(rounds * calls);
    int64_t *times_ns = malloc(count * sizeof(*times_ns));

    if (!times_ns)
        abort();
    for (long round = 0; round < rounds; round++) {
        time_singly(times_ns + round * calls, calls);
        ht_clock_sleep(PAUSE_NS);
    }
    qsort(times_ns, count, sizeof(*times_ns), by_value);
    for (size_t i = 0; i < sizeof(quantiles) / sizeof(quantiles[0]); i++)
        printf("[\"%s\", %" PRId64 "]\n", quantiles[i].name,
               times_ns[(size_t)(quantiles[i].fraction * (double)(count - 1))]);
    free(times_ns);
}

static void run_paced(long processes, long per_second, long seconds)
{
    long due = 0;
    int64_t start_ns;

    for (long i = 1; i < processes && fork() > 0; i++)
        ;
    random_state = (uint64_t)getpid();
    start_ns = ht_clock_ns(CLOCK_MONOTONIC);
    for (long done = 0; done < per_second * seconds; ht_clock_sleep(HT_MS)) {
        due = (ht_clock_ns(CLOCK_MONOTONIC) - start_ns) / HT_US * per_second / 1000000;
        for (; done < due && done < per_second * seconds; done += REQUEST_EVENTS)
            hoptrace_events(REQUEST_EVENTS);
    }
    while (wait(NULL) > 0)
        ;
}

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

/* emit paced PROCESSES RATE SECONDS, emit tail ROUNDS CALLS, or emit ROUNDS CALLS LOOP... */
int main(int argc, char **argv)
{
    hoptrace_set_stage("thinker");
    stage = hoptrace_intern("thinker");
    event_name = hoptrace_intern("stage_stream_chunk_sent");
    peer_key = hoptrace_intern("to_stage");
    chunk_key = hoptrace_intern("chunk_id");
    span_name = hoptrace_intern("decode");
    if (argc == 5 && strcmp(argv[1], "paced") == 0) {
        run_paced(number(argv[2]), number(argv[3]), number(argv[4]));
        return 0;
    }
    if (argc == 4 && strcmp(argv[1], "tail") == 0) {
        print_tail(number(argv[2]), number(argv[3]));
        return 0;
    }
    if (argc < 4)
        return 2;
    for (long round = 0; round < number(argv[1]); round++) {
        for (int i = 3; i < argc; i++) {
            printf("[\"%s\", %.3f]\n", argv[i], time_loop(argv[i], number(argv[2])));
            if (argc > 4)
                ht_clock_sleep(SETTLE_NS);
        }
    }
    return 0;
}
