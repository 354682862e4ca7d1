/* A CUDA driver with no GPU behind it. It runs no kernel, but refuses what the real one is documented to refuse.
 * A context, and anything made in one, is the address of its device's entry in `contexts`. */
#include "tests/mock/cuda.h"

#include "runtime/cuda_driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DRIVER(field, symbol, ...) int symbol(__VA_ARGS__);
#include "runtime/cuda_driver.def"
#undef DRIVER

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, CAPTURE_UNSUPPORTED = 900 };
enum { MAX_DEVICES = 4, DEFAULT_SHARED_BYTES = 48 << 10, MAX_SHARED_BYTES = 227 << 10 };

MockCuda mock = {.version = 13000, .num_devices = 2, .major = 9};

static char contexts[MAX_DEVICES];
static _Thread_local char *current;
static _Thread_local int capture_mode;
static _Atomic unsigned shared_limit = DEFAULT_SHARED_BYTES;

#define REFUSE_IF(condition, result)                                                                                   \
    if (condition)                                                                                                     \
    return result
#define MAY_FAIL() REFUSE_IF(mock.failing &&strcmp(mock.failing, __func__) == 0, mock.failure)
#define IN_CONTEXT()                                                                                                   \
    MAY_FAIL();                                                                                                        \
    REFUSE_IF(!current, INVALID_CONTEXT)
#define IN_CONTEXT_OF(handle)                                                                                          \
    IN_CONTEXT();                                                                                                      \
    REFUSE_IF((handle) && (handle) != current, INVALID_HANDLE)
#define UNSAFE_BESIDE_CAPTURE()                                                                                        \
    REFUSE_IF(mock.capturing_elsewhere &&capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED, CAPTURE_UNSUPPORTED)
#define UNSAFE_IN_CAPTURE()                                                                                            \
    UNSAFE_BESIDE_CAPTURE();                                                                                           \
    REFUSE_IF(mock.capturing &&capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED, CAPTURE_UNSUPPORTED)

static int device_of(const void *context) { return (int)((const char *)context - contexts); }

// ---- Devices and contexts

int cuDriverGetVersion(int *version) {
    *version = mock.version;
    return 0;
}

int cuInit(unsigned flags) {
    MAY_FAIL();
    return flags ? INVALID_VALUE : mock.num_devices ? 0 : CUDA_ERROR_NO_DEVICE;
}

int cuGetErrorString(int result, const char **string) {
    *string = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "mock failure";
    return 0;
}

