#include "runtime/tensor_map.h"

/* Values from the CUDA Driver API's reference, section "Data types used by CUDA driver". */
enum { DATA_TYPE_UINT8 = 0, DATA_TYPE_UINT16 = 1, DATA_TYPE_UINT32 = 2, DATA_TYPE_UINT64 = 4 };
enum { SWIZZLE_NONE, SWIZZLE_32B, SWIZZLE_64B, SWIZZLE_128B };
enum { INTERLEAVE_NONE = 0, L2_PROMOTION_128B = 2, FILL_WITH_ZEROS = 0 };

enum { STRIDE_STEP = 16 };

static int data_type(int bytes) {
    return bytes == 1   ? DATA_TYPE_UINT8
           : bytes == 2 ? DATA_TYPE_UINT16
           : bytes == 4 ? DATA_TYPE_UINT32
                        : DATA_TYPE_UINT64;
}

static int swizzle_mode(int bytes) {
    return bytes == 128 ? SWIZZLE_128B : bytes == 64 ? SWIZZLE_64B : bytes == 32 ? SWIZZLE_32B : SWIZZLE_NONE;
}

/* The driver lists the axes from the last to the first, and takes no stride for the last. */
int kiln_cuda_encode_map(const kiln_tensor_map *map, EncodedMap *encoded) {
    uint64_t sizes[KILN_MAX_MAP_RANK], strides[KILN_MAX_MAP_RANK], dense_stride = 1;
    uint32_t box[KILN_MAX_MAP_RANK], steps[KILN_MAX_MAP_RANK];
    for (int i = 0, axis = map->rank - 1; axis >= 0; i++, axis--) {
        if (map->sizes[axis] == 0) {
            *encoded = (EncodedMap){0};
            return 0;
        }
        uint64_t stride = map->strides ? (uint64_t)map->strides[axis] : dense_stride;
        sizes[i] = (uint64_t)map->sizes[axis];
        strides[i] = sizes[i] == 1 ? STRIDE_STEP : stride * (uint64_t)map->element_bytes;
        box[i] = (uint32_t)map->box[axis];
        steps[i] = 1;
        dense_stride *= sizes[i];
    }
    return kiln_cuda.encode_tensor_map(encoded, data_type(map->element_bytes), (uint32_t)map->rank, map->address, sizes,
                                       &strides[1], box, steps, INTERLEAVE_NONE, swizzle_mode(map->swizzle_bytes),
                                       L2_PROMOTION_128B, FILL_WITH_ZEROS);
}
