// For a real GPU: spans around kernels that spin for a known time, and what a span costs the host.
#include <hoptrace_cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "spin.cuh"

// Each follows a backlog, so that the GPU does not wait for the host within the span.
static void time_kernels(cudaStream_t stream)
{
    for (long long duration_ns : {100000, 1000000, 50000000}) {
        for (int i = 0; i < 9; i++) {
            spin<<<1, 1, 0, stream>>>(2000000);
            hoptrace_cuda_span span = hoptrace_cuda_begin(hoptrace_intern("spin"), nullptr, stream);
            spin<<<1, 1, 0, stream>>>(duration_ns);
            hoptrace_cuda_end(span, duration_ns, nullptr, 0);
        }
    }
}

// The median of many short rounds, none of which fills the GPU's queue.
template <typename Call> static double cost_ns(cudaStream_t stream, Call call)
{
    const int rounds = 101, calls = 200;
    double costs[rounds];

    for (double &cost : costs) {
        auto start = std::chrono::steady_clock::now();

        for (int i = 0; i < calls; i++)
            call();
        cost = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / calls;
        check(cudaStreamSynchronize(stream));
        hoptrace_cuda_flush(-1);
    }
    std::sort(costs, costs + rounds);
    return costs[rounds / 2];
}

static void print_costs(cudaStream_t stream)
{
    hoptrace_name name = hoptrace_intern("empty");
    cudaEvent_t start, end;

    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    double bare_ns = cost_ns(stream, [&] {
        cudaEventRecord(start, stream);
        cudaEventRecord(end, stream);
    });
    double span_ns = cost_ns(stream, [&] {
        hoptrace_cuda_end(hoptrace_cuda_begin(name, "request", stream), 1, nullptr, 0);
    });
    printf("%.0f %.0f\n", bare_ns, span_ns);
}

int main(int count, char **words)
{
    cudaStream_t stream;

    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    (count == 2 && strcmp(words[1], "cost") == 0 ? print_costs : time_kernels)(stream);
    check(cudaGetLastError());
    return 0;
}
