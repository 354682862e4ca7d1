#pragma once

#include "compiler/ir/ir.h"

/* Joins nested parallel loops that only walk dense arrays in order into one. Returns what stands in `op`'s place. */
Op *merge_axes(Op *op, Arena *arena);
/* Whether `op` is an access in which `outer` indexes one axis, `inner` the whole of the next, and neither any other. */
bool access_walks_loops(const Op *op, const Op *outer, const Op *inner);
/* The one loop in `outer`, if nothing else there does any work; or NULL. */
Op *only_inner_loop(const Op *outer);
/* Puts such a loop, whose range the caller has widened, in `outer`'s place. The outer index becomes 0. */
void absorb_outer_loop(Op *outer, Op *inner, Arena *arena);
