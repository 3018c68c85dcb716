/* wanderer THREADS TIMES: leaves its channel and comes back while its threads record. Prints how
 * many spans they published. */
#include <hoptrace.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_bool is_done;
static atomic_long published;

static void *record_spans(void *unused)
{
    hoptrace_span span;
    const struct hoptrace_record record = {
        .size = sizeof(record), .kind = HOPTRACE_SPAN, .name = hoptrace_intern("s"), .span = &span};

    for (unsigned count = 1; !is_done; count++) {
        hoptrace_emit(&record);
        published += span.id != 0;
        if (count % 16 == 0)
            usleep(50);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[64];
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, record_spans, NULL);
    for (long times = count ? strtol(argv[2], NULL, 10) : 0; times > 0; times--) {
        usleep((useconds_t)(times % 8 * 200));
        hoptrace_attach(NULL);
        hoptrace_attach(getenv("HOPTRACE_CHANNEL"));
    }
    is_done = true;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", published);
    return 0;
}
