/* Finds races in threadgroup memory. Each byte remembers who touched it and when, by a clock that barriers advance. */
#pragma once

#include "stand_in/hooks.h"
#include "stand_in/signature.h"

enum { LANES = 32, MAX_THREADGROUP_BYTES = 32 << 10 };

typedef struct {
    uint64_t time : 48, thread : 15, is_atomic : 1;
} Visit;

typedef struct {
    Visit write, read;
    Visit other_read; // One that `read` did not follow.
} History;

/* Start one as zeros, with a `races_order_group`. */
typedef struct {
    uint64_t now, group_barrier, simd_barriers[MAX_THREADS / LANES];
    History bytes[MAX_THREADGROUP_BYTES];
} Races;

static inline void races_order_group(Races *races) { races->group_barrier = ++races->now; }
static inline void races_order_simdgroup(Races *races, int index) { races->simd_barriers[index] = ++races->now; }
/* Records an access. Returns a thread that it races with, or -1. */
int races_touch(Races *races, int thread, size_t offset, size_t bytes, Touch touch);
