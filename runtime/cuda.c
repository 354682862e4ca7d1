/* The CUDA device. Each call runs in the stream's context, and leaves the thread with the one that it had. */
#include "runtime/cuda_context.h"
#include "runtime/tensor_map.h"

#include <stdlib.h>

enum { MAX_GRID_BLOCKS = INT32_MAX };

typedef struct {
    Context *context;
    bool borrowed;
    void *timer_start, *timer_end; // Events, made when first needed.
} CudaStream;

static CudaStream *state_of(const kiln_stream *stream) { return stream->state; }

static void *enter(const kiln_stream *stream) { return kiln_cuda_enter(state_of(stream)->context->handle); }

static kiln_status leave(kiln_stream *stream, void *previous, int result, const char *action) {
    kiln_cuda_leave(previous);
    return kiln_cuda_check(stream, result, action);
}

// ---- Opening and closing

/* The context is never released: its kernels stay loaded for later streams. */
static kiln_status primary_context(kiln_stream *stream, int index, void **handle) {
    int count = 0, device = 0;
    kiln_status status = kiln_cuda_check(stream, kiln_cuda.device_count(&count), "count the GPUs");
    if (status)
        return status;
    if (count == 0)
        return kiln_fail(stream, KILN_UNAVAILABLE, "the CUDA driver found no GPU");
    if (index < 0 || index >= count)
        return kiln_fail(stream, KILN_REFUSED, "there is no GPU %d: the CUDA driver found %d", index, count);
    Gpu gpu;
    status = kiln_cuda_check(stream, kiln_cuda.device_get(&device, index), "find the GPU");
    if (!status)
        status = kiln_cuda_describe_gpu(stream, device, &gpu);
    if (!status)
        status = kiln_cuda_check(stream, kiln_cuda.retain_primary_context(handle, device), "use the GPU");
    // A GPU whose compute mode shuts this process out gives an error of no special kind.
    return status == KILN_DEVICE_ERROR ? KILN_UNAVAILABLE : status;
}

static kiln_status acquire(kiln_stream *stream, CudaStream *cuda, void *context_handle) {
    kiln_status status = kiln_cuda_find_context(stream, context_handle, &cuda->context);
    if (!status)
        status = kiln_cuda_take_fault_word(stream, cuda->context, &stream->fault_word);
    if (status || cuda->borrowed)
        return status;
    // With no flags it is ordered with the default stream, where the program's own cudaMemcpy runs.
    status = kiln_cuda_check(stream, kiln_cuda.create_stream(&stream->handle, 0), "create a CUDA stream");
    if (status)
        kiln_cuda_return_fault_word(cuda->context, stream->fault_word);
    return status;
}

static kiln_status attach(kiln_stream *stream, void *context_handle, bool borrowed) {
    CudaStream *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of host memory");
    cuda->borrowed = borrowed;
    void *previous = kiln_cuda_enter(context_handle);
    kiln_status status = acquire(stream, cuda, context_handle);
    kiln_cuda_leave(previous);
    if (status) {
        free(cuda);
        return status;
    }
    const Gpu *gpu = &cuda->context->gpu;
    stream->ops = &kiln_cuda_ops;
    stream->device = KILN_CUDA;
    stream->index = gpu->device;
    stream->name = gpu->name;
    stream->processors = gpu->processors;
    stream->codes = gpu->codes;
    stream->state = cuda;
    return KILN_OK;
}

static kiln_status attach_to_gpu(kiln_stream *stream, int index, bool borrowed) {
    void *context = NULL;
    kiln_status status = kiln_cuda_load_driver(stream);
    if (!status)
        status = primary_context(stream, index, &context);
    return status ? status : attach(stream, context, borrowed);
}

static kiln_status cuda_open(kiln_stream *stream, int index) { return attach_to_gpu(stream, index, false); }

kiln_status kiln_cuda_borrow_on(kiln_stream *stream, int index, void *cuda_stream) {
    stream->handle = cuda_stream;
    return attach_to_gpu(stream, index, true);
}

int kiln_gpu_count(void) {
    int count = 0;
    return kiln_cuda_load_driver(NULL) == KILN_OK && kiln_cuda.device_count(&count) == 0 ? count : 0;
}

