/* libkiln: streams, memory and launches for kernels that `kiln build` compiled. Link with `-lkiln -lm -ldl -lpthread`.
 *
 * A function that fails returns a status other than KILN_OK, and kiln_error says why. Any thread may use any stream.
 * Numbers and layouts here never change; generated code from any Kiln links with every later libkiln. */
#ifndef KILN_H
#define KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Streams ---------------------------------------------------------------------------------------------------- */

typedef enum {
    KILN_OK = 0,
    KILN_REFUSED = 1,       /* A wrong argument. */
    KILN_FAULT = 2,         /* A kernel failed a check. The stream stays usable. */
    KILN_UNAVAILABLE = 3,   /* No such device or driver, or no code for it. */
    KILN_OUT_OF_MEMORY = 4, /* On the device or the host. */
    KILN_DEVICE_ERROR = 5   /* The driver reported a failure. */
} kiln_status;

typedef enum { KILN_AUTO = 0, KILN_CUDA = 1, KILN_METAL = 2, KILN_CPU = 3 } kiln_device;

/* A queue of work on one device. */
typedef struct kiln_stream kiln_stream;

/* `index` picks among GPUs. KILN_AUTO takes the CPU if no GPU is usable. On failure *stream is NULL. */
kiln_status kiln_open(kiln_device device, int index, kiln_stream **stream);
/* Borrows a CUstream or cudaStream_t, which must outlive the result. NULL is the current context's default stream. */
kiln_status kiln_from_cuda(void *cuda_stream, kiln_stream **stream);
/* The same, for a stream in the primary context of GPU `index`, whichever context is current. */
kiln_status kiln_from_cuda_on(int index, void *cuda_stream, kiln_stream **stream);
/* The GPUs that the CUDA driver finds; 0 without a driver. */
int kiln_gpu_count(void);
/* Waits for the stream's work first. Takes NULL. */
void kiln_close(kiln_stream *stream);
/* Waits for the stream's work, and reports one of the faults since the last synchronisation. */
kiln_status kiln_sync(kiln_stream *stream);
/* The stream's latest failure, or "". The text lasts until this thread asks again, or the stream closes.
 * With NULL: this thread's latest failure that had no stream, as in kiln_open. */
const char *kiln_error(const kiln_stream *stream);

kiln_device kiln_stream_device(const kiln_stream *stream);
const char *kiln_device_name(const kiln_stream *stream);
/* A GPU's multiprocessors, or the threads that CPU kernels run on. */
int64_t kiln_processors(const kiln_stream *stream);
/* The CUstream of a CUDA stream, else NULL. */
void *kiln_cuda_stream(const kiln_stream *stream);

/* Times the work queued between the two calls, by the device's clock. Stopping is a synchronisation.
 * A stream has one timer, for one thread at a time. */
kiln_status kiln_timer_start(kiln_stream *stream);
kiln_status kiln_timer_stop(kiln_stream *stream, double *seconds);

/* ---- Memory ----------------------------------------------------------------------------------------------------- */

enum { KILN_ALIGNMENT = 256 };

/* Aligned to KILN_ALIGNMENT. No bytes give NULL. */
kiln_status kiln_alloc(kiln_stream *stream, size_t bytes, void **memory);
/* Waits for the stream's work first. Takes NULL for `memory`. */
kiln_status kiln_free(kiln_stream *stream, void *memory);
/* Both follow the stream's earlier work, and are complete on return. A download is a synchronisation. */
kiln_status kiln_upload(kiln_stream *stream, void *memory, const void *host, size_t bytes);
kiln_status kiln_download(kiln_stream *stream, void *host, const void *memory, size_t bytes);

/* The source of kernels' workspace. `allocate` returns device memory aligned to KILN_ALIGNMENT, or NULL. `release` is
 * called while launches that use the memory may still be queued: only later work on the same stream may reuse it. */
