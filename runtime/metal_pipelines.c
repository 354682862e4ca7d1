#include "runtime/metal_pipelines.h"

#include <stdlib.h>
#include <string.h>

kiln_kernel kiln_metal_layout_test = {
    .symbol = "kiln_test_layout",
    .threads = METAL_SIMD_WIDTH,
    .num_slots = KILN_HEADER_SLOTS + 1,
    .array_slots = (const int[]){KILN_HEADER_SLOTS, -1},
    .text = "#include <metal_stdlib>\n"
            "using namespace metal;\n"
            "kernel void kiln_test_layout(device uint *differs [[buffer(2)]],\n"
            "                             uint lane [[thread_index_in_simdgroup]]) {\n"
            "    threadgroup float places[64];\n"
            "    places[lane] = (float)lane;\n"
            "    places[lane + 32] = (float)(lane + 32);\n"
            "    threadgroup_barrier(mem_flags::mem_threadgroup);\n"
            "    simdgroup_float8x8 matrix;\n"
            "    simdgroup_load(matrix, places, 8);\n"
            "    const float2 held = reinterpret_cast<thread float2 &>(matrix.thread_elements());\n"
            "    const uint row = (lane >> 1 & 3) + (lane >> 2 & 4), column = 2 * (lane & 1) + (lane >> 1 & 4);\n"
            "    if (held.x != (float)(8 * row + column) || held.y != held.x + 1)\n"
            "        *differs = 1;\n"
            "}\n",
};

/* The FNV-1a hash of its text, kept in `loaded`. An address would not do: a library may be unloaded before a stream
 * closes, and another take its place. */
static uintptr_t key_of(kiln_kernel *kernel) {
    uint64_t key = (uintptr_t)__atomic_load_n(&kernel->loaded, __ATOMIC_RELAXED);
    if (key)
        return key;
    key = 0xcbf29ce484222325;
    for (const char *at = kernel->text; *at; at++)
        key = (key ^ (unsigned char)*at) * 0x100000001b3;
    __atomic_store_n(&kernel->loaded, (void *)(uintptr_t)key, __ATOMIC_RELAXED);
    return key;
}

/* Fast math is on by default, and assumes that no value is infinite or NaN. macOS 15 has new switches for it. */
static Object new_options(void) {
    Object options = metal_new("MTLCompileOptions");
    SENDER(void, unsigned long)(options, SELECTOR("setLanguageVersion:"), METAL_LANGUAGE_3_1);
    SENDER(void, bool)(options, SELECTOR("setFastMathEnabled:"), false);
    if (SENDER(bool, void *)(options, SELECTOR("respondsToSelector:"), SELECTOR("setMathMode:"))) {
        SENDER(void, long)(options, SELECTOR("setMathMode:"), METAL_MATH_SAFE);
        SENDER(void, long)(options, SELECTOR("setMathFloatingPointFunctions:"), METAL_FUNCTIONS_PRECISE);
    }
    return options;
}

/* Only a NULL result means failure: a warning may set the error too. */
static Object new_state(Object device, const kiln_kernel *kernel, Object *error) {
    Object options = new_options(), state = NULL;
    Object library = SENDER(Object, Object, Object, Object *)(device, SELECTOR("newLibraryWithSource:options:error:"),
                                                              metal_string(kernel->text), options, error);
    Object function = SENDER(Object, Object)(library, SELECTOR("newFunctionWithName:"), metal_string(kernel->symbol));
    if (function)
        state = SENDER(Object, Object, Object *)(device, SELECTOR("newComputePipelineStateWithFunction:error:"),
                                                 function, error);
    metal_release(function);
    metal_release(library);
    metal_release(options);
    return state;
}

/* A dispatch with too many threads may do nothing, and report nothing. */
static kiln_status check_state(kiln_stream *stream, const kiln_kernel *kernel, Object state) {
    unsigned long most = SEND(unsigned long, state, "maxTotalThreadsPerThreadgroup");
    unsigned long width = SEND(unsigned long, state, "threadExecutionWidth");
    if (most < (unsigned long)kernel->threads)
        return kiln_fail(stream, KILN_UNAVAILABLE,
                         "%s needs %d threads a threadgroup, and this device (%s) allows it %lu", kernel->symbol,
                         kernel->threads, stream->name, most);
    if (width != METAL_SIMD_WIDTH)
        return kiln_fail(stream, KILN_UNAVAILABLE, "%s needs simdgroups of %d threads, and this device (%s) has %lu",
                         kernel->symbol, METAL_SIMD_WIDTH, stream->name, width);
    return KILN_OK;
}

kiln_status kiln_metal_find_pipeline(kiln_stream *stream, Object device, MetalPipeline **list, kiln_kernel *kernel,
                                     const MetalPipeline **found) {
    uintptr_t key = key_of(kernel);
    MetalPipeline *pipeline = *list;
    while (pipeline && pipeline->key != key)
        pipeline = pipeline->next;
    if (!pipeline) {
        Object error = NULL, made = new_state(device, kernel, &error);
        if (!made)
            return kiln_fail(stream, KILN_DEVICE_ERROR, "cannot compile %s: %s", kernel->symbol,
                             metal_error_text(error));
        pipeline = malloc(sizeof *pipeline);
        if (!pipeline) {
            metal_release(made);
            return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of host memory");
        }
        *pipeline = (MetalPipeline){
            key, made, kernel != &kiln_metal_layout_test && strstr(kernel->text, "thread_elements()"), *list};
        *list = pipeline;
    }
    *found = pipeline;
    return check_state(stream, kernel, pipeline->state);
}

void kiln_metal_release_pipelines(MetalPipeline *list) {
    for (MetalPipeline *next; list; list = next) {
        next = list->next;
        metal_release(list->state);
        free(list);
    }
}
