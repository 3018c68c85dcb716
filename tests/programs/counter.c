/* usage: counter LEDGER THREADS BURST
 * Records numbered marks and spans until SIGTERM, in bursts a millisecond apart. The ledger, which
 * outlives a kill, says how many calls each thread has begun and how many it has finished. */
#include <fcntl.h>
#include <hoptrace.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    THREADS_MAX = 8,
    PAD_MAX = 200,
};

static struct page {
    _Atomic int64_t begun;
    _Atomic int64_t finished;
} *ledger;

static atomic_bool stopping;
static long burst;
static hoptrace_name mark_name, span_name, thread_key, number_key, pad_key;

static void record_mark(int64_t thread, int64_t number, const char *request)
{
    char pad[PAD_MAX] = "";
    hoptrace_attr attrs[] = {hoptrace_int(thread_key, thread), hoptrace_int(number_key, number),
                             hoptrace_text(pad_key, pad)};

    /* Its length and its letter follow from the number, so a torn record shows. */
    memset(pad, 'a' + (int)(number % 26), (size_t)(number % PAD_MAX));
    hoptrace_mark(mark_name, request, attrs, 3);
}

static void *count(void *argument)
{
    struct page *page = argument;
    hoptrace_span span = {0};
    char request[64];

    for (int64_t number = 0; !stopping; number++) {
        page->begun = number + 1;
        if (number % 8 == 0) {
            hoptrace_end(span, 1, NULL, 0);
            snprintf(request, sizeof(request), "%d/%td/%lld", getpid(), page - ledger,
                     (long long)number);
            span = hoptrace_begin(span_name, request);
        } else {
            record_mark(page - ledger, number, request);
        }
        page->finished = number + 1;
        if (number % burst == burst - 1)
            usleep(1000);
    }
    hoptrace_end(span, 1, NULL, 0);
    return NULL;
}

int main(int argc, char **argv)
{
    int fd = argc == 4 ? open(argv[1], O_RDWR | O_CREAT, 0600) : -1;
    pthread_t threads[THREADS_MAX];
    long thread_count;
    sigset_t ending;
    int signal;

    if (fd < 0 || ftruncate(fd, THREADS_MAX * sizeof(*ledger)) < 0)
        return 2;
    ledger = mmap(NULL, THREADS_MAX * sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    thread_count = strtol(argv[2], NULL, 10);
    burst = strtol(argv[3], NULL, 10);
    if (ledger == MAP_FAILED || thread_count > THREADS_MAX || !hoptrace_enabled())
        return 2;
    mark_name = hoptrace_intern("numbered");
    span_name = hoptrace_intern("eight");
    thread_key = hoptrace_intern("thread");
    number_key = hoptrace_intern("number");
    pad_key = hoptrace_intern("pad");
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, count, &ledger[i]);
    sigwait(&ending, &signal);
    stopping = true;
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