int cuDeviceGetCount(int *count) {
    MAY_FAIL();
    *count = mock.num_devices;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int bytes, int device) {
    snprintf(name, (size_t)bytes, "Mock %d", device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    MAY_FAIL();
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? mock.major
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? mock.minor
                                                                         : 100 + device;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    MAY_FAIL();
    *context = &contexts[device];
    return 0;
}

int cuCtxGetCurrent(void **context) {
    *context = current;
    return 0;
}

int cuCtxSetCurrent(void *context) {
    current = context;
    return 0;
}

int cuCtxGetDevice(int *device) {
    IN_CONTEXT();
    *device = device_of(current);
    return 0;
}

int cuCtxGetId(void *context, unsigned long long *id) {
    MAY_FAIL();
    *id = 1 + (unsigned)device_of(context);
    return 0;
}

// ---- Streams and events

int cuStreamCreate(void **stream, unsigned flags) {
    IN_CONTEXT();
    REFUSE_IF(flags > 1, INVALID_VALUE);
    *stream = current;
    mock.streams++;
    return 0;
}

int cuStreamDestroy_v2(void *stream) {
    IN_CONTEXT_OF(stream);
    mock.streams--;
    return 0;
}

int cuStreamGetCtx(void *stream, void **context) {
    *context = stream;
    return 0;
}

int cuStreamSynchronize(void *stream) {
    IN_CONTEXT_OF(stream);
    UNSAFE_BESIDE_CAPTURE();
    mock.waits++;
    return mock.capturing ? CAPTURE_UNSUPPORTED : 0;
}

int cuCtxSynchronize(void) { return cuStreamSynchronize(NULL); }

int cuStreamIsCapturing(void *stream, int *capturing) {
    IN_CONTEXT_OF(stream);
    *capturing = mock.capturing;
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return 0;
}

int cuEventCreate(void **event, unsigned flags) {
    IN_CONTEXT();
    REFUSE_IF(flags, INVALID_VALUE);
    *event = current;
    mock.events++;
    return 0;
}

int cuEventDestroy_v2(void *event) {
    IN_CONTEXT_OF(event);
    mock.events--;
    return 0;
}

int cuEventRecord(void *event, void *stream) {
    IN_CONTEXT_OF(stream);
    return event == current ? 0 : INVALID_HANDLE;
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
    *milliseconds = 250;
    return start && end ? 0 : INVALID_HANDLE;
}

// ---- Memory

static int allocate(uint64_t *address, size_t bytes) {
    void *memory;
    REFUSE_IF(bytes == 0, INVALID_VALUE);
    REFUSE_IF(posix_memalign(&memory, 256, bytes), CUDA_ERROR_OUT_OF_MEMORY);
    *address = (uintptr_t)memory;
    mock.allocations++;
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    IN_CONTEXT();
    UNSAFE_IN_CAPTURE();
    return allocate(address, bytes);
}

int cuMemFree_v2(uint64_t address) {
    IN_CONTEXT();
    free((void *)(uintptr_t)address);
    mock.allocations--;
    return 0;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    IN_CONTEXT();
    UNSAFE_IN_CAPTURE();
    REFUSE_IF(!(flags & CU_MEMHOSTALLOC_DEVICEMAP), INVALID_VALUE);
    *memory = malloc(bytes);
    REFUSE_IF(!*memory, CUDA_ERROR_OUT_OF_MEMORY);
    memset(*memory, 0xff, bytes);
    return 0;
}

int cuMemcpyHtoDAsync_v2(uint64_t address, const void *host, size_t bytes, void *stream) {
    IN_CONTEXT_OF(stream);
    memcpy((void *)(uintptr_t)address, host, bytes);
    return 0;
}

int cuMemcpyDtoHAsync_v2(void *host, uint64_t address, size_t bytes, void *stream) {
    IN_CONTEXT_OF(stream);
    memcpy(host, (void *)(uintptr_t)address, bytes);
    return 0;
}

int cuMemPoolCreate(void **pool, const CudaPoolProperties *properties) {
    MAY_FAIL();
    UNSAFE_IN_CAPTURE();
    *pool = &contexts[properties->device];
    return 0;
}

int cuMemPoolSetAttribute(void *pool, int attribute, void *value) {
    REFUSE_IF(!pool || attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE);
    mock.release_threshold = *(uint64_t *)value;
    return 0;
}

int cuMemAllocFromPoolAsync(uint64_t *address, size_t bytes, void *pool, void *stream) {
    IN_CONTEXT_OF(stream);
    UNSAFE_BESIDE_CAPTURE();
    return pool == current ? allocate(address, bytes) : INVALID_HANDLE;
}

int cuMemFreeAsync(uint64_t address, void *stream) {
    IN_CONTEXT_OF(stream);
    UNSAFE_BESIDE_CAPTURE();
    return cuMemFree_v2(address);
}

// ---- Kernels

int cuModuleLoadDataEx(void **module, const void *image, unsigned count, int *options, void **values) {
    if (count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && !strstr(image, ".entry"))
        snprintf(values[0], (size_t)values[1], "no entry in line 1");
    IN_CONTEXT();
    UNSAFE_IN_CAPTURE();
    *module = current;
    mock.loads++;
    return 0;
}

int cuModuleUnload(void *module) {
    IN_CONTEXT_OF(module);
    mock.loads--;
    return 0;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    IN_CONTEXT_OF(module);
    *function = module;
    return *name ? 0 : INVALID_VALUE;
}

int cuFuncGetAttribute(int *value, int attribute, void *function) {
    IN_CONTEXT_OF(function);
    *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? 40 : 8;
    return 0;
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
    IN_CONTEXT_OF(function);
    REFUSE_IF(value > MAX_SHARED_BYTES, INVALID_VALUE);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        shared_limit = (unsigned)value;
    return 0;
}

int cuTensorMapEncodeTiled(void *map, int type, uint32_t rank, const void *address, const uint64_t *sizes,
                           const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave,
                           int swizzle, int l2_promotion, int fill) {
    REFUSE_IF((uintptr_t)map % 64 || (uintptr_t)address % 16 || interleave || fill || l2_promotion > 3, INVALID_VALUE);
    mock.map = (MockMap){.type = type, .swizzle = swizzle};
    for (uint32_t i = 0; i < rank; i++) {
        REFUSE_IF(sizes[i] == 0 || steps[i] != 1 || (i && strides[i - 1] % 16), INVALID_VALUE);
        mock.map.sizes[i] = sizes[i];
        mock.map.strides[i] = i ? strides[i - 1] : 0;
        mock.map.box[i] = box[i];
    }
    return 0;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,
                   void **extra) {
    IN_CONTEXT_OF(stream);
    REFUSE_IF(function != current, INVALID_HANDLE);
    REFUSE_IF(!grid_x || grid_x > INT32_MAX || grid_y * grid_z * block_y * block_z != 1, INVALID_VALUE);
    REFUSE_IF(shared_bytes > shared_limit || extra, INVALID_VALUE);
    const uint64_t *slots = parameters[0];
    size_t index = (size_t)mock.launches++;
    if (index < sizeof mock.launched / sizeof *mock.launched)
        mock.launched[index] =
            (MockLaunch){grid_x, block_x, shared_bytes, slots[KILN_SLOT_FIRST_BLOCK], device_of(current)};
    if (mock.fault)
        *(uint64_t *)(uintptr_t)slots[KILN_SLOT_FAULT] = slots[KILN_SLOT_SITES] + (unsigned)mock.fault - 1;
    return 0;
}
