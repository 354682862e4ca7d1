/* A transfer seen as runs of elements that are adjacent on both sides.
 *
 *   x: f32[R, 128], buf: f32[32, 128]     x[s +: n] -> buf[0 +: n]                   one run of 128 n
 *                                         x[s +: n, 0 +: 64] -> buf[0 +: n, 0 +: 64]    n runs of 64 */
#pragma once

#include "compiler/ir/memory.h"

enum { TRANSFER_TILE_BYTES = 16 }; // The copy engine moves whole ones.

typedef struct {
    Value *array;
    Value *offset;            // Of the first run.
    Value *strides[MAX_RANK]; // From run to run, along each outer axis.
} RunSide;

/* Everything counts elements, as an i64. */
typedef struct {
    RunSide from, to;
    Value *length;
    Value *counts[MAX_RANK];
    int num_outer;
} Runs;

/* Whether neither array is strided, and both are sliced on their last axis. */
bool transfer_has_runs(const Transfer *transfer);
Runs build_runs(Builder *b, const Transfer *transfer);
/* Whether it moves anything: its predicate holds, and no size is 0. */
Value *build_transfer_moves(Builder *b, const Transfer *transfer);

static inline int tile_elements(const Value *array) { return TRANSFER_TILE_BYTES / type_bytes(array->type); }
/* Whether every run starts and ends on a tile. */
Value *build_runs_aligned(Builder *b, const Runs *runs);
/* Says for `explain` whether that is proved, or what stands in the way. */
void remark_alignment(Builder *b, const Transfer *transfer);
