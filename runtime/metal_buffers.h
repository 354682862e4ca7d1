/* Metal binds buffers, and the C interface passes addresses. An Apple GPU shares the CPU's memory, so an address is
 * that of a buffer's contents, and one table for all streams leads back from it to the buffer and an offset. */
#pragma once

#include "runtime/metal_framework.h"

#pragma GCC visibility push(hidden)

typedef struct {
    Object buffer;
    uintptr_t start;
    size_t bytes;
} MetalBuffer;

kiln_status kiln_metal_allocate(kiln_stream *stream, Object device, size_t bytes, void **memory);
/* Queued work keeps the buffer alive. False if no buffer starts there. */
bool kiln_metal_free(void *memory);
/* The last buffer that holds the address or ends at it. Its `buffer` is NULL if there is none. */
MetalBuffer kiln_metal_find_buffer(uintptr_t address);

#pragma GCC visibility pop
