/* usage: crowd PROCESSES EVENTS OWN_KIB
 * That many processes at once, each of which fills some shared memory of its own, as a data
 * loader's worker does with its tensors, and records ticks. Says "all" once all have, and lets
 * them end when its input does. */
#include <fcntl.h>
#include <hoptrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Nothing is reserved, so a full /dev/shm means SIGBUS. */
static void fill_own_memory(size_t bytes)
{
    int fd = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
    void *memory = fd < 0 || ftruncate(fd, (off_t)bytes) < 0
                       ? MAP_FAILED
                       : mmap(NULL, bytes, PROT_WRITE, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        _exit(1);
    memset(memory, 1, bytes);
}

static void work(long events, size_t own_bytes)
{
    hoptrace_name tick = hoptrace_intern("tick");
    hoptrace_name sequence = hoptrace_intern("chunk_id");

    for (long i = 0; i < events; i++) {
        hoptrace_attr attr = hoptrace_int(sequence, i);

        hoptrace_mark(tick, NULL, &attr, 1);
        if (i == events / 2 && own_bytes)
            fill_own_memory(own_bytes);
        if (i % 100 == 99)
            usleep(100000);
    }
}

int main(int argc, char **argv)
{
    long processes = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    int working[2];
    int status;
    char byte;

    if (!processes || pipe(working) < 0)
        return 2;
    for (long i = 0; i < processes; i++) {
        if (fork() == 0) {
            work(strtol(argv[2], NULL, 10), strtoul(argv[3], NULL, 10) << 10);
            close(working[1]);
            _exit((int)read(STDIN_FILENO, &byte, 1));
        }
    }
    close(working[1]);
    (void)!read(working[0], &byte, 1);
    puts("all");
    fflush(stdout);
    while (wait(&status) > 0) {
        if (status)
            return 1;
    }
    return 0;
}
