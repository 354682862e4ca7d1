/* Which loops around it each value of a grid varies with. */
#pragma once

#include "compiler/ir/ir.h"

/* Bit n stands for the enclosing loop at depth n, the outermost grid being 0. Loops from MAX_DEPTH on share one bit. */
typedef uint64_t LoopSet;
enum { MAX_DEPTH = 63 };

typedef struct {
    const Op *root;
    Map sets;
    bool shares_tiles;
} Dependence;

/* A load counts as varying with the conditions around it, and a loop's results with whatever ends the loop. */
Dependence dependence_analyse(const Op *root, Arena *arena);
/* For parallel loops whose tiles start at one index for all the points around: a range then masks the terms of the
 * accumulators, instead of moving the index. */
Dependence dependence_analyse_tiled(const Op *root, Arena *arena);
/* Empty for what is defined outside the root, or was made after the analysis. */
LoopSet dependence_of(const Dependence *deps, const Value *value);
/* What decides how often a loop's body runs. */
LoopSet dependence_of_range(const Dependence *deps, const Op *loop);

int loop_depth(const Dependence *deps, const Op *loop);
static inline LoopSet loop_bit(const Dependence *deps, const Op *loop) { return (LoopSet)1 << loop_depth(deps, loop); }
static inline bool depends_on(const Dependence *deps, const Value *value, const Op *loop) {
    return (dependence_of(deps, value) & loop_bit(deps, loop)) != 0;
}
