/* A C worker with one scenario for each behaviour that tests/c checks. */
#include <errno.h>
#include <hoptrace.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define N hoptrace_intern

static long first_number, second_number;
static hoptrace_name tick, sequence;
static char *program;

static void count_from(long first, long count)
{
    for (long i = first; i < first + count; i++) {
        hoptrace_attr attr = hoptrace_int(sequence, i);

        hoptrace_mark(tick, NULL, &attr, 1);
    }
}

static void in_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    pthread_create(&thread, NULL, function, argument);
    pthread_join(thread, NULL);
}

static void wait_for_children(void)
{
    int status;

    while (wait(&status) > 0) {
        if (status)
            exit(1);
    }
}

static void every_call(void)
{
    hoptrace_attr attrs[] = {hoptrace_int(N("i"), INT64_MIN),     hoptrace_double(N("d"), 0.25),
                             hoptrace_text(N("t"), "say \"hi\""), hoptrace_symbol(N("s"), N("sym")),
                             hoptrace_double(N("nan"), NAN),      hoptrace_text(N("none"), NULL)};
    hoptrace_span outer;

    hoptrace_set_stage("a");
    hoptrace_set_label("model", "7");
    hoptrace_set_labels("replica=2,odd=x%2cy");
    hoptrace_mark(N("hello"), "r1", attrs, 6);
    outer = hoptrace_begin(N("outer"), "r1");
    hoptrace_end(hoptrace_begin(N("inner"), NULL), HOPTRACE_NO_ITEMS, NULL, 0);
    hoptrace_end(outer, 3, attrs + 1, 1);
    hoptrace_gauge(N("depth"), 1.5, attrs + 3, 1);
    hoptrace_sent(N("b"), "r1", HOPTRACE_NO_CHUNK, NULL, 0);
    hoptrace_sent(N("b"), "r1", 4, attrs + 1, 1);
    hoptrace_set_thread_stage("b");
    hoptrace_received(N("a"), "r1", HOPTRACE_NO_CHUNK, NULL, 0);
    hoptrace_received(N("a"), "r1", 4, NULL, 0);
    hoptrace_emit(&(struct hoptrace_record){.size = sizeof(struct hoptrace_record),
                                            .kind = HOPTRACE_SPAN,
                                            .flags = HOPTRACE_HAS_TIME | HOPTRACE_HAS_PARENT,
                                            .name = N("kernel"),
                                            .stage = N("c"),
                                            .device = N("cuda:0"),
                                            .parent = outer,
                                            .timestamp_ns = 1790000000000000001,
                                            .duration_ns = 500,
                                            .items = 2,
                                            .request_ids = (const char *[]){"r1", "r2"},
                                            .n_request_ids = 2,
                                            .msgpack = "\x81\xa1k\x91\x01",
                                            .msgpack_bytes = 5});
}

static void bad_calls(void)
{
    hoptrace_emit(NULL);
    hoptrace_emit(&(struct hoptrace_record){.size = 8, .kind = HOPTRACE_MARK});
    hoptrace_mark(60000, NULL, NULL, 0);
    hoptrace_mark(N("not \xff utf-8"), "\xfe", NULL, 3);
    hoptrace_end((hoptrace_span){0}, 0, NULL, 0);
    hoptrace_set_labels("no-value");
}

static void record_text(char *text, int bytes, size_t n_attrs)
{
    hoptrace_attr attrs[10];

    for (int i = 0; i < bytes; i++)
        text[i] = (char)('a' + i % 26);
    for (size_t i = 0; i < n_attrs; i++)
        attrs[i] = hoptrace_text(N((char[]){(char)('0' + i), 0}), text);
    hoptrace_mark(tick, text, attrs, n_attrs);
    hoptrace_end(hoptrace_begin(tick, text), bytes, attrs, n_attrs);
    memset(text, 0, (size_t)bytes);
}

