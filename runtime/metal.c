/* The Metal device. Each launch is one command buffer, committed at once; Metal's hazard tracking orders them.
 * codegen/metal/metal.h is the kernel's side of the bindings. */
#include "runtime/metal_buffers.h"
#include "runtime/metal_pipelines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_SLOTS, BUFFER_FAULT, BUFFER_FIRST_ARRAY };
enum {
    MAX_IN_FLIGHT = 32, // Below the 64 command buffers at which a queue blocks.
    MAX_SPARES = 8,
    ASSUMED_CORES = 16, // Metal does not tell.
};

/* Metal has no 64-bit atomics, so the thread that first sets `claimed` writes the site. */
typedef struct {
    uint64_t site;
    uint32_t claimed;
} Fault;

typedef struct {
    Object device, queue;
    Fault *fault;
    char name[128];
    pthread_mutex_t lock; // Guards the rest.
    MetalPipeline *pipelines;
    bool layout_is_tested;
    Object in_flight[MAX_IN_FLIGHT]; // A ring of command buffers.
    uint64_t committed, retired;
    char failure[2048];           // Of the first that failed since the last wait.
    double first_start, last_end; // By the GPU's clock, of those that ran since the timer started.
    void *spares[MAX_SPARES];     // Released workspace.
} MetalStream;

typedef struct {
    MetalStream *metal;
    Object pool;
} Entry;

static Entry enter(const kiln_stream *stream) {
    MetalStream *metal = stream->state;
    pthread_mutex_lock(&metal->lock);
    return (Entry){metal, metal_pool_begin()};
}

static kiln_status leave(Entry entry, kiln_status status) {
    metal_pool_end(entry.pool);
    pthread_mutex_unlock(&entry.metal->lock);
    return status;
}

// ---- Waiting

static void retire_oldest(MetalStream *metal) {
    Object commands = metal->in_flight[metal->retired++ % MAX_IN_FLIGHT];
    SEND(void, commands, "waitUntilCompleted");
    if (SEND(unsigned long, commands, "status") != METAL_STATUS_COMPLETED && !metal->failure[0])
        snprintf(metal->failure, sizeof metal->failure, "a Metal command buffer failed: %s",
                 metal_error_text(SEND(Object, commands, "error")));
    if (metal->first_start == 0)
        metal->first_start = SEND(double, commands, "GPUStartTime");
    metal->last_end = SEND(double, commands, "GPUEndTime");
    metal_release(commands);
}

static kiln_status retire_all(kiln_stream *stream, MetalStream *metal) {
    while (metal->retired < metal->committed)
        retire_oldest(metal);
    metal->fault->claimed = 0;
    kiln_status status = metal->failure[0] ? kiln_fail(stream, KILN_DEVICE_ERROR, "%s", metal->failure) : KILN_OK;
    metal->failure[0] = '\0';
    return status;
}

static kiln_status metal_wait(kiln_stream *stream) {
    Entry entry = enter(stream);
    return leave(entry, retire_all(stream, entry.metal));
}

// ---- Opening and closing

/* Either call may find nothing where the other finds the GPU. */
static kiln_status find_device(kiln_stream *stream, int index, Object *device) {
    *device = index == 0 ? kiln_metal.default_device() : NULL;
    if (*device)
        return KILN_OK;
    Object all = kiln_metal.all_devices();
    unsigned long count = SEND(unsigned long, all, "count");
    if ((unsigned long)index < count)
        *device = SEND(Object, SENDER(Object, unsigned long)(all, SELECTOR("objectAtIndex:"), index), "retain");
    metal_release(all);
    if (count == 0)
        return kiln_fail(stream, KILN_UNAVAILABLE, "Metal found no GPU");
    return *device ? KILN_OK : kiln_fail(stream, KILN_REFUSED, "there is no GPU %d: Metal found %lu", index, count);
}

static kiln_status acquire(kiln_stream *stream, MetalStream *metal, int index) {
    kiln_status status = find_device(stream, index, &metal->device);
    if (status)
        return status;
    const char *name = SEND(const char *, SEND(Object, metal->device, "name"), "UTF8String");
    snprintf(metal->name, sizeof metal->name, "%s", name ? name : "GPU");
    if (!SENDER(bool, long)(metal->device, SELECTOR("supportsFamily:"), METAL_FAMILY_APPLE7))
        return kiln_fail(stream, KILN_UNAVAILABLE, "this GPU (%s) is too old: Kiln needs an Apple M1 or later",
                         metal->name);
    metal->queue = SEND(Object, metal->device, "newCommandQueue");
    if (!metal->queue)
        return kiln_fail(stream, KILN_DEVICE_ERROR, "cannot create a Metal command queue");
    return kiln_metal_allocate(stream, metal->device, sizeof(Fault), (void **)&metal->fault);
}

static void destroy(MetalStream *metal) {
    for (int i = 0; i < MAX_SPARES; i++)
        kiln_metal_free(metal->spares[i]);
    kiln_metal_free(metal->fault);
    kiln_metal_release_pipelines(metal->pipelines);
    metal_release(metal->queue);
    metal_release(metal->device);
    pthread_mutex_destroy(&metal->lock);
    free(metal);
}

