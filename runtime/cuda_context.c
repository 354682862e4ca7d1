#include "runtime/cuda_context.h"

#include <inttypes.h>
#include <stdlib.h>

enum { WORDS_PER_PAGE = 512, DEFAULT_SHARED_BYTES = 48 << 10, PORTABLE_CLUSTER_BLOCKS = 8 };

/* Pinned memory is slow to get, and freeing it waits for the whole device. */
struct FaultPage {
    uint64_t *words;
    bool taken[WORDS_PER_PAGE];
    FaultPage *next;
};

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static Context *contexts;

/* Takes a lock, and lets this thread allocate and load while a graph is being captured. Returns what `end` needs. */
static int begin_setup(pthread_mutex_t *lock) {
    pthread_mutex_lock(lock);
    return kiln_cuda_relax_mode();
}

static void end_setup(pthread_mutex_t *lock, int mode) {
    kiln_cuda_restore_mode(mode);
    pthread_mutex_unlock(lock);
}

static kiln_status out_of_host_memory(kiln_stream *stream) {
    kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of host memory");
    return KILN_OUT_OF_MEMORY;
}

// ---- Contexts

kiln_status kiln_cuda_describe_gpu(kiln_stream *stream, int device, Gpu *gpu) {
    int major = 0, minor = 0;
    int result = kiln_cuda.device_name(gpu->name, sizeof gpu->name, device);
    if (!result)
        result = kiln_cuda.device_attribute(&gpu->processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    if (!result)
        result = kiln_cuda.device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (!result)
        result = kiln_cuda.device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    if (result)
        return kiln_cuda_check(stream, result, "query the GPU");
    if (major < 8)
        return kiln_fail(stream, KILN_UNAVAILABLE,
                         "the GPU (%s) is too old: it has compute capability %d.%d, and Kiln needs 8.0", gpu->name,
                         major, minor);
    gpu->device = device;
    gpu->codes = KILN_CODE_SM_80 | (major == 9 && minor == 0 ? KILN_CODE_SM_90A : 0);
    return KILN_OK;
}

/* The device's default pool gives its memory back at every synchronisation, and its settings are the program's. */
static kiln_status create_pool(kiln_stream *stream, int device, void **pool) {
    CudaPoolProperties properties = {.allocation_type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location_type = CU_MEM_LOCATION_TYPE_DEVICE,
                                     .device = device};
    uint64_t keep_everything = UINT64_MAX;
    int result = kiln_cuda.create_pool(pool, &properties);
    if (result)
        *pool = NULL;
    else
        kiln_cuda.set_pool_attribute(*pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_everything);
    // Any other failure means that the device has no pools.
    return result == CUDA_ERROR_OUT_OF_MEMORY ? kiln_cuda_check(stream, result, "create a memory pool") : KILN_OK;
}

static kiln_status add_context(kiln_stream *stream, void *handle, unsigned long long id, Context **context) {
    int device = 0;
    Gpu gpu = {0};
    kiln_status status = kiln_cuda_check(stream, kiln_cuda.context_device(&device), "find the context's GPU");
    if (!status)
        status = kiln_cuda_describe_gpu(stream, device, &gpu);
    if (status)
        return status;
    Context *added = malloc(sizeof *added);
    if (!added)
        return out_of_host_memory(stream);
    *added = (Context){.handle = handle, .id = id, .gpu = gpu, .next = contexts};
    status = create_pool(stream, device, &added->pool);
    if (status) {
        free(added);
        return status;
    }
    pthread_mutex_init(&added->lock, NULL);
    *context = contexts = added;
    return KILN_OK;
}

kiln_status kiln_cuda_find_context(kiln_stream *stream, void *handle, Context **context) {
    unsigned long long id = 0;
    int mode = begin_setup(&contexts_lock);
    kiln_status status = kiln_cuda_check(stream, kiln_cuda.context_id(handle, &id), "identify the CUDA context");
    for (*context = contexts; *context && (*context)->id != id;)
        *context = (*context)->next;
    if (!status && !*context)
        status = add_context(stream, handle, id, context);
    end_setup(&contexts_lock, mode);
    return status;
}

// ---- Fault words

static uint64_t *take_free_word(Context *context) {
    for (FaultPage *page = context->fault_pages; page; page = page->next)
        for (int i = 0; i < WORDS_PER_PAGE; i++)
            if (!page->taken[i]) {
                page->taken[i] = true;
                page->words[i] = 0;
                return &page->words[i];
            }
    return NULL;
}

/* With unified addressing, which every supported GPU has, kernels see pinned memory at the host's address. */
static kiln_status add_fault_page(kiln_stream *stream, Context *context) {
    FaultPage *page = calloc(1, sizeof *page);
    if (!page)
        return out_of_host_memory(stream);
    void *words;
    int result = kiln_cuda.allocate_host(&words, WORDS_PER_PAGE * sizeof *page->words,
                                         CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    if (result) {
        free(page);
        return kiln_cuda_check(stream, result, "allocate pinned host memory");
    }
    page->words = words;
    page->next = context->fault_pages;
    context->fault_pages = page;
    return KILN_OK;
}

kiln_status kiln_cuda_take_fault_word(kiln_stream *stream, Context *context, uint64_t **word) {
    int mode = begin_setup(&context->lock);
    *word = take_free_word(context);
    kiln_status status = KILN_OK;
    if (!*word) {
        status = add_fault_page(stream, context);
        *word = take_free_word(context);
    }
    end_setup(&context->lock, mode);
    return status;
}

void kiln_cuda_return_fault_word(Context *context, const uint64_t *word) {
    pthread_mutex_lock(&context->lock);
    for (FaultPage *page = context->fault_pages; page; page = page->next) {
        uintptr_t index = ((uintptr_t)word - (uintptr_t)page->words) / sizeof *word;
        if (index < WORDS_PER_PAGE)
            page->taken[index] = false;
    }
    pthread_mutex_unlock(&context->lock);
}

// ---- Kernels

static kiln_status compile(kiln_stream *stream, const kiln_kernel *kernel, void **module) {
    char log[1024] = "";
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)};
    int result = kiln_cuda.load_module(module, kernel->text, 2, options, values);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return kiln_fail(stream, KILN_UNAVAILABLE, "the CUDA driver is too old for the PTX of %s: update the driver",
                         kernel->symbol);
    if (result && log[0])
        return kiln_fail(stream, KILN_DEVICE_ERROR, "the CUDA driver cannot compile %s (CUDA error %d): %s",
                         kernel->symbol, result, log);
    return kiln_cuda_check(stream, result, "load a kernel");
}

