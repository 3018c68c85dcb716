/* Forks while another thread looks for CUDA, which is absent. Each child records a GPU span. */
#include <hoptrace_cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic bool is_done;

/* This looks for CUDA as a span does, and fills no ring. */
static void *look_for_cuda(void *unused)
{
    while (!is_done)
        hoptrace_cuda_memory(NULL);
    return unused;
}

int main(void)
{
    hoptrace_name name = hoptrace_intern("child");
    pthread_t thread;
    int status = 0;

    pthread_create(&thread, NULL, look_for_cuda, NULL);
    for (int i = 0; i < 50 && !status; i++) {
        if (fork() == 0) {
            alarm(20);
            hoptrace_cuda_end(hoptrace_cuda_begin(name, NULL, NULL), i, NULL, 0);
            _exit(0);
        }
        wait(&status);
    }
    is_done = true;
    pthread_join(thread, NULL);
    return status != 0;
}