static kiln_status metal_open(kiln_stream *stream, int index) {
    kiln_status status = kiln_metal_load_framework(stream);
    if (status)
        return status;
    MetalStream *metal = calloc(1, sizeof *metal);
    if (!metal)
        return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of host memory");
    pthread_mutex_init(&metal->lock, NULL);
    Object pool = metal_pool_begin();
    status = acquire(stream, metal, index);
    metal_pool_end(pool);
    if (status) {
        destroy(metal);
        return status;
    }
    *metal->fault = (Fault){0};
    stream->ops = &kiln_metal_ops;
    stream->device = KILN_METAL;
    stream->index = index;
    stream->name = metal->name;
    stream->processors = ASSUMED_CORES;
    stream->codes = KILN_CODE_METAL;
    stream->fault_word = &metal->fault->site;
    stream->state = metal;
    return KILN_OK;
}

static void metal_close(kiln_stream *stream) {
    metal_wait(stream);
    Object pool = metal_pool_begin();
    destroy(stream->state);
    metal_pool_end(pool);
}

// ---- Memory

static kiln_status metal_allocate(kiln_stream *stream, size_t bytes, void **memory) {
    Entry entry = enter(stream);
    return leave(entry, kiln_metal_allocate(stream, entry.metal->device, bytes, memory));
}

static kiln_status metal_free(kiln_stream *stream, void *memory) {
    return kiln_metal_free(memory) ? KILN_OK
                                   : kiln_fail(stream, KILN_REFUSED, "kiln_free: %p is not from kiln_alloc", memory);
}

static kiln_status metal_copy(kiln_stream *stream, void *to, const void *from, size_t bytes) {
    kiln_status status = metal_wait(stream);
    if (!status)
        memmove(to, from, bytes);
    return status;
}

static size_t spare_bytes(const void *spare) { return kiln_metal_find_buffer((uintptr_t)spare).bytes; }

/* The spare that is nearest to this size from above; -1 if all are smaller. An empty place has size 0. */
static int least_spare(const MetalStream *metal, size_t bytes) {
    int best = -1;
    for (int i = 0; i < MAX_SPARES; i++)
        if (spare_bytes(metal->spares[i]) >= bytes &&
            (best < 0 || spare_bytes(metal->spares[i]) < spare_bytes(metal->spares[best])))
            best = i;
    return best;
}

static kiln_status metal_allocate_workspace(kiln_stream *stream, size_t bytes, void **memory) {
    Entry entry = enter(stream);
    int spare = least_spare(entry.metal, bytes);
    if (spare < 0)
        return leave(entry, kiln_metal_allocate(stream, entry.metal->device, bytes, memory));
    *memory = entry.metal->spares[spare];
    entry.metal->spares[spare] = NULL;
    return leave(entry, KILN_OK);
}

static void metal_release_workspace(kiln_stream *stream, void *memory) {
    Entry entry = enter(stream);
    void **place = &entry.metal->spares[least_spare(entry.metal, 0)];
    kiln_metal_free(*place);
    *place = memory;
    leave(entry, KILN_OK);
}

// ---- Kernels

/* Gives the address's offset in the buffer. */
static uint64_t bind_buffer(Object encoder, int index, uintptr_t address) {
    MetalBuffer found = kiln_metal_find_buffer(address);
    SENDER(void, Object, unsigned long, unsigned long)(encoder, SELECTOR("setBuffer:offset:atIndex:"), found.buffer, 0,
                                                       (unsigned long)index);
    return address - found.start;
}

static kiln_status check_arrays(kiln_stream *stream, const kiln_kernel *kernel, const uint64_t *slots) {
    for (const int *slot = kernel->array_slots; *slot >= 0; slot++)
        if (slots[*slot] && !kiln_metal_find_buffer(slots[*slot]).buffer)
            return kiln_fail(stream, KILN_REFUSED,
                             "%s: the array at %p is not in memory from kiln_alloc, as Metal needs", kernel->symbol,
                             (void *)(uintptr_t)slots[*slot]);
    return KILN_OK;
}

/* Buffers are bound whole, since a negative stride reaches below an array's address. An empty array may be null, which
 * Metal cannot bind, so it gets the fault's buffer. */
static void bind_arrays(const MetalStream *metal, Object encoder, const kiln_kernel *kernel, uint64_t *slots) {
    bind_buffer(encoder, BUFFER_FAULT, (uintptr_t)metal->fault);
    for (int i = 0; kernel->array_slots[i] >= 0; i++) {
        uint64_t *slot = &slots[kernel->array_slots[i]];
        *slot = bind_buffer(encoder, BUFFER_FIRST_ARRAY + i, *slot ? *slot : (uintptr_t)metal->fault);
    }
}