typedef struct {
    void *(*allocate)(void *context, kiln_stream *stream, size_t bytes);
    void (*release)(void *context, kiln_stream *stream, void *memory, size_t bytes);
    void *context;
} kiln_allocator;

/* Copies the allocator; NULL restores the default. No other thread may be calling a kernel on the stream. */
kiln_status kiln_set_allocator(kiln_stream *stream, const kiln_allocator *allocator);

/* The bits of 16-bit floats. Conversions round to nearest, ties to even. */
typedef uint16_t kiln_f16;
typedef uint16_t kiln_bf16;

kiln_f16 kiln_to_f16(double value);
kiln_bf16 kiln_to_bf16(double value);
float kiln_from_f16(kiln_f16 bits);
float kiln_from_bf16(kiln_bf16 bits);

/* ---- Descriptors ------------------------------------------------------------------------------------------------ */

/* Generated code states the version that it was written for, and libkiln reads no field of a later one. */
enum { KILN_ABI_VERSION = 1, KILN_MAX_RANK = 8 };

typedef enum {
    KILN_BOOL = 0,
    KILN_I8 = 1,
    KILN_I16 = 2,
    KILN_I32 = 3,
    KILN_I64 = 4,
    KILN_U8 = 5,
    KILN_U16 = 6,
    KILN_U32 = 7,
    KILN_U64 = 8,
    KILN_F16 = 9,
    KILN_BF16 = 10,
    KILN_F32 = 11,
    KILN_F64 = 12
} kiln_type;

typedef enum { KILN_SCALAR = 0, KILN_STRIDE = 1, KILN_DIMENSION = 2, KILN_GENERIC = 3, KILN_ARRAY = 4 } kiln_role;
typedef enum { KILN_IN = 0, KILN_OUT = 1, KILN_INOUT = 2 } kiln_access;
/* The kinds of machine code. Each is a bit. */
typedef enum { KILN_CODE_CPU = 1, KILN_CODE_SM_80 = 2, KILN_CODE_SM_90A = 4, KILN_CODE_METAL = 8 } kiln_code;

typedef struct {
    const char *name;
    kiln_role role;
    kiln_type type; /* Of an array, its element's. */
    kiln_access access;
    int rank;
    bool strided; /* Its strides are the next `rank` parameters. */
    bool fixed;   /* It takes only the values that the function's alternatives list. */
} kiln_parameter;

/* One combination of values of the `fixed` parameters. */
typedef struct {
    const int64_t *values;
    /* Gives the size of each axis of each array in turn, from the other arguments. INT64_MIN stands for an overflow. */
    void (*sizes)(const uint64_t *arguments, int64_t *sizes);
} kiln_alternative;

/* The device code of one launch. */
typedef struct {
    int abi_version;
    kiln_code code;
    const char *symbol;
    const char *description;
    const char *text; /* For a GPU. */
    void (*run)(const uint64_t *slots, int64_t first_block, int64_t end_block);
    int threads, cluster;
    int64_t scratch_bytes; /* A block's shared memory; on the CPU, its stack. */
    int num_slots;
    const char *const *faults; /* Each check's message. */
    void *loaded;              /* Belongs to libkiln. */
    const int *array_slots;    /* Only with KILN_CODE_METAL: the slots that hold addresses, then -1. */
} kiln_kernel;

/* The C function F is described by `kiln_function_F`. */
typedef struct {
    int abi_version;
    const char *name;        /* The C function's. */
    const char *kernel_name; /* The source's. */
    int num_parameters;      /* Without the stream. */
    const kiln_parameter *parameters;
    /* Calls the C function. An argument is an array's address, or a scalar in its low bytes. */
    kiln_status (*call)(kiln_stream *stream, const uint64_t *arguments);
    int num_alternatives;
    const kiln_alternative *alternatives;
    const int *size_inputs; /* For each axis of each array in turn: the parameters its size depends on, then -1. */
    unsigned codes;         /* The kinds of code that were built. */
    int num_kernels;
    kiln_kernel *const *kernels;
} kiln_function;

