/* The CUDA driver, loaded at run time so that neither building nor starting a program needs it. */
#pragma once

#include "runtime/stream.h"

#pragma GCC visibility push(hidden)

/* Values from the CUDA Driver API's reference, section "Data types used by CUDA driver". */
enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_JIT_COMPILATION_DISABLED = 223,

    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,

    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,

    CU_JIT_ERROR_LOG_BUFFER = 5,
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,

    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,

    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_STREAM_PER_THREAD = 2, // The highest of the handles that stand for a default stream.
};

/* CUmemPoolProps. */
typedef struct {
    int allocation_type, handle_types, location_type, device;
    void *security_attributes;
    unsigned char reserved[64];
} CudaPoolProperties;

typedef struct {
#define DRIVER(field, symbol, ...) int (*field)(__VA_ARGS__);
#include "runtime/cuda_driver.def"
#undef DRIVER
} CudaDriver;

/* Usable once kiln_cuda_load_driver has succeeded. */
extern CudaDriver kiln_cuda;

/* Loads and initialises the driver on the first call, and repeats that outcome afterwards. */
kiln_status kiln_cuda_load_driver(kiln_stream *stream);
/* The status of a CUresult. A failure's message reads "cannot `action`: …". */
kiln_status kiln_cuda_check(kiln_stream *stream, int result, const char *action);

#pragma GCC visibility pop
