/* The schedule for grids whose sums are matrix products. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"

/* Replaces a grid by variants that use the tensor cores, if it has contractions and they can serve it. Otherwise it
 * returns false, and a remark says why. */
bool plan_matrix(Op *grid, const Target *target);
