/* How values change from step to step of one loop, and what they are at a given step. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/range.h"

typedef enum {
    LINEAR = 1 << 0,   // a·index + b, modulo 2^64.
    MONOTONE = 1 << 1, // It never rises, or never falls.
    INVARIANT = 1 << 2,
} VariationFlag;

/* Start one as `{loop, ranges, {.arena = &arena}}`. */
typedef struct {
    Op *loop;
    Ranges *ranges;
    Map known;
} Variation;

/* An invariant value has all three flags. Inside the loop only elementwise ops other than math have any. */
unsigned variation_of(Variation *variation, Value *value);
/* Computes a value that has a flag before the loop, for the step with this index, which an invariant one ignores. */
Value *build_at_step(Variation *variation, Value *value, Value *index);
/* The a of a linear value, before the loop. */
Value *build_slope(Variation *variation, Value *value);
