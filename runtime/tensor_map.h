/* Tensor maps, in the form that a GPU reads. */
#pragma once

#include "runtime/cuda_driver.h"

#pragma GCC visibility push(hidden)

enum { MAP_BYTES = 128 };

/* CUtensorMap. */
typedef struct {
    _Alignas(MAP_BYTES) unsigned char bytes[MAP_BYTES];
} EncodedMap;

/* Returns a CUresult. The driver refuses an empty array, whose map no kernel uses: that one is all zeros. */
int kiln_cuda_encode_map(const kiln_tensor_map *map, EncodedMap *encoded);

#pragma GCC visibility pop
