/* What each machine has. The scheduler decides from these figures, never from a target's name. */
#pragma once

#include <stdbool.h>

typedef enum { DEVICE_CUDA, DEVICE_CPU } Device;

typedef struct {
    const char *name;
    Device device;
    int lanes;            // Threads a warp.
    int max_threads;      // A block.
    int max_cluster;      // Blocks; 1 where there are no clusters.
    int max_shared_bytes; // A block.
    int max_local_bytes;  // Of scratch that one thread holds.
    int vector_bytes;     // The widest access.
    int processors;       // What the simulator reports, and `explain` assumes.
    bool approximates;    // Has `approx` instructions for f32 exp2, log2, rsqrt and division.
    bool copies_async;    // Has `copy_async`, and mbarriers that count arrivals.
    bool has_copy_engine; // Has bulk copies, `send_async`, and mbarriers that count bytes too.
} Target;

extern const Target target_sm_90a, target_sm_80, target_cpu;

/* NULL if there is none of that name. */
const Target *target_by_name(const char *name);
