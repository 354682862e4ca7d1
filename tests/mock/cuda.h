/* The settings and the counts of the mock CUDA driver, which exports them as `mock`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    unsigned grid, block, shared_bytes;
    uint64_t first_block;
    int device;
} MockLaunch;

typedef struct {
    int type, swizzle;
    uint64_t sizes[5], strides[5], box[5];
} MockMap;

typedef struct {
    int version, num_devices, major, minor;
    const char *failing; // The name of a function that returns `failure`.
    int failure;
    bool capturing;           // Waiting is then an error, and so is allocating unless the thread's mode is relaxed.
    bool capturing_elsewhere; // On another stream. Both are then errors unless the mode is relaxed.
    int fault;                // From 1: the check that each launch fails.

    _Atomic int loads, waits, streams, events, allocations, launches;
    MockLaunch launched[4];
    MockMap map; // The last.
    uint64_t release_threshold;
} MockCuda;
