#pragma once

#include "compiler/ir/ir.h"

/* Joins nested parallel loops that only walk dense arrays in order into one. Returns what stands in `op`'s place. */
Op *merge_axes(Op *op, Arena *arena);
/* Whether `op` is an access in which `outer` indexes one axis, `inner` the whole of the next, and neither any other. */
bool access_walks_loops(const Op *op, const Op *outer, const Op *inner);
