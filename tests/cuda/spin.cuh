// A kernel of known length, for a real GPU.
#pragma once

#include <cstdio>
#include <cstdlib>

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(1);
    }
}

__device__ static long long gpu_now_ns()
{
    long long ns;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

__global__ static void spin(long long duration_ns, volatile int *has_started = nullptr)
{
    if (has_started) {
        *has_started = 1;
        __threadfence_system();
    }
    for (long long end_ns = gpu_now_ns() + duration_ns; gpu_now_ns() < end_ns;) {
    }
}