kiln_status kiln_cuda_borrow(kiln_stream *stream, void *cuda_stream) {
    kiln_status status = kiln_cuda_load_driver(stream);
    if (status)
        return status;
    void *context = NULL;
    int result = (uintptr_t)cuda_stream <= CU_STREAM_PER_THREAD ? kiln_cuda.current_context(&context)
                                                                : kiln_cuda.stream_context(cuda_stream, &context);
    status = kiln_cuda_check(stream, result, "find the CUDA stream's context");
    if (!status && !context)
        status = primary_context(stream, 0, &context);
    stream->handle = cuda_stream;
    return status ? status : attach(stream, context, true);
}

static void cuda_close(kiln_stream *stream) {
    CudaStream *cuda = state_of(stream);
    void *previous = enter(stream);
    // Waiting would spoil a capture, and the graph keeps the fault word.
    int capturing = 0, mode = kiln_cuda_relax_mode();
    if (kiln_cuda.is_capturing(stream->handle, &capturing) == 0 && !capturing) {
        kiln_cuda.wait_for_stream(stream->handle);
        kiln_cuda_return_fault_word(cuda->context, stream->fault_word);
    }
    if (cuda->timer_start)
        kiln_cuda.destroy_event(cuda->timer_start);
    if (cuda->timer_end)
        kiln_cuda.destroy_event(cuda->timer_end);
    if (!cuda->borrowed)
        kiln_cuda.destroy_stream(stream->handle);
    kiln_cuda_restore_mode(mode);
    kiln_cuda_leave(previous);
    free(cuda);
}

static kiln_status cuda_wait(kiln_stream *stream) {
    void *previous = enter(stream);
    return leave(stream, previous, kiln_cuda.wait_for_stream(stream->handle), "finish the stream's work");
}

kiln_status kiln_cuda_wait_for_context(kiln_stream *stream) {
    void *previous = enter(stream);
    return leave(stream, previous, kiln_cuda.wait_for_context(), "finish the GPU's work");
}

// ---- Memory

static kiln_status allocated(kiln_stream *stream, int result, uint64_t address, size_t bytes, void **memory) {
    *memory = result ? NULL : (void *)(uintptr_t)address;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of GPU memory: cannot allocate %zu bytes", bytes);
    return kiln_cuda_check(stream, result, "allocate GPU memory");
}

static kiln_status cuda_allocate(kiln_stream *stream, size_t bytes, void **memory) {
    uint64_t address = 0;
    void *previous = enter(stream);
    int result = kiln_cuda.allocate(&address, bytes);
    kiln_cuda_leave(previous);
    return allocated(stream, result, address, bytes, memory);
}

static kiln_status cuda_release(kiln_stream *stream, void *memory) {
    void *previous = enter(stream);
    return leave(stream, previous, kiln_cuda.release((uintptr_t)memory), "free GPU memory");
}

static kiln_status cuda_upload(kiln_stream *stream, void *memory, const void *host, size_t bytes) {
    void *previous = enter(stream);
    return leave(stream, previous, kiln_cuda.upload((uintptr_t)memory, host, bytes, stream->handle), "copy to the GPU");
}

static kiln_status cuda_download(kiln_stream *stream, void *host, const void *memory, size_t bytes) {
    void *previous = enter(stream);
    int result = kiln_cuda.download(host, (uintptr_t)memory, bytes, stream->handle);
    return leave(stream, previous, result, "copy from the GPU");
}

static kiln_status cuda_allocate_workspace(kiln_stream *stream, size_t bytes, void **memory) {
    void *pool = state_of(stream)->context->pool;
    if (!pool)
        return kiln_fail(stream, KILN_UNAVAILABLE,
                         "the kernel needs workspace, and the %s has no memory pools: call kiln_set_allocator",
                         stream->name);
    uint64_t address = 0;
    void *previous = enter(stream);
    int mode = kiln_cuda_relax_mode();
    int result = kiln_cuda.allocate_in_order(&address, bytes, pool, stream->handle);
    kiln_cuda_restore_mode(mode);
    kiln_cuda_leave(previous);
    return allocated(stream, result, address, bytes, memory);
}

