#pragma once

#include "compiler/ir/ir.h"

/* Joins nested parallel loops that only walk dense arrays in order into one. Returns the grid, which may be new. */
Op *merge_axes(Op *grid, Arena *arena);
