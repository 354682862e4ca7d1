/* A simdgroup runs as far as it can before the next one starts, and so does each of its lanes. That is the schedule
 * under which a missing barrier does most harm. Hooks carry no context, so one dispatch runs at a time. */
#include "stand_in/dispatch.h"

#include "stand_in/machine.h"
#include "stand_in/races.h"
#include "stand_in/settings.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    STACK_BYTES = 2 << 20, // Unoptimised code keeps every value in its frame.
    STACK_STAGGER = 320,   // Keeps the threads' frames out of each other's cache sets.
    MAX_GATHERED_BYTES = 16,
    GARBAGE = 0xa5,
};

typedef enum { STOP_GATHER, STOP_SIMD_BARRIER, STOP_BARRIER, STOP_END } StopKind;

typedef struct {
    StopKind kind;
    int line;
    bool orders_memory;
} Stop;

typedef struct {
    void *context;
    Stop stop;
} Thread;

typedef struct {
    const Dispatch *dispatch;
    Arena *arena;
    const char *error;
    bool falling, has_atomics, other_layout;
    void *buffers[MAX_BUFFERS], *scheduler;
    char *stacks;
    uint32_t group;
    int thread;
    Thread threads[MAX_THREADS];
    // A lane may be one gather ahead of those that have yet to read the last.
    _Alignas(MAX_GATHERED_BYTES) char gathered[2][LANES * MAX_GATHERED_BYTES];
    uint64_t gathers, exchanges, barriers, products;
    Races races;
} Run;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Run *run;

// ---- A thread's side

static void stop(Stop reason) {
    Thread *thread = &run->threads[run->thread];
    thread->stop = reason;
    machine_switch(&thread->context, run->scheduler);
}

/* The thread is never resumed. */
__attribute__((format(printf, 1, 2))) static void fail(const char *format, ...) {
    va_list args;
    va_start(args, format);
    run->error = arena_printf(run->arena, "thread %d of threadgroup %" PRIu32 " %s", run->thread, run->group,
                              arena_vprintf(run->arena, format, args));
    va_end(args);
    stop((Stop){.kind = STOP_END});
}

static void start_thread(void) {
    uint32_t thread = (uint32_t)run->thread;
    const uint32_t positions[NUM_POSITIONS] = {run->group, run->group * (uint32_t)run->dispatch->threads + thread,
                                               thread, thread / LANES, thread % LANES};
    run->dispatch->shader->entry(run->buffers, positions);
    stop((Stop){.kind = STOP_END});
}

static bool holds(const char *start, size_t size, uintptr_t address, uint64_t bytes) {
    return address - (uintptr_t)start < size && address - (uintptr_t)start + bytes <= size;
}

void kiln_stand_in_access(uintptr_t address, uint64_t bytes, Touch touch) {
    const Shader *shader = run->dispatch->shader;
    if (holds(run->stacks + (size_t)run->thread * STACK_BYTES, STACK_BYTES, address, bytes))
        return;
    run->has_atomics |= touch == TOUCH_ATOMIC;
    if (address & (bytes - 1))
        fail("makes a misaligned access of %" PRIu64 " bytes", bytes);
    if (holds(shader->threadgroup_memory, shader->threadgroup_bytes, address, bytes)) {
        size_t offset = address - (uintptr_t)shader->threadgroup_memory;
        int rival = races_touch(&run->races, run->thread, offset, bytes, touch);
        if (rival >= 0)
            fail("races with thread %d on byte %zu of threadgroup memory", rival, offset);
        return;
    }
    uint32_t allowed = touch == TOUCH_READ ? shader->signature.bound : shader->signature.written;
    for (; allowed; allowed &= allowed - 1) {
        const Binding *binding = &run->dispatch->bindings[__builtin_ctz(allowed)];
        if (holds(binding->start, binding->bytes, address, bytes))
            return;
    }
    fail("%s outside its buffers", touch == TOUCH_READ ? "reads" : "writes");
}

void kiln_stand_in_barrier(bool whole_group, bool orders_threadgroup_memory, int line) {
    stop((Stop){whole_group ? STOP_BARRIER : STOP_SIMD_BARRIER, line, orders_threadgroup_memory});
}

int kiln_stand_in_lane(void) { return run->thread % LANES; }

const void *kiln_stand_in_gather(const void *value, int bytes, int line) {
    char *values = run->gathered[run->gathers % 2];
    memcpy(values + kiln_stand_in_lane() * bytes, value, (size_t)bytes);
    stop((Stop){.kind = STOP_GATHER, .line = line});
    return values;
}

/* Apple does not document it. This is what programs that rely on it have found. */
int kiln_stand_in_matrix_place(int lane) {
    int row = (lane >> 1 & 3) + (lane >> 2 & 4), column = 2 * (lane & 1) + (lane >> 1 & 4);
    return run->other_layout ? 2 * lane : 8 * row + column;
}

void kiln_stand_in_multiply(float *sums, const float *operands, int line) {
    const float (*all)[4] = kiln_stand_in_gather(operands, sizeof *all, line);
    float left[64], right[64];
    for (int lane = 0; lane < LANES; lane++) {
        memcpy(&left[kiln_stand_in_matrix_place(lane)], &all[lane][0], 2 * sizeof(float));
        memcpy(&right[kiln_stand_in_matrix_place(lane)], &all[lane][2], 2 * sizeof(float));
    }
    int place = kiln_stand_in_matrix_place(kiln_stand_in_lane());
    for (int i = 0; i < 2; i++)
        for (int k = 0; k < 8; k++)
            sums[i] += left[place / 8 * 8 + k] * right[8 * k + place % 8 + i];
    run->products += kiln_stand_in_lane() == 0;
}

