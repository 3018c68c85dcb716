/* A producer fills device buffers, and hands each to a consumer over CUDA IPC:
 *
 *     nvcc gpu_handoff.c $(pkg-config --cflags --libs hoptrace) -o gpu_handoff
 *     hoptrace record -- ./gpu_handoff && hoptrace report trace.db */
#include <cuda_runtime_api.h>
#include <hoptrace_cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    REQUESTS = 8,
    BYTES = 16 << 20,
};

struct message {
    char request[16];
    cudaIpcMemHandle_t memory;
    hoptrace_cuda_ticket ticket;
};

static void require(bool has_failed, const char *cause)
{
    if (has_failed) {
        fprintf(stderr, "gpu_handoff: %s\n", cause);
        exit(1);
    }
}

static void check_cuda(cudaError_t error)
{
    require(error != cudaSuccess, cudaGetErrorString(error));
}

static void check(int error)
{
    require(error < 0, strerror(-error));
}

static void produce(int peer, cudaStream_t stream)
{
    hoptrace_name fill = hoptrace_intern("fill");
    hoptrace_name consumer = hoptrace_intern("consumer");
    struct message message = {0};
    void *buffer;
    char answer;

    check_cuda(cudaMalloc(&buffer, BYTES));
    check_cuda(cudaIpcGetMemHandle(&message.memory, buffer));
    for (int i = 0; i < REQUESTS; i++) {
        hoptrace_cuda_span span;

        snprintf(message.request, sizeof(message.request), "req-%d", i);
        span = hoptrace_cuda_begin(fill, message.request, stream);
        check_cuda(cudaMemsetAsync(buffer, i, BYTES, stream));
        hoptrace_cuda_end(span, BYTES, NULL, 0);
        /* The ticket leaves at once, while the GPU is still filling the buffer. */
        check(hoptrace_cuda_send(&message.ticket, consumer, message.request, BYTES, stream));
        require(write(peer, &message, sizeof(message)) < 0, "the consumer has gone");
        require(read(peer, &answer, 1) != 1, "the consumer has gone");
    }
    hoptrace_cuda_memory(stream);
    /* The buffer must outlive the consumer's mapping. */
    shutdown(peer, SHUT_WR);
    require(read(peer, &answer, 1) != 0, "the consumer says too much");
}

static void consume(int peer, cudaStream_t stream)
{
    hoptrace_name copy = hoptrace_intern("copy");
    hoptrace_name producer = hoptrace_intern("producer");
    struct message message;
    char *buffer = NULL;

    for (int i = 0; read(peer, &message, sizeof(message)) == sizeof(message); i++) {
        hoptrace_cuda_span span;
        char last;

        if (!buffer)
            check_cuda(cudaIpcOpenMemHandle((void **)&buffer, message.memory,
                                            cudaIpcMemLazyEnablePeerAccess));
        check(hoptrace_cuda_receive(&message.ticket, producer, message.request, stream));
        span = hoptrace_cuda_begin(copy, message.request, stream);
        check_cuda(cudaMemcpyAsync(&last, buffer + BYTES - 1, 1, cudaMemcpyDeviceToHost, stream));
        hoptrace_cuda_end(span, 1, NULL, 0);
        check_cuda(cudaStreamSynchronize(stream));
        require(last != i, "the buffer was read before it was filled");
        require(write(peer, "", 1) != 1, "the producer has gone");
    }
    if (buffer)
        check_cuda(cudaIpcCloseMemHandle(buffer));
}

int main(void)
{
    cudaStream_t stream;
    int sockets[2];
    int status = 0;
    pid_t child;

    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) < 0, "no socket");
    child = fork(); /* before CUDA starts, which does not survive it */
    require(child < 0, "cannot fork");
    close(sockets[child != 0]);
    hoptrace_set_stage(child ? "producer" : "consumer");
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    (child ? produce : consume)(sockets[child == 0], stream);
    if (child)
        waitpid(child, &status, 0);
    return status != 0;
}
