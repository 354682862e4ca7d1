#include "python/native/streams.h"

#include "runtime/stream.h"

#include <stdlib.h>

typedef struct Entry {
    int gpu;
    uintptr_t key;
    kiln_stream *stream;
    struct Entry *next;
} Entry;

/* It only grows, at its head, so readers take no lock. Two threads that race to add a stream both add it. */
static Entry *entries;

static Entry *first_entry(void) { return __atomic_load_n(&entries, __ATOMIC_ACQUIRE); }

kiln_status streams_find(int gpu, void *handle, kiln_stream **stream) {
    uintptr_t key = gpu == ON_CPU ? (uintptr_t)pthread_self() : (uintptr_t)handle;
    for (const Entry *entry = first_entry(); entry; entry = entry->next)
        if (entry->gpu == gpu && entry->key == key) {
            *stream = entry->stream;
            return KILN_OK;
        }
    *stream = NULL;
    Entry *entry = malloc(sizeof *entry);
    if (!entry)
        return kiln_fail(NULL, KILN_OUT_OF_MEMORY, "out of host memory");
    kiln_status status = gpu == ON_CPU ? kiln_open(KILN_CPU, 0, stream) : kiln_from_cuda_on(gpu, handle, stream);
    if (status) {
        free(entry);
        return status;
    }
    *entry = (Entry){.gpu = gpu, .key = key, .stream = *stream};
    while (!__atomic_compare_exchange_n(&entries, &entry->next, entry, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        continue;
    return KILN_OK;
}

kiln_status streams_call(kiln_stream *stream, const kiln_function *function, const kiln_value *values, int count) {
    // The faulty kernel may still be running, and waiting for it has its fault reported only once.
    kiln_status status = __atomic_load_n(stream->fault_word, __ATOMIC_RELAXED) ? kiln_sync(stream) : KILN_OK;
    if (!status)
        status = kiln_call(stream, function, values, count);
    if (!status && (stream->device == KILN_CPU || __atomic_load_n(&stream->host_fault, __ATOMIC_RELAXED)))
        status = kiln_sync(stream);
    return status;
}

kiln_status streams_synchronize(kiln_stream **failed) {
    kiln_status status = KILN_OK;
    for (const Entry *entry = first_entry(); entry && !status; entry = entry->next) {
        if (entry->gpu == ON_CPU)
            continue;
        *failed = entry->stream;
        status = kiln_cuda_wait_for_context(entry->stream);
        if (!status)
            status = kiln_take_fault(entry->stream);
    }
    return status;
}
