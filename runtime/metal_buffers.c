#include "runtime/metal_buffers.h"

#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MetalBuffer *table; // In order of address.
static size_t count;

static size_t count_starting_by(uintptr_t address) {
    size_t lo = 0, hi = count;
    while (lo < hi) {
        size_t middle = (lo + hi) / 2;
        if (table[middle].start <= address)
            lo = middle + 1;
        else
            hi = middle;
    }
    return lo;
}

static bool insert(MetalBuffer entry) {
    pthread_mutex_lock(&lock);
    MetalBuffer *grown = realloc(table, (count + 1) * sizeof *table);
    if (grown) {
        table = grown;
        size_t at = count_starting_by(entry.start);
        memmove(&table[at + 1], &table[at], (count++ - at) * sizeof *table);
        table[at] = entry;
    }
    pthread_mutex_unlock(&lock);
    return grown != NULL;
}

kiln_status kiln_metal_allocate(kiln_stream *stream, Object device, size_t bytes, void **memory) {
    Object buffer = NULL;
    if (bytes <= SEND(unsigned long, device, "maxBufferLength"))
        buffer = SENDER(Object, unsigned long, unsigned long)(device, SELECTOR("newBufferWithLength:options:"), bytes,
                                                              METAL_STORAGE_SHARED);
    void *contents = SEND(void *, buffer, "contents");
    bool is_aligned = (uintptr_t)contents % KILN_ALIGNMENT == 0;
    if (contents && is_aligned && insert((MetalBuffer){buffer, (uintptr_t)contents, bytes})) {
        *memory = contents;
        return KILN_OK;
    }
    metal_release(buffer);
    if (!is_aligned)
        return kiln_fail(stream, KILN_DEVICE_ERROR, "Metal gave a buffer that is not aligned to %d bytes",
                         KILN_ALIGNMENT);
    return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of GPU memory: cannot allocate %zu bytes", bytes);
}

bool kiln_metal_free(void *memory) {
    pthread_mutex_lock(&lock);
    size_t after = count_starting_by((uintptr_t)memory);
    bool found = after > 0 && table[after - 1].start == (uintptr_t)memory;
    if (found) {
        metal_release(table[after - 1].buffer);
        memmove(&table[after - 1], &table[after], (count-- - after) * sizeof *table);
    }
    if (count == 0) {
        free(table);
        table = NULL;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

MetalBuffer kiln_metal_find_buffer(uintptr_t address) {
    pthread_mutex_lock(&lock);
    size_t after = count_starting_by(address);
    MetalBuffer found = after > 0 ? table[after - 1] : (MetalBuffer){0};
    pthread_mutex_unlock(&lock);
    return address - found.start <= found.bytes ? found : (MetalBuffer){0};
}
