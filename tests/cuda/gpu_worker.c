/* Uses hoptrace_cuda.h on the stand-in, from several threads at once. */
#include <cuda_runtime_api.h>
#include <errno.h>
#include <hoptrace_cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "stand_in/device.h"

#define EXPECT(condition) ((condition) ? (void)0 : stand_in_refuse("expected " #condition))

enum {
    THREADS = 4,
    ROUNDS = 500,
};

static void *work(void *argument)
{
    int number = *(int *)argument;
    hoptrace_name outer_name = hoptrace_intern("outer");
    hoptrace_name inner_name = hoptrace_intern("inner");
    hoptrace_name round = hoptrace_intern("round");
    cudaStream_t stream;
    char text[16];

    EXPECT(cudaSetDevice(number % 2) == cudaSuccess);
    EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    for (int i = 0; i < ROUNDS; i++) {
        hoptrace_attr attr = hoptrace_text(round, text);
        hoptrace_cuda_span outer, inner;

        snprintf(text, sizeof(text), "%d-%d", number, i);
        errno = EDOM;
        outer = hoptrace_cuda_begin(outer_name, text, stream);
        inner = hoptrace_cuda_begin(inner_name, text, stream);
        stand_in_launch(stream, 100000);
        hoptrace_cuda_end(inner, i, &attr, 1);
        hoptrace_cuda_end(outer, HOPTRACE_NO_ITEMS, NULL, 0);
        hoptrace_cuda_end(inner, -1, NULL, 0); /* a second end is ignored */
        EXPECT(errno == EDOM);
    }
    return NULL;
}

int main(void)
{
    hoptrace_cuda_timer *timer = hoptrace_cuda_timer_new();
    pthread_t threads[THREADS];
    int numbers[THREADS];
    double ms;

    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        pthread_create(&threads[i], NULL, work, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    EXPECT(stand_in_count(STAND_IN_WAITS) == 0);

    EXPECT(cudaSetDevice(1) == cudaSuccess);
    EXPECT(hoptrace_cuda_timer_stop(timer) == -EINVAL);
    EXPECT(hoptrace_cuda_timer_start(timer, NULL) == 0);
    stand_in_launch(NULL, 2000000);
    EXPECT(hoptrace_cuda_timer_stop(timer) == 0);
    EXPECT(hoptrace_cuda_timer_elapsed(timer, true, &ms) == 0 && ms >= 2);
    hoptrace_cuda_timer_free(timer);

    hoptrace_cuda_release();
    EXPECT(stand_in_count(STAND_IN_EVENTS_ALIVE) == 0);
    EXPECT(cudaDeviceReset() == cudaSuccess);
    return 0;
}