static void cuda_release_workspace(kiln_stream *stream, void *memory) {
    void *previous = enter(stream);
    int mode = kiln_cuda_relax_mode();
    kiln_cuda.release_in_order((uintptr_t)memory, stream->handle);
    kiln_cuda_restore_mode(mode);
    kiln_cuda_leave(previous);
}

// ---- Kernels

/* The driver copies the parameters before it returns. */
static int launch_in_parts(kiln_stream *stream, const kiln_kernel *kernel, void *function, int64_t blocks,
                           uint64_t *slots, EncodedMap *maps) {
    void *parameters[] = {slots, maps};
    int64_t most = MAX_GRID_BLOCKS / kernel->cluster;
    int result = 0;
    for (int64_t first = 0, count; first < blocks && !result; first += count) {
        count = blocks - first < most ? blocks - first : most;
        slots[KILN_SLOT_FIRST_BLOCK] = (uint64_t)first;
        result = kiln_cuda.launch(function, (unsigned)(count * kernel->cluster), 1, 1, (unsigned)kernel->threads, 1, 1,
                                  (unsigned)kernel->scratch_bytes, stream->handle, parameters, NULL);
    }
    return result;
}

static kiln_status cuda_launch(kiln_stream *stream, kiln_kernel *kernel, int64_t blocks, const Parameters *parameters) {
    void *previous = enter(stream), *function;
    kiln_status status = kiln_cuda_load_kernel(stream, state_of(stream)->context, kernel, &function);
    EncodedMap maps[parameters->num_maps + 1];
    for (int i = 0; i < parameters->num_maps && !status; i++)
        status = kiln_cuda_check(stream, kiln_cuda_encode_map(&parameters->maps[i], &maps[i]), "make a tensor map");
    if (!status)
        status = kiln_cuda_check(stream, launch_in_parts(stream, kernel, function, blocks, parameters->slots, maps),
                                 "launch a kernel");
    kiln_cuda_leave(previous);
    return status;
}

static kiln_status cuda_resources(kiln_stream *stream, kiln_kernel *kernel, int *registers, int *local_bytes) {
    void *previous = enter(stream), *function;
    kiln_status status = kiln_cuda_load_kernel(stream, state_of(stream)->context, kernel, &function);
    if (!status) {
        int result = kiln_cuda.function_attribute(registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
        if (!result)
            result = kiln_cuda.function_attribute(local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function);
        status = kiln_cuda_check(stream, result, "query a kernel");
    }
    kiln_cuda_leave(previous);
    return status;
}

// ---- Timing

static kiln_status cuda_start_timer(kiln_stream *stream) {
    CudaStream *cuda = state_of(stream);
    void *previous = enter(stream);
    int result = cuda->timer_start ? 0 : kiln_cuda.create_event(&cuda->timer_start, 0);
    if (!result && !cuda->timer_end)
        result = kiln_cuda.create_event(&cuda->timer_end, 0);
    if (!result)
        result = kiln_cuda.record_event(cuda->timer_start, stream->handle);
    return leave(stream, previous, result, "start the timer");
}

static kiln_status cuda_stop_timer(kiln_stream *stream, double *seconds) {
    CudaStream *cuda = state_of(stream);
    void *previous = enter(stream);
    float milliseconds = 0;
    int result = kiln_cuda.record_event(cuda->timer_end, stream->handle);
    if (!result)
        result = kiln_cuda.wait_for_stream(stream->handle);
    if (!result)
        result = kiln_cuda.elapsed_time(&milliseconds, cuda->timer_start, cuda->timer_end);
    *seconds = 1e-3 * milliseconds;
    return leave(stream, previous, result, "stop the timer");
}

const DeviceOps kiln_cuda_ops = {
    .open = cuda_open,
    .close = cuda_close,
    .wait = cuda_wait,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .upload = cuda_upload,
    .download = cuda_download,
    .allocate_workspace = cuda_allocate_workspace,
    .release_workspace = cuda_release_workspace,
    .launch = cuda_launch,
    .resources = cuda_resources,
    .start_timer = cuda_start_timer,
    .stop_timer = cuda_stop_timer,
};
