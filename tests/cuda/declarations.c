/* Compiles only if what hoptrace declares of CUDA and NVTX is what the toolkit's headers say. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "client/cuda/library.h"
#include "client/nvtx/interface.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is " #theirs);
#define BOTH(ours, runtime, driver) SAME(HT_CUDA_##ours, runtime) SAME(HT_CUDA_##ours, driver)
#define SAME_TYPE(name, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), unsigned __VA_ARGS__), #name);
#define SAME_PLACE(ours, theirs) \
    SAME(offsetof(struct ht_nvtx_attributes, ours), offsetof(nvtxEventAttributes_t, theirs))

/* clang-format off */
BOTH(NOT_INITIALIZED, cudaErrorInitializationError, CUDA_ERROR_NOT_INITIALIZED)
BOTH(DEINITIALIZED, cudaErrorCudartUnloading, CUDA_ERROR_DEINITIALIZED)
BOTH(NOT_READY, cudaErrorNotReady, CUDA_ERROR_NOT_READY)
BOTH(CAPTURE_IMPLICIT, cudaErrorStreamCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
BOTH(EVENT_WITHOUT_TIMING, cudaEventDisableTiming, CU_EVENT_DISABLE_TIMING)
BOTH(EVENT_INTERPROCESS, cudaEventInterprocess, CU_EVENT_INTERPROCESS)
BOTH(STREAM_NON_BLOCKING, cudaStreamNonBlocking, CU_STREAM_NON_BLOCKING)
BOTH(PER_THREAD_STREAM, cudaStreamPerThread, CU_STREAM_PER_THREAD)
BOTH(CAPTURE_RELAXED, cudaStreamCaptureModeRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED)
SAME(sizeof(struct ht_cuda_handle), sizeof(cudaIpcEventHandle_t))
SAME(sizeof(struct ht_cuda_handle), sizeof(CUipcEventHandle))

#undef HT_CUDA_MODE
#undef HT_CUDA_HANDLE
#define HT_CUDA_MODE enum cudaStreamCaptureMode
#define HT_CUDA_HANDLE cudaIpcEventHandle_t
#define CHECK_RUNTIME(name, runtime, driver, parameters) SAME_TYPE(runtime, parameters)
HT_CUDA_SHARED_CALLS(CHECK_RUNTIME)

#undef HT_CUDA_MODE
#undef HT_CUDA_HANDLE
#define HT_CUDA_MODE CUstreamCaptureMode
#define HT_CUDA_HANDLE CUipcEventHandle
#define CHECK_DRIVER(name, runtime, driver, parameters) SAME_TYPE(driver, parameters)
#define CHECK_OWN(name, driver, parameters) SAME_TYPE(driver, parameters)
HT_CUDA_SHARED_CALLS(CHECK_DRIVER)
HT_CUDA_DRIVER_CALLS(CHECK_OWN)

SAME(HT_NVTX_TABLE_CALLBACKS, NVTX_ETID_CALLBACKS)
SAME(HT_NVTX_MODULE_CORE, NVTX_CB_MODULE_CORE)
SAME(HT_NVTX_MODULE_CORE2, NVTX_CB_MODULE_CORE2)
SAME(HT_NVTX_MESSAGE_ASCII, NVTX_MESSAGE_TYPE_ASCII)
SAME(HT_NVTX_MESSAGE_WIDE, NVTX_MESSAGE_TYPE_UNICODE)
SAME(HT_NVTX_MESSAGE_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED)
SAME(HT_NVTX_PAYLOAD_UINT64, NVTX_PAYLOAD_TYPE_UNSIGNED_INT64)
SAME(HT_NVTX_PAYLOAD_INT64, NVTX_PAYLOAD_TYPE_INT64)
SAME(HT_NVTX_PAYLOAD_DOUBLE, NVTX_PAYLOAD_TYPE_DOUBLE)
SAME(HT_NVTX_PAYLOAD_UINT32, NVTX_PAYLOAD_TYPE_UNSIGNED_INT32)
SAME(HT_NVTX_PAYLOAD_INT32, NVTX_PAYLOAD_TYPE_INT32)
SAME(HT_NVTX_PAYLOAD_FLOAT, NVTX_PAYLOAD_TYPE_FLOAT)
SAME(sizeof(struct ht_nvtx_attributes), sizeof(nvtxEventAttributes_t))
SAME(sizeof(struct ht_nvtx_callbacks), sizeof(NvtxExportTableCallbacks))
SAME_PLACE(size, size)
SAME_PLACE(category, category)
SAME_PLACE(payload_type, payloadType)
SAME_PLACE(payload, payload)
SAME_PLACE(message_type, messageType)
SAME_PLACE(message, message)

#define CHECK_INDEX(module, index, theirs, ours) SAME(index, NVTX_CBID_##module##_##theirs)
HT_NVTX_FUNCTIONS(CHECK_INDEX)
/* clang-format on */