static kiln_status prepare(kiln_stream *stream, const kiln_kernel *kernel, void *module, void **function) {
    int result = kiln_cuda.module_function(function, module, kernel->symbol);
    if (!result && kernel->cluster > PORTABLE_CLUSTER_BLOCKS)
        result = kiln_cuda.set_function_attribute(*function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    if (!result && kernel->scratch_bytes > DEFAULT_SHARED_BYTES &&
        kiln_cuda.set_function_attribute(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                         (int)kernel->scratch_bytes))
        return kiln_fail(stream, KILN_UNAVAILABLE, "%s needs %" PRId64 " bytes of shared memory, more than the %s has",
                         kernel->symbol, kernel->scratch_bytes, stream->name);
    return kiln_cuda_check(stream, result, "prepare a kernel");
}

static void *find_loaded(const Context *context, const kiln_kernel *kernel) {
    const LoadedKernel *loaded = __atomic_load_n(&kernel->loaded, __ATOMIC_ACQUIRE);
    while (loaded && loaded->context_id != context->id)
        loaded = loaded->next_of_kernel;
    return loaded ? loaded->function : NULL;
}

static kiln_status remember(kiln_stream *stream, Context *context, kiln_kernel *kernel, void *function) {
    LoadedKernel *loaded = malloc(sizeof *loaded);
    if (!loaded)
        return out_of_host_memory(stream);
    *loaded = (LoadedKernel){.context_id = context->id, .function = function, .next_of_context = context->kernels};
    context->kernels = loaded;
    // Other contexts add to the kernel's list under their own locks.
    void *first = NULL;
    while (!__atomic_compare_exchange_n(&kernel->loaded, &first, loaded, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        loaded->next_of_kernel = first;
    return KILN_OK;
}

static kiln_status load(kiln_stream *stream, Context *context, kiln_kernel *kernel, void **function) {
    void *module = NULL;
    kiln_status status = compile(stream, kernel, &module);
    if (status)
        return status;
    status = prepare(stream, kernel, module, function);
    if (!status)
        status = remember(stream, context, kernel, *function);
    if (status)
        kiln_cuda.unload_module(module);
    return status;
}

kiln_status kiln_cuda_load_kernel(kiln_stream *stream, Context *context, kiln_kernel *kernel, void **function) {
    *function = find_loaded(context, kernel);
    if (*function)
        return KILN_OK;
    int mode = begin_setup(&context->lock);
    *function = find_loaded(context, kernel);
    kiln_status status = *function ? KILN_OK : load(stream, context, kernel, function);
    end_setup(&context->lock, mode);
    return status;
}