bool kiln_stand_in_exchange_fails(void) { return run->exchanges++ % 3 == 0; }

void kiln_stand_in_undefined(int what, int line) {
    static const char *const deeds[] = {"uses an index out of range", "overflows a signed integer",
                                        "divides by zero or overflows", "converts a float that is out of range"};
    fail("%s at line %d", deeds[what], line);
}

// ---- The scheduler

static int in_order(int i, int count) { return run->falling ? count - 1 - i : i; }

/* Where these threads all stand. It is an error if they do not. */
static Stop meeting(int first, int count) {
    Stop agreed = run->threads[first].stop;
    for (int i = first + 1; i < first + count && !run->error; i++) {
        Stop own = run->threads[i].stop;
        if (own.kind != agreed.kind || own.line != agreed.line)
            run->error =
                arena_printf(run->arena, "threads %d and %d of threadgroup %" PRIu32 " do not both reach line %d",
                             first, i, run->group, agreed.line ? agreed.line : own.line);
    }
    return run->error ? (Stop){.kind = STOP_END} : agreed;
}

/* Until its threads end, or wait for the whole threadgroup. */
static void run_simdgroup(int index) {
    int first = index * LANES, count = run->dispatch->threads - first < LANES ? run->dispatch->threads - first : LANES;
    for (Stop at = {0}; at.kind < STOP_BARRIER;) {
        for (int i = 0; i < count && !run->error; i++) {
            run->thread = first + in_order(i, count);
            machine_switch(&run->scheduler, run->threads[run->thread].context);
        }
        at = meeting(first, count);
        run->gathers++;
        if (at.kind == STOP_SIMD_BARRIER && at.orders_memory)
            races_order_simdgroup(&run->races, index);
    }
}

static void run_group(void) {
    const Shader *shader = run->dispatch->shader;
    int threads = run->dispatch->threads, simdgroups = (threads + LANES - 1) / LANES;
    for (int i = 0; i < threads; i++)
        run->threads[i].context =
            machine_prepare(run->stacks + (size_t)(i + 1) * STACK_BYTES - i % LANES * STACK_STAGGER, start_thread);
    if (shader->threadgroup_bytes)
        memset(shader->threadgroup_memory, GARBAGE, shader->threadgroup_bytes);
    for (Stop at = {.orders_memory = true}; at.kind != STOP_END; run->barriers += at.kind == STOP_BARRIER) {
        if (at.orders_memory)
            races_order_group(&run->races);
        for (int i = 0; i < simdgroups; i++)
            run_simdgroup(in_order(i, simdgroups));
        at = meeting(0, threads);
    }
}

static void run_grid(bool falling) {
    run->falling = falling;
    run->barriers = run->products = 0;
    for (uint32_t i = 0; i < run->dispatch->groups && !run->error; i++) {
        run->group = falling ? run->dispatch->groups - 1 - i : i;
        run_group();
    }
}

// ---- Both orders

/* Copies of the buffers that the kernel may write. */
static Binding *snapshot(const Dispatch *dispatch, Arena *arena) {
    Binding *copies = ARENA_ARRAY(arena, Binding, MAX_BUFFERS);
    for (int i = 0; i < MAX_BUFFERS; i++) {
        const Binding *binding = &dispatch->bindings[i];
        if (dispatch->shader->signature.written >> i & 1)
            copies[i] =
                (Binding){memcpy(arena_alloc(arena, binding->bytes), binding->start, binding->bytes), binding->bytes};
    }
    return copies;
}

static void run_both_orders(const Dispatch *dispatch, Arena *scratch) {
    const Binding *before = snapshot(dispatch, scratch);
    run_grid(true);
    const Binding *after = snapshot(dispatch, scratch);
    for (int i = 0; i < MAX_BUFFERS; i++)
        if (before[i].bytes)
            memcpy(dispatch->bindings[i].start, before[i].start, before[i].bytes);
    run_grid(false);
    for (int i = 0; i < MAX_BUFFERS && !run->error && !run->has_atomics; i++)
        if (after[i].bytes && memcmp(dispatch->bindings[i].start, after[i].start, after[i].bytes) != 0)
            run->error = arena_printf(run->arena, "a race: what buffer %d holds depends on the order of threads", i);
}

const char *dispatch_run(const Dispatch *dispatch, Arena *arena) {
    size_t stack_bytes = (size_t)dispatch->threads * STACK_BYTES;
    char *stacks = mmap(NULL, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED)
        return "out of memory for the threads' stacks";
    madvise(stacks, stack_bytes, MADV_NOHUGEPAGE);
    pthread_mutex_lock(&lock);
    Arena scratch = {0};
    run = ARENA_NEW(&scratch, Run);
    run->dispatch = dispatch;
    run->arena = arena;
    run->stacks = stacks;
    run->other_layout = setting_is_on("other-matrix-layout");
    for (int i = 0; i < MAX_BUFFERS; i++)
        run->buffers[i] = dispatch->bindings[i].start;
    run_both_orders(dispatch, &scratch);
    if (setting_is_on("trace"))
        fprintf(stderr,
                "%s: threadgroups=%" PRIu32 " threads=%d threadgroup_bytes=%zu barriers=%" PRIu64
                " matrix_products=%" PRIu64 "\n",
                dispatch->shader->signature.name, dispatch->groups, dispatch->threads,
                dispatch->shader->threadgroup_bytes, run->barriers, run->products);
    const char *error = run->error;
    arena_release(&scratch);
    pthread_mutex_unlock(&lock);
    munmap(stacks, stack_bytes);
    return error;
}
