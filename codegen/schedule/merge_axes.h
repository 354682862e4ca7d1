#pragma once

#include "compiler/ir/ir.h"

/* Joins nested parallel loops that only walk dense arrays in order into one. Returns what stands in `op`'s place. */
Op *merge_axes(Op *op, Arena *arena);
