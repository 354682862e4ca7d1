/* The least and greatest number that an integer or bool value can be. A range rests on the value's definition alone,
 * so it holds wherever the value is used, and stays true while the IR is rewritten. See prover.h for the rest. */
#pragma once

#include "compiler/ir/ir.h"

/* Holds every i64 and u64, and their sums. */
typedef __int128 Wide;

typedef struct {
    Wide least, most;
} Range;

/* Every dimension is taken to be below this, so that the sum of two cannot wrap. No array with elements is longer. */
#define DIMENSION_LIMIT ((int64_t)1 << 62)

/* Remembers the answers. Start one as `Ranges ranges = {.known.arena = &arena}`. */
typedef struct {
    Map known;
    int depth;
} Ranges;

Range range_of(Ranges *ranges, const Value *value);
/* Whether an integer sum, difference, negation, product, left shift or cast always gives the mathematical result. */
bool range_is_exact(Ranges *ranges, const Op *op);