/* The functions of NAME.c are listed by `kiln_file_NAME`. */
typedef struct {
    int abi_version;
    int num_functions;
    const kiln_function *const *functions;
} kiln_file;

/* The kinds of code that the stream's device runs. */
unsigned kiln_stream_codes(const kiln_stream *stream);
/* Loads a kernel, if its code runs on the stream's device. Gives a thread's registers and bytes of local memory. */
kiln_status kiln_kernel_resources(kiln_stream *stream, kiln_kernel *kernel, int *registers, int *local_bytes);

/* ---- DLPack ----------------------------------------------------------------------------------------------------- */

typedef enum {
    KILN_ABSENT = 0,
    KILN_INTEGER = 1, /* Also a bool. For a u64 parameter, its bits. */
    KILN_REAL = 2,
    KILN_TENSOR = 3,        /* A DLTensor. */
    KILN_MANAGED_TENSOR = 4 /* A DLManagedTensorVersioned, which stays the caller's. */
} kiln_value_kind;

typedef struct {
    kiln_value_kind kind;
    union {
        int64_t integer;
        double real;
        const void *tensor;
    } as;
} kiln_value;

/* Calls a function with values for its first `count` parameters. Strides are absent, and so may be the dimensions and
 * generics that follow from the tensors' shapes. Nothing is copied or converted. */
kiln_status kiln_call(kiln_stream *stream, const kiln_function *function, const kiln_value *values, int count);
/* The same, but `out` arrays may be absent and nothing runs: shapes[n] becomes the shape of each array parameter n.
 * With a NULL stream, tensors may be on any device. */
kiln_status kiln_infer_shapes(kiln_stream *stream, const kiln_function *function, const kiln_value *values, int count,
                              int64_t (*shapes)[KILN_MAX_RANK]);

/* ---- For generated code ----------------------------------------------------------------------------------------- */

/* The message with which code from `kiln build --for` refuses a call that needs other code. */
#define KILN_BUILT_FOR_OTHER_CALLS "this call needs a variant that `kiln build --for` has left out"

/* A launch's slots start with these, which libkiln fills. */
enum { KILN_HEADER_SLOTS = 3 };

/* Start one as zeros. */
typedef struct {
    void *memory;
    size_t bytes;
} kiln_workspace;

enum { KILN_MAX_MAP_RANK = 5 };

/* An array that a GPU's copy engine moves a box at a time. */
typedef struct {
    const void *address;
    int element_bytes, rank;
    int64_t sizes[KILN_MAX_MAP_RANK];
    const int64_t *strides; /* In elements; NULL if it is dense. */
    int64_t box[KILN_MAX_MAP_RANK];
    int swizzle_bytes;
} kiln_tensor_map;

/* Checks a call's arguments, and picks the best of the function's codes for the stream. */
kiln_status kiln_validate(kiln_stream *stream, const kiln_function *function, const uint64_t *arguments,
                          kiln_code *code);
kiln_status kiln_refuse(kiln_stream *stream, const char *message);
/* Keeps a fault for the next synchronisation. The message is not copied. */
void kiln_record_fault(kiln_stream *stream, const char *message);
/* Makes the workspace large enough for an array. Its contents may be lost. */
kiln_status kiln_reserve(kiln_stream *stream, kiln_workspace *workspace, const char *name, kiln_type type, int rank,
                         const int64_t *sizes);
void kiln_release(kiln_stream *stream, kiln_workspace *workspace);
/* `blocks` counts clusters, if the kernel has them. */
kiln_status kiln_launch(kiln_stream *stream, kiln_kernel *kernel, int64_t blocks, uint64_t *slots);
kiln_status kiln_launch_with_maps(kiln_stream *stream, const kiln_tensor_map *maps, int num_maps, kiln_kernel *kernel,
                                  int64_t blocks, uint64_t *slots);

#ifdef __cplusplus
}
#endif

#endif
