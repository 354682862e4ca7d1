/* What each machine has. The scheduler decides from these figures, never from a target's name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { DEVICE_CUDA, DEVICE_CPU, DEVICE_METAL } Device;

typedef struct {
    const char *name;
    Device device;
    int lanes;                      // Threads a warp.
    int simd_lanes, simd_registers; // A CPU's block is one thread, or this many as the lanes of its vector registers.
    int max_threads;                // A block.
    int max_cluster;                // Blocks; 1 where there are no clusters.
    int max_shared_bytes;           // A block.
    int max_local_bytes;            // Of scratch that one thread holds.
    int vector_bytes;               // The widest access.
    int processors;                 // What the simulator reports, and `explain` assumes.
    int max_arrays;                 // That one launch uses; 0 for any number.
    int max_slots;                  // Of a launch, likewise.
    int prefetch_bytes;             // What a launch may have in the cache ahead of its loads; 0 for no `prefetch`.
    int row_threads;                // A block whose rows each take a warp or less.
    bool lacks_f64, lacks_wide_atomics, lacks_print;
    bool approximates;    // Has `approx` instructions for f32 exp2, log2, rsqrt and division.
    bool reads_unaligned; // Has `unaligned` reads.
    bool blocks_progress; // A block that has started goes on, so another may wait for it.
    bool copies_async;    // Has `copy_async`, and mbarriers that count arrivals.
    bool has_copy_engine; // Has bulk copies, `send_async`, and mbarriers that count bytes too.
    bool has_matrices;    // Has a warp's `mma` and `load_matrix`.
    bool has_warpgroups;  // Has `wgmma`, tensor maps, and registers that warpgroups pass to each other.
} Target;

/* NVIDIA's. A thread's are counted in grains. */
enum { PROCESSOR_REGISTERS = 1 << 16, MAX_THREAD_REGISTERS = 248, REGISTER_GRAIN = 8, LINE_BYTES = 128 };

/* What each of a processor's threads can have, if there are this many. */
int registers_for(int64_t threads);

extern const Target target_sm_90a, target_sm_80, target_cpu, target_metal;

extern const Target target_cpu_wide; // With AVX-512.

/* The most threads that can shuffle among themselves. */
static inline int target_warp(const Target *target) { return target->simd_lanes ? target->simd_lanes : target->lanes; }

/* NULL if there is none of that name. */
const Target *target_by_name(const char *name);