/* At every alignment, and at both ends of a page whose neighbours cannot be read. */
static void every_length(void)
{
    size_t page_bytes = (size_t)getpagesize();
    char *page = mmap(NULL, 3 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    page += page_bytes;
    mprotect(page, page_bytes, PROT_READ | PROT_WRITE);
    for (int bytes = 0; bytes < 100; bytes++) {
        for (size_t gap = 0; gap < 16; gap++) {
            record_text(page + gap, bytes, gap % 11);
            record_text(page + page_bytes - gap - bytes - 1, bytes, gap % 11);
        }
    }
}

/* Each type in each place, of more attributes than a short record has. */
static void every_count(void)
{
    for (size_t count = 0; count <= 10; count++) {
        for (size_t turn = 0; turn < 3; turn++) {
            hoptrace_attr attrs[10];

            for (size_t i = 0; i < 10; i++) {
                hoptrace_name key = N((char[]){(char)('0' + i), 0});
                const hoptrace_attr types[] = {hoptrace_int(key, (int64_t)i),
                                               hoptrace_double(key, (double)i + 0.5),
                                               hoptrace_symbol(key, key)};

                attrs[i] = types[(i + turn) % 3];
            }
            hoptrace_mark(tick, "r", attrs, count);
        }
    }
}

static void oversized(void)
{
    static char text[200000];
    hoptrace_attr attrs[2];

    memset(text, 'x', sizeof(text) - 1);
    attrs[0] = hoptrace_int(N("kept"), 1);
    attrs[1] = hoptrace_text(N("long"), text);
    hoptrace_mark(N("metadata"), "r", attrs, 2);
    hoptrace_mark(N("request"), text, NULL, 0);
    hoptrace_mark(N(text), NULL, NULL, 0);
    hoptrace_mark(N(text + 1), NULL, NULL, 0);
    for (int i = 0; i < 70000; i++) {
        snprintf(text, 20, "name-%d", i);
        N(text);
    }
    hoptrace_mark(N("one too many"), NULL, NULL, 0);
}

static void *count_in_thread(void *unused)
{
    count_from(0, second_number);
    return unused;
}

static void threads(void)
{
    pthread_t all[64];
    long count = first_number;

    for (long i = 0; i < count; i++)
        pthread_create(&all[i], NULL, count_in_thread, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(all[i], NULL);
}

/* Reads counts, and for each records that many ticks and says whether recording is on. */
static void obey(void)
{
    char line[32];

    for (long done = 0; fgets(line, sizeof(line), stdin); done += strtol(line, NULL, 10)) {
        errno = EDOM;
        count_from(done, strtol(line, NULL, 10));
        puts(errno != EDOM ? "errno changed" : hoptrace_enabled() ? "on" : "off");
        fflush(stdout);
    }
}

static void short_threads(void)
{
    for (long i = 0; i < first_number; i++)
        in_thread(count_in_thread, NULL);
    obey();
}

static void short_processes(void)
{
    for (long i = 0; i < first_number; i++) {
        if (fork() == 0) {
            count_from(0, second_number);
            _exit(0);
        }
        wait_for_children();
    }
}

static void fork_in_span(void)
{
    hoptrace_span span;

    hoptrace_set_stage("parent-stage");
    hoptrace_set_label("side", "parent");
    span = hoptrace_begin(N("around"), NULL);
    if (fork() == 0) {
        hoptrace_end(hoptrace_begin(N("in-child"), NULL), 0, NULL, 0);
        hoptrace_end(span, 99, NULL, 0);
        _exit(0);
    }
    wait_for_children();
    hoptrace_end(span, 1, NULL, 0);
}

static void *fork_often(void *unused)
{
    for (int i = 0; i < 30; i++) {
        if (fork() == 0) {
            hoptrace_mark(N("forked"), NULL, NULL, 0);
            _exit(0);
        }
    }
    return unused;
}

static void fork_beside_threads(void)
{
    pthread_t forker;

    pthread_create(&forker, NULL, fork_often, NULL);
    threads();
    pthread_join(forker, NULL);
    wait_for_children();
}

static void then_exec(void)
{
    hoptrace_begin(N("never-ended"), NULL);
    execl(program, program, "threads", "1", "5", NULL);
    exit(1);
}

static void killed(void)
{
    hoptrace_begin(N("stuck"), "r1");
    count_from(0, first_number);
    raise(SIGKILL);
}

static void hung(void)
{
    hoptrace_span span = hoptrace_begin(N("stuck"), "r1");

    obey();
    hoptrace_end(span, 1, NULL, 0);
}

/* Every event is of one request. */
static void long_request(void)
{
    hoptrace_name stage = N("a");

    hoptrace_set_stage("a");
    for (long i = 0; i < first_number; i++) {
        hoptrace_sent(stage, "long", i, NULL, 0);
        hoptrace_received(stage, "long", i, NULL, 0);
    }
}

static void *end_elsewhere(void *span)
{
    hoptrace_end(*(hoptrace_span *)span, 1, NULL, 0);
    return NULL;
}

static void ends_in_other_threads(void)
{
    for (long i = 0; i < first_number; i++) {
        hoptrace_span span = hoptrace_begin(N("handed-over"), "r");

        in_thread(end_elsewhere, &span);
    }
}

static void *begin_elsewhere(void *span)
{
    *(hoptrace_span *)span = hoptrace_begin(N("late-begin"), "r");
    return NULL;
}

/* The end is in the older ring, which is drained first, and whole chunks come between the two. */
static void end_before_begin(void)
{
    hoptrace_span span;

    count_from(0, 400000);
    in_thread(begin_elsewhere, &span);
    hoptrace_end(span, 7, NULL, 0);
    count_from(400000, 70000);
}

static void overlapping_spans(void)
{
    hoptrace_span older = hoptrace_begin(N("overlap"), NULL);

    for (int i = 0; i < 200; i++) {
        hoptrace_span newer = hoptrace_begin(N("overlap"), NULL);

        hoptrace_end(older, 0, NULL, 0);
        older = newer;
    }
    hoptrace_end(older, 0, NULL, 0);
    hoptrace_end(hoptrace_begin(N("after"), NULL), 0, NULL, 0);
}

static void nested_spans(void)
{
    hoptrace_span open[70];

    for (int round = 0; round < 4; round++) {
        for (int depth = 0; depth < 70; depth++)
            open[depth] = hoptrace_begin(N("nested"), NULL);
        for (int depth = 69; depth >= 0; depth--)
            hoptrace_end(open[depth], depth, NULL, 0);
    }
}

static void spans(void)
{
    for (long i = 0; i < first_number; i++)
        hoptrace_end(hoptrace_begin(tick, NULL), 1, NULL, 0);
}

static void requests(void)
{
    hoptrace_name stage = N("a");
    char request[32];

    hoptrace_set_stage("a");
    hoptrace_sent(stage, "long", 0, NULL, 0);
    for (long i = 0; i < 4 * first_number; i++) {
        snprintf(request, sizeof(request), "r%ld", i / 4);
        hoptrace_sent(stage, request, i % 4, NULL, 0);
        hoptrace_received(stage, request, i % 4, NULL, 0);
    }
    hoptrace_received(stage, "long", 0, NULL, 0);
}

static atomic_long handled;

static void on_alarm(int signal)
{
    (void)signal;
    count_from(0, 1);
    handled++;
}

/* Prints how many events it emitted. */
static void signal_handlers(void)
{
    long emitted = 0;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (; handled < 100; emitted += 100)
        count_from(0, 100);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%ld\n", emitted + handled);
}

static int64_t wall_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void clock_readings(void)
{
    for (int i = 0; i < 30; i++) {
        int64_t before_ns = wall_ns();

        count_from(i, 1);
        printf("%lld %lld\n", (long long)before_ns, (long long)wall_ns());
        usleep(10000);
    }
}

static void attaching(void)
{
    count_from(0, 1);
    printf("%d %d\n", hoptrace_attach("bad name"), hoptrace_attach(getenv("TEST_CHANNEL")));
    count_from(1, 1);
    hoptrace_attach(NULL);
    count_from(2, 1);
    hoptrace_attach(getenv("TEST_CHANNEL"));
    count_from(3, 1);
}

#define SCENARIO(function) {#function, function}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(every_call),
        SCENARIO(bad_calls),
        SCENARIO(every_length),
        SCENARIO(every_count),
        SCENARIO(oversized),
        SCENARIO(threads),
        SCENARIO(obey),
        SCENARIO(short_threads),
        SCENARIO(short_processes),
        SCENARIO(fork_in_span),
        SCENARIO(fork_beside_threads),
        SCENARIO(then_exec),
        SCENARIO(killed),
        SCENARIO(hung),
        SCENARIO(long_request),
        SCENARIO(ends_in_other_threads),
        SCENARIO(end_before_begin),
        SCENARIO(overlapping_spans),
        SCENARIO(nested_spans),
        SCENARIO(spans),
        SCENARIO(requests),
        SCENARIO(signal_handlers),
        SCENARIO(clock_readings),
        SCENARIO(attaching),
    };

    program = argv[0];
    first_number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    second_number = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    tick = N("tick");
    sequence = N("chunk_id");
    for (size_t i = 0; argc > 1 && i < sizeof(scenarios) / sizeof(scenarios[0]); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
