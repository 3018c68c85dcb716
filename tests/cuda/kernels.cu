// The kernels of real_gpu.py, as a library for ctypes.
#include <cassert>
#include <ctime>

#include "spin.cuh"

__global__ static void refuse()
{
    assert(!"this kernel is meant to fail");
}

extern "C" void launch(long long duration_ns, cudaStream_t stream)
{
    spin<<<1, 1, 0, stream>>>(duration_ns);
    check(cudaGetLastError());
}

// Returns when the host saw the kernel running, by CLOCK_MONOTONIC.
extern "C" long long launch_and_watch(long long duration_ns, cudaStream_t stream)
{
    static volatile int *has_started;
    timespec now;

    if (!has_started)
        check(cudaHostAlloc((void **)&has_started, sizeof(int), cudaHostAllocMapped));
    *has_started = 0;
    spin<<<1, 1, 0, stream>>>(duration_ns, has_started);
    check(cudaGetLastError());
    while (!*has_started) {
    }
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

extern "C" void launch_failure(cudaStream_t stream)
{
    refuse<<<1, 1, 0, stream>>>();
}
