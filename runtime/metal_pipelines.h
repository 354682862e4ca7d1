/* Kernels compiled for a Metal device. A stream keeps its own, until it closes. */
#pragma once

#include "runtime/metal_framework.h"

#pragma GCC visibility push(hidden)

typedef struct MetalPipeline MetalPipeline;

/* Finds the kernel's pipeline state in the list, or compiles it and checks that the device can run it as written. */
kiln_status kiln_metal_find_pipeline(kiln_stream *stream, Object device, MetalPipeline **list, kiln_kernel *kernel,
                                     Object *state);
void kiln_metal_release_pipelines(MetalPipeline *list);

#pragma GCC visibility pop
