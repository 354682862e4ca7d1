/* What libkiln keeps for each CUDA context: loaded kernels, workspace and fault words. It lasts until the process ends,
 * because a captured graph may use any of it after its stream has closed. */
#pragma once

#include "runtime/cuda_driver.h"

#pragma GCC visibility push(hidden)

typedef struct LoadedKernel {
    unsigned long long context_id;
    void *function;
    struct LoadedKernel *next_of_kernel, *next_of_context;
} LoadedKernel;

typedef struct {
    char name[128];
    int device, processors;
    unsigned codes;
} Gpu;

typedef struct FaultPage FaultPage;

typedef struct Context {
    void *handle;
    unsigned long long id; // Unlike the handle, never given to another context.
    Gpu gpu;
    void *pool;           // NULL where the device has no memory pools.
    pthread_mutex_t lock; // Guards the next two.
    LoadedKernel *kernels;
    FaultPage *fault_pages;
    struct Context *next;
} Context;

/* Makes a context current, and returns the one to pass to kiln_cuda_leave. A thread that had none keeps this one. */
static inline void *kiln_cuda_enter(void *handle) {
    void *current = NULL;
    kiln_cuda.current_context(&current);
    if (current == handle)
        return NULL;
    kiln_cuda.set_context(handle);
    return current;
}

static inline void kiln_cuda_leave(void *previous) {
    if (previous)
        kiln_cuda.set_context(previous);
}

/* While any thread captures a graph in the default mode, allocating, loading and waiting fail in every thread, and
 * spoil the capture. This exempts the calling thread, and returns the mode to pass to kiln_cuda_restore_mode. */
static inline int kiln_cuda_relax_mode(void) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    kiln_cuda.exchange_capture_mode(&mode);
    return mode;
}

static inline void kiln_cuda_restore_mode(int mode) { kiln_cuda.exchange_capture_mode(&mode); }

/* Fails for a GPU that none of Kiln's code runs on. */
kiln_status kiln_cuda_describe_gpu(kiln_stream *stream, int device, Gpu *gpu);

/* These need the context to be current. They are allowed during a graph capture. */
kiln_status kiln_cuda_find_context(kiln_stream *stream, void *handle, Context **context);
kiln_status kiln_cuda_take_fault_word(kiln_stream *stream, Context *context, uint64_t **word);
void kiln_cuda_return_fault_word(Context *context, const uint64_t *word);
/* Gives the kernel's CUfunction. Only the first call for a kernel and a context takes a lock. */
kiln_status kiln_cuda_load_kernel(kiln_stream *stream, Context *context, kiln_kernel *kernel, void **function);

#pragma GCC visibility pop
