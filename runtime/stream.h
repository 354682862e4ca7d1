/* A stream, and what each device must provide for it. */
#pragma once

#include "runtime/kiln.h"

#include <pthread.h>

#pragma GCC visibility push(hidden)

/* The header of a launch's slots. codegen/target/launch.h is the kernel's side of this. */
enum { KILN_SLOT_FAULT, KILN_SLOT_SITES, KILN_SLOT_FIRST_BLOCK };

/* What a kernel takes. */
typedef struct {
    uint64_t *slots;
    const kiln_tensor_map *maps;
    int num_maps;
} Parameters;

/* Arguments have been checked, and no size is 0. */
typedef struct {
    /* Sets the stream's fields down to `state`. After a failure, `close` is not called. */
    kiln_status (*open)(kiln_stream *stream, int index);
    void (*close)(kiln_stream *stream);
    kiln_status (*wait)(kiln_stream *stream);
    kiln_status (*allocate)(kiln_stream *stream, size_t bytes, void **memory);
    kiln_status (*release)(kiln_stream *stream, void *memory);
    /* A copy may be left in the queue. */
    kiln_status (*upload)(kiln_stream *stream, void *memory, const void *host, size_t bytes);
    kiln_status (*download)(kiln_stream *stream, void *host, const void *memory, size_t bytes);
    kiln_status (*allocate_workspace)(kiln_stream *stream, size_t bytes, void **memory);
    void (*release_workspace)(kiln_stream *stream, void *memory);
    kiln_status (*launch)(kiln_stream *stream, kiln_kernel *kernel, int64_t blocks, const Parameters *parameters);
    kiln_status (*resources)(kiln_stream *stream, kiln_kernel *kernel, int *registers, int *local_bytes);
    kiln_status (*start_timer)(kiln_stream *stream);
    kiln_status (*stop_timer)(kiln_stream *stream, double *seconds);
} DeviceOps;

extern const DeviceOps kiln_cpu_ops, kiln_cuda_ops, kiln_metal_ops;

/* In place of `open`. */
kiln_status kiln_cuda_borrow(kiln_stream *stream, void *cuda_stream);
kiln_status kiln_cuda_borrow_on(kiln_stream *stream, int index, void *cuda_stream);
/* Waits for every stream of this one's context. A borrowed stream may have been destroyed by then. */
kiln_status kiln_cuda_wait_for_context(kiln_stream *stream);
/* Reports and forgets one of the faults so far, without waiting for more. */
kiln_status kiln_take_fault(kiln_stream *stream);

/* Messages are cut to this, which holds the longest path and a sentence. A fixed buffer lets a failed allocation be
 * reported. */
enum { MESSAGE_BYTES = 5120 };

/* A thread's own copy of a stream's message, which it can read while another thread fails. */
typedef struct MessageCopy {
    pthread_t reader;
    struct MessageCopy *next;
    char message[MESSAGE_BYTES];
} MessageCopy;

/* Each library from `kiln build --shared` has its own libkiln, and one may be handed another's stream. So a call
 * reaches a device's state only through `ops`, and new fields go at the end. */
struct kiln_stream {
    const DeviceOps *ops;
    kiln_device device;
    int index;
    const char *name;
    int64_t processors;
    unsigned codes;       // The kinds that the device runs. A higher bit is better.
    uint64_t *fault_word; // Host memory that kernels write at the same address.
    void *handle;         // The driver's own stream.
    void *state;

    const char *host_fault;
    kiln_allocator allocator; // Zeros for the device's own.
    bool timing;
    pthread_mutex_t message_lock;
    char message[MESSAGE_BYTES];
    MessageCopy *copies;
};

/* Sets the message of the stream, or with NULL of the thread, and returns `status`. */
__attribute__((cold, format(printf, 3, 4))) kiln_status kiln_fail(kiln_stream *stream, kiln_status status,
                                                                  const char *format, ...);
kiln_status kiln_refuse_null_stream(void);

#pragma GCC visibility pop
