/* The stand-in runtime. Like the real one, it makes a context wherever it is called without one,
 * and keeps each thread's last error. */
#include <cuda_runtime_api.h>
#include <string.h>

#include "device.h"

static _Thread_local cudaError_t last_error;

static cudaError_t noted(CUresult result)
{
    last_error = result ? (cudaError_t)result : last_error;
    return (cudaError_t)result;
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;

    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    const char *text;

    cuGetErrorString((CUresult)error, &text);
    return text;
}

cudaError_t cudaSetDevice(int ordinal)
{
    CUcontext context;
    CUdevice device;
    CUresult error;

    if ((error = cuInit(0)) || (error = cuDeviceGet(&device, ordinal)) ||
        (error = cuDevicePrimaryCtxRetain(&context, device)))
        return noted(error);
    return noted(cuCtxSetCurrent(context));
}

static CUresult bind_context(void)
{
    CUcontext context = stand_in_current();

    return context && context->id ? CUDA_SUCCESS
                                  : (CUresult)cudaSetDevice(context ? context->device : 0);
}

static CUresult count_record(CUevent event, CUstream stream)
{
    stand_in_counts[STAND_IN_RUNTIME_RECORDS]++;
    return cuEventRecord(event, stream);
}

/* A byte takes a nanosecond, though the memory changes at once. */
static CUresult after(const void *done, size_t bytes, CUstream stream)
{
    (void)done;
    stand_in_launch(stream, (int64_t)bytes);
    return CUDA_SUCCESS;
}

#define AS(type, value) (*(type *)memcpy(&(type){0}, &(value), sizeof(type)))
#define FORWARD(name, parameters, call)       \
    cudaError_t name parameters               \
    {                                         \
        CUresult error = bind_context();      \
                                              \
        return noted(error ? error : (call)); \
    }

/* clang-format off */
FORWARD(cudaGetDevice, (int *device), cuCtxGetDevice(device))
FORWARD(cudaDeviceReset, (void), cuDevicePrimaryCtxReset(stand_in_current()->device))
FORWARD(cudaStreamCreateWithFlags, (cudaStream_t *pStream, unsigned flags), cuStreamCreate(pStream, flags))
FORWARD(cudaStreamDestroy, (cudaStream_t stream), cuStreamDestroy(stream))
FORWARD(cudaStreamSynchronize, (cudaStream_t stream), cuStreamSynchronize(stream))
FORWARD(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
        cuStreamWaitEvent(stream, event, flags))
FORWARD(cudaStreamBeginCapture, (cudaStream_t stream, enum cudaStreamCaptureMode mode),
        cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode))
FORWARD(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t *pGraph), cuStreamEndCapture(stream, pGraph))
FORWARD(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode *mode),
        cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode))
FORWARD(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags), cuEventCreate(event, flags))
FORWARD(cudaEventDestroy, (cudaEvent_t event), cuEventDestroy(event))
FORWARD(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), count_record(event, stream))
FORWARD(cudaEventQuery, (cudaEvent_t event), cuEventQuery(event))
FORWARD(cudaEventSynchronize, (cudaEvent_t event), cuEventSynchronize(event))
FORWARD(cudaEventElapsedTime, (float *ms, cudaEvent_t start, cudaEvent_t end),
        cuEventElapsedTime(ms, start, end))
FORWARD(cudaIpcGetEventHandle, (cudaIpcEventHandle_t *handle, cudaEvent_t event),
        cuIpcGetEventHandle((CUipcEventHandle *)handle, event))
FORWARD(cudaIpcOpenEventHandle, (cudaEvent_t *event, cudaIpcEventHandle_t handle),
        cuIpcOpenEventHandle(event, AS(CUipcEventHandle, handle)))
FORWARD(cudaMemGetInfo, (size_t *free, size_t *total), cuMemGetInfo(free, total))
FORWARD(cudaMalloc, (void **devPtr, size_t size), cuMemAlloc((CUdeviceptr *)devPtr, size))
FORWARD(cudaIpcGetMemHandle, (cudaIpcMemHandle_t *handle, void *devPtr),
        cuIpcGetMemHandle((CUipcMemHandle *)handle, (CUdeviceptr)devPtr))
FORWARD(cudaIpcOpenMemHandle, (void **devPtr, cudaIpcMemHandle_t handle, unsigned flags),
        cuIpcOpenMemHandle((CUdeviceptr *)devPtr, AS(CUipcMemHandle, handle), flags))
FORWARD(cudaIpcCloseMemHandle, (void *devPtr), cuIpcCloseMemHandle((CUdeviceptr)devPtr))
FORWARD(cudaMemsetAsync, (void *devPtr, int value, size_t count, cudaStream_t stream),
        after(memset(devPtr, value, count), count, stream))
FORWARD(cudaMemcpyAsync,
        (void *dst, const void *src, size_t count, enum cudaMemcpyKind kind, cudaStream_t stream),
        ((void)kind, after(memcpy(dst, src, count), count, stream)))
/* clang-format on */
