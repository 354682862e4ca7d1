/* The memory layout of DLPack 1.x, as far as libkiln reads it. */
#pragma once

#include <stdint.h>

enum { DLPACK_MAJOR_VERSION = 1, DLPACK_READ_ONLY = 1 };
enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };
enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4, DLPACK_BOOL = 6 };

/* DLTensor. */
typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    const int64_t *shape;
    const int64_t *strides; // In elements. NULL if it is dense and row-major.
    uint64_t byte_offset;
} Tensor;

/* DLManagedTensorVersioned. */
typedef struct ManagedTensor {
    uint32_t major_version, minor_version;
    void *manager;
    void (*deleter)(struct ManagedTensor *self);
    uint64_t flags;
    Tensor tensor;
} ManagedTensor;
