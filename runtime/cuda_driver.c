#include "runtime/cuda_driver.h"

#include <dlfcn.h>
#include <stdio.h>

enum { LEAST_DRIVER_VERSION = 12010 }; // The first to take PTX 8.1.

CudaDriver kiln_cuda;
static char problem[512];

static const char *describe(int result) {
    const char *string = NULL;
    return kiln_cuda.error_string(result, &string) == 0 && string ? string : "unknown error";
}

/* The name of a function that the library lacks, or NULL. */
static const char *find_functions(void *library) {
    const char *missing = NULL;
#define DRIVER(field, symbol, ...)                                                                                     \
    kiln_cuda.field = (int (*)(__VA_ARGS__))dlsym(library, #symbol);                                                   \
    missing = kiln_cuda.field ? missing : #symbol;
#include "runtime/cuda_driver.def"
#undef DRIVER
    return missing;
}

static void load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(problem, sizeof problem, "no CUDA driver was found (%s)", dlerror());
        return;
    }
    int (*get_version)(int *) = (int (*)(int *))dlsym(library, "cuDriverGetVersion");
    int version = 0;
    if (get_version && get_version(&version) == 0 && version < LEAST_DRIVER_VERSION) {
        snprintf(problem, sizeof problem, "the CUDA driver is too old: it supports CUDA %d.%d, and Kiln needs %d.%d",
                 version / 1000, version % 1000 / 10, LEAST_DRIVER_VERSION / 1000, LEAST_DRIVER_VERSION % 1000 / 10);
        return;
    }
    const char *missing = find_functions(library);
    int result = missing ? 0 : kiln_cuda.init(0);
    if (missing)
        snprintf(problem, sizeof problem, "the CUDA driver lacks %s", missing);
    else if (result == CUDA_ERROR_NO_DEVICE)
        snprintf(problem, sizeof problem, "the CUDA driver found no GPU");
    else if (result)
        snprintf(problem, sizeof problem, "cannot start the CUDA driver: %s (CUDA error %d)", describe(result), result);
}

kiln_status kiln_cuda_load_driver(kiln_stream *stream) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return problem[0] ? kiln_fail(stream, KILN_UNAVAILABLE, "%s", problem) : KILN_OK;
}

static kiln_status status_of(int result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return KILN_OUT_OF_MEMORY;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED: return KILN_UNAVAILABLE;
    default: return KILN_DEVICE_ERROR;
    }
}

kiln_status kiln_cuda_check(kiln_stream *stream, int result, const char *action) {
    if (result == 0)
        return KILN_OK;
    // The driver has been started, so only a fork can have undone that.
    const char *hint =
        result == CUDA_ERROR_NOT_INITIALIZED ? "; a process that is forked after using CUDA cannot use it" : "";
    return kiln_fail(stream, status_of(result), "cannot %s: %s (CUDA error %d)%s", action, describe(result), result,
                     hint);
}
