/* The CPU device. A launch is complete when it returns, so there is never anything to wait for. */
#include "runtime/pool.h"

#include <fenv.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Stands KILN_ALIGNMENT bytes before the workspace that it describes. */
typedef struct Block {
    size_t bytes;
    struct Block *next;
} Block;

typedef struct {
    uint64_t fault_word;
    char name[32];
    struct timespec timer_start;
    pthread_mutex_t cache_lock;
    Block *cache; // Released workspace, whose pages stay mapped for the next call.
} CpuStream;

static long count_usable_cores(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

static kiln_status choose_threads(kiln_stream *stream) {
    const char *setting = getenv("KILN_THREADS");
    if (!setting || !*setting) {
        long cores = count_usable_cores();
        stream->processors = cores < 1 ? 1 : cores > POOL_MAX_THREADS ? POOL_MAX_THREADS : cores;
        return KILN_OK;
    }
    char *end;
    stream->processors = strtol(setting, &end, 10);
    if (*end || stream->processors < 1 || stream->processors > POOL_MAX_THREADS)
        return kiln_fail(stream, KILN_REFUSED, "KILN_THREADS is '%s', but must be a number from 1 to %d", setting,
                         POOL_MAX_THREADS);
    return KILN_OK;
}

static kiln_status cpu_open(kiln_stream *stream, int index) {
    (void)index;
    kiln_status status = choose_threads(stream);
    if (status)
        return status;
    CpuStream *cpu = calloc(1, sizeof *cpu);
    if (!cpu)
        return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of host memory");
    snprintf(cpu->name, sizeof cpu->name, "CPU, %d thread%s", (int)stream->processors,
             stream->processors == 1 ? "" : "s");
    pthread_mutex_init(&cpu->cache_lock, NULL);
    kiln_pool_retain();
    stream->ops = &kiln_cpu_ops;
    stream->device = KILN_CPU;
    stream->name = cpu->name;
    stream->codes = KILN_CODE_CPU;
    stream->fault_word = &cpu->fault_word;
    stream->state = cpu;
    return KILN_OK;
}

static void empty_cache(CpuStream *cpu) {
    while (cpu->cache) {
        Block *block = cpu->cache;
        cpu->cache = block->next;
        free(block);
    }
}

static void cpu_close(kiln_stream *stream) {
    CpuStream *cpu = stream->state;
    kiln_pool_release();
    empty_cache(cpu);
    pthread_mutex_destroy(&cpu->cache_lock);
    free(cpu);
}

static kiln_status cpu_wait(kiln_stream *stream) {
    (void)stream;
    return KILN_OK;
}

static kiln_status cpu_allocate(kiln_stream *stream, size_t bytes, void **memory) {
    if (posix_memalign(memory, KILN_ALIGNMENT, bytes) == 0)
        return KILN_OK;
    *memory = NULL;
    return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
}

static kiln_status cpu_release(kiln_stream *stream, void *memory) {
    (void)stream;
    free(memory);
    return KILN_OK;
}

static kiln_status cpu_copy(kiln_stream *stream, void *to, const void *from, size_t bytes) {
    (void)stream;
    memmove(to, from, bytes);
    return KILN_OK;
}

/* The smallest that is large enough. If there is none the others are freed, which bounds the cache. */
static Block *take_cached(CpuStream *cpu, size_t bytes) {
    pthread_mutex_lock(&cpu->cache_lock);
    Block **best = NULL;
    for (Block **link = &cpu->cache; *link; link = &(*link)->next)
        if ((*link)->bytes >= bytes && (!best || (*link)->bytes < (*best)->bytes))
            best = link;
    Block *block = best ? *best : NULL;
    if (block)
        *best = block->next;
    else
        empty_cache(cpu);
    pthread_mutex_unlock(&cpu->cache_lock);
    return block;
}

static kiln_status cpu_allocate_workspace(kiln_stream *stream, size_t bytes, void **memory) {
    void *block = take_cached(stream->state, bytes);
    if (!block) {
        if (posix_memalign(&block, KILN_ALIGNMENT, KILN_ALIGNMENT + bytes))
            return kiln_fail(stream, KILN_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes of workspace",
                             bytes);
        *(Block *)block = (Block){.bytes = bytes};
    }
    *memory = (char *)block + KILN_ALIGNMENT;
    return KILN_OK;
}

static void cpu_release_workspace(kiln_stream *stream, void *memory) {
    CpuStream *cpu = stream->state;
    Block *block = (Block *)((char *)memory - KILN_ALIGNMENT);
    pthread_mutex_lock(&cpu->cache_lock);
    block->next = cpu->cache;
    cpu->cache = block;
    pthread_mutex_unlock(&cpu->cache_lock);
}

static kiln_status cpu_launch(kiln_stream *stream, kiln_kernel *kernel, int64_t blocks, const Parameters *parameters) {
    // The caller may round another way, or flush subnormals. Workers inherit this setting as they start, so a result
    // does not depend on the thread that computes it.
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    bool ran = kiln_pool_run(kernel, parameters->slots, blocks, (int)stream->processors);
    fesetenv(&callers);
    return ran ? KILN_OK : kiln_fail(stream, KILN_OUT_OF_MEMORY, "cannot start a thread to run the kernel");
}

static kiln_status cpu_resources(kiln_stream *stream, kiln_kernel *kernel, int *registers, int *local_bytes) {
    (void)stream;
    *registers = 0;
    *local_bytes = (int)kernel->scratch_bytes;
    return KILN_OK;
}

static kiln_status cpu_start_timer(kiln_stream *stream) {
    clock_gettime(CLOCK_MONOTONIC, &((CpuStream *)stream->state)->timer_start);
    return KILN_OK;
}

static kiln_status cpu_stop_timer(kiln_stream *stream, double *seconds) {
    struct timespec start = ((CpuStream *)stream->state)->timer_start, now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *seconds = (double)(now.tv_sec - start.tv_sec) + 1e-9 * (double)(now.tv_nsec - start.tv_nsec);
    return KILN_OK;
}

const DeviceOps kiln_cpu_ops = {
    .open = cpu_open,
    .close = cpu_close,
    .wait = cpu_wait,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .upload = cpu_copy,
    .download = cpu_copy,
    .allocate_workspace = cpu_allocate_workspace,
    .release_workspace = cpu_release_workspace,
    .launch = cpu_launch,
    .resources = cpu_resources,
    .start_timer = cpu_start_timer,
    .stop_timer = cpu_stop_timer,
};
