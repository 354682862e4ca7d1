#include "codegen/target/target.h"

#include "support/numbers.h"
#include "support/vec.h"

#include <string.h>

enum { CUDA_SLOTS = 512 }; // A kernel's parameters take 4 KiB at most.

const Target target_sm_90a = {
    .name = "sm_90a",
    .device = DEVICE_CUDA,
    .lanes = 32,
    .max_threads = 1024,
    .max_cluster = 8,
    .max_shared_bytes = 227 << 10,
    .max_local_bytes = 2 << 10,
    .vector_bytes = 16,
    .processors = 132,
    .max_slots = CUDA_SLOTS,
    .has_matrices = true,
    .has_warpgroups = true,
    .prefetch_bytes = 4 << 20,
    .row_threads = 128,
    .reads_unaligned = true,
    .blocks_progress = true,
    .copies_async = true,
    .has_copy_engine = true,
    .approximates = true,
};

/* Its code runs on every later GPU, so it takes the least shared memory among them: that of sm_86 and sm_89. */
const Target target_sm_80 = {
    .name = "sm_80",
    .device = DEVICE_CUDA,
    .lanes = 32,
    .max_threads = 1024,
    .max_cluster = 1,
    .max_shared_bytes = 99 << 10,
    .max_local_bytes = 2 << 10,
    .vector_bytes = 16,
    .processors = 108,
    .max_slots = CUDA_SLOTS,
    .has_matrices = true,
    .row_threads = 128,
    .reads_unaligned = true,
    .blocks_progress = true,
    .copies_async = true,
    .approximates = true,
};

#define CPU_WITH(registers)                                                                                            \
    {.name = "cpu",                                                                                                    \
     .device = DEVICE_CPU,                                                                                             \
     .lanes = 1,                                                                                                       \
     .simd_lanes = 16,                                                                                                 \
     .simd_registers = (registers),                                                                                    \
     .max_threads = 1,                                                                                                 \
     .max_cluster = 1,                                                                                                 \
     .max_shared_bytes = 128 << 10,                                                                                    \
     .max_local_bytes = 128 << 10,                                                                                     \
     .vector_bytes = 16,                                                                                               \
     .processors = 8}

/* Sixteen floats take two registers of AVX2, and four of NEON. */
const Target target_cpu = CPU_WITH(8), target_cpu_wide = CPU_WITH(32);

/* Apple7 (M1) and later, from the Metal Feature Set Tables. Apple's GPUs take 1024 threads only from kernels with few
 * registers. Two of the 31 buffers hold the slots, which may take 4 KB, and the fault. */
const Target target_metal = {
    .name = "metal",
    .device = DEVICE_METAL,
    .lanes = 32,
    .max_threads = 512,
    .max_cluster = 1,
    .max_shared_bytes = 32 << 10,
    .max_local_bytes = 2 << 10,
    .vector_bytes = 16,
    .processors = 16,
    .max_arrays = 29,
    .max_slots = 512,
    .row_threads = 256,
    .has_matrices = true,
    .lacks_f64 = true,
    .lacks_wide_atomics = true,
    .lacks_print = true,
    .approximates = true,
};

int registers_for(int64_t threads) {
    return (int)min_i64(PROCESSOR_REGISTERS / threads / REGISTER_GRAIN * REGISTER_GRAIN, MAX_THREAD_REGISTERS);
}

const Target *target_by_name(const char *name) {
    static const Target *const targets[] = {&target_sm_90a, &target_sm_80, &target_cpu, &target_metal};
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (strcmp(targets[i]->name, name) == 0)
            return targets[i];
    return NULL;
}