/* A thread's position in the grid must fit in 32 bits. */
static void dispatch_in_parts(Object encoder, const kiln_kernel *kernel, int64_t blocks, uint64_t *slots) {
    int64_t most = UINT32_MAX / kernel->threads;
    for (int64_t first = 0, count; first < blocks; first += count) {
        count = blocks - first < most ? blocks - first : most;
        slots[KILN_SLOT_FIRST_BLOCK] = (uint64_t)first;
        SENDER(void, const void *, unsigned long, unsigned long)(encoder, SELECTOR("setBytes:length:atIndex:"), slots,
                                                                 sizeof *slots * (size_t)kernel->num_slots,
                                                                 BUFFER_SLOTS);
        SENDER(void, MetalSize, MetalSize)(encoder, SELECTOR("dispatchThreadgroups:threadsPerThreadgroup:"),
                                           (MetalSize){(unsigned long)count, 1, 1},
                                           (MetalSize){(unsigned long)kernel->threads, 1, 1});
    }
}

static kiln_status submit(kiln_stream *stream, const kiln_kernel *kernel, Object pipeline, int64_t blocks,
                          uint64_t *slots) {
    MetalStream *metal = stream->state;
    if (metal->committed - metal->retired == MAX_IN_FLIGHT)
        retire_oldest(metal);
    Object commands = SEND(Object, metal->queue, "commandBuffer");
    Object encoder = SEND(Object, commands, "computeCommandEncoder");
    if (!encoder)
        return kiln_fail(stream, KILN_DEVICE_ERROR, "cannot create a Metal command buffer");
    SENDER(void, Object)(encoder, SELECTOR("setComputePipelineState:"), pipeline);
    bind_arrays(metal, encoder, kernel, slots);
    dispatch_in_parts(encoder, kernel, blocks, slots);
    SEND(void, encoder, "endEncoding");
    SEND(void, commands, "commit");
    metal->in_flight[metal->committed++ % MAX_IN_FLIGHT] = SEND(Object, commands, "retain");
    return KILN_OK;
}

static kiln_status run_layout_test(kiln_stream *stream, MetalStream *metal, uint32_t *differs) {
    const MetalPipeline *test = NULL;
    uint64_t slots[KILN_HEADER_SLOTS + 1] = {[KILN_HEADER_SLOTS] = (uintptr_t)differs};
    *differs = 0;
    kiln_status status =
        kiln_metal_find_pipeline(stream, metal->device, &metal->pipelines, &kiln_metal_layout_test, &test);
    status = status ? status : submit(stream, &kiln_metal_layout_test, test->state, 1, slots);
    status = status ? status : retire_all(stream, metal);
    if (status || !*differs)
        return status;
    return kiln_fail(stream, KILN_UNAVAILABLE,
                     "this device (%s) lays simdgroup matrices out in a way that Kiln does not know", stream->name);
}

static kiln_status prepare(kiln_stream *stream, MetalStream *metal, kiln_kernel *kernel,
                           const MetalPipeline **pipeline) {
    kiln_status status = kiln_metal_find_pipeline(stream, metal->device, &metal->pipelines, kernel, pipeline);
    if (status || !(*pipeline)->assumes_layout || metal->layout_is_tested)
        return status;
    void *differs = NULL;
    status = kiln_metal_allocate(stream, metal->device, sizeof(uint32_t), &differs);
    status = status ? status : run_layout_test(stream, metal, differs);
    kiln_metal_free(differs);
    metal->layout_is_tested = status == KILN_OK;
    return status;
}

static kiln_status metal_launch(kiln_stream *stream, kiln_kernel *kernel, int64_t blocks,
                                const Parameters *parameters) {
    uint64_t *slots = parameters->slots;
    kiln_status status = check_arrays(stream, kernel, slots);
    if (status)
        return status;
    Entry entry = enter(stream);
    const MetalPipeline *pipeline = NULL;
    status = prepare(stream, entry.metal, kernel, &pipeline);
    return leave(entry, status ? status : submit(stream, kernel, pipeline->state, blocks, slots));
}

/* Metal tells neither figure. */
static kiln_status metal_resources(kiln_stream *stream, kiln_kernel *kernel, int *registers, int *local_bytes) {
    *registers = *local_bytes = 0;
    Entry entry = enter(stream);
    const MetalPipeline *pipeline = NULL;
    return leave(entry, prepare(stream, entry.metal, kernel, &pipeline));
}

// ---- Timing

static kiln_status metal_start_timer(kiln_stream *stream) {
    Entry entry = enter(stream);
    kiln_status status = retire_all(stream, entry.metal);
    entry.metal->first_start = entry.metal->last_end = 0;
    return leave(entry, status);
}

static kiln_status metal_stop_timer(kiln_stream *stream, double *seconds) {
    Entry entry = enter(stream);
    kiln_status status = retire_all(stream, entry.metal);
    *seconds = entry.metal->last_end - entry.metal->first_start;
    return leave(entry, status);
}

const DeviceOps kiln_metal_ops = {
    .open = metal_open,
    .close = metal_close,
    .wait = metal_wait,
    .allocate = metal_allocate,
    .release = metal_free,
    .upload = metal_copy,
    .download = metal_copy,
    .allocate_workspace = metal_allocate_workspace,
    .release_workspace = metal_release_workspace,
    .launch = metal_launch,
    .resources = metal_resources,
    .start_timer = metal_start_timer,
    .stop_timer = metal_stop_timer,
};
