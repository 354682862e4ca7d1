/* Kernels compiled for a Metal device. A stream keeps its own, until it closes. */
#pragma once

#include "runtime/metal_framework.h"

#pragma GCC visibility push(hidden)

typedef struct MetalPipeline {
    uintptr_t key;
    Object state;
    bool assumes_layout; // Of a simdgroup matrix's elements.
    struct MetalPipeline *next;
} MetalPipeline;

/* Has one array, of one u32. Run by one threadgroup, it sets that if the device lacks the layout that kernels assume.
 */
extern kiln_kernel kiln_metal_layout_test;

/* Finds the kernel's pipeline in the list, or compiles it and checks that the device can run it as written. */
kiln_status kiln_metal_find_pipeline(kiln_stream *stream, Object device, MetalPipeline **list, kiln_kernel *kernel,
                                     const MetalPipeline **found);
void kiln_metal_release_pipelines(MetalPipeline *list);

#pragma GCC visibility pop
