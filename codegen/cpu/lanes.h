/* How each value of a launch differs between the threads of a block, which on a CPU are the lanes of one vector. */
#pragma once

#include "compiler/ir/ir.h"

typedef enum {
    LANES_UNIFORM, // The same in every lane that runs.
    LANES_LINEAR,  // An integer: lane 0's value, plus `step` for each lane further.
    LANES_VARYING,
} LaneKind;

typedef struct {
    LaneKind kind;
    int64_t step;
    bool is_small; // Made of the thread's number and small constants, so widening it keeps it linear.
} LaneShape;

/* By value id. */
LaneShape *lanes_analyse(const Op *launch, Arena *arena);
/* Whether the lanes may take different branches of an `if`, or leave a loop at different steps. */
bool lanes_diverge(const LaneShape *shapes, const Op *op);
