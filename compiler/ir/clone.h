/* Copies of ops. `values` maps old values to new ones: the caller seeds it, and each copy adds its own.
 * A value that it lacks stands for itself, and a constant for the same constant in the builder's function. */
#pragma once

#include "compiler/ir/builder.h"

Value *clone_lookup(Function *fn, const Map *values, Value *old);
Op *clone_op(Builder *b, const Op *op, Map *values);
/* Copies a region's ops but not its yield, whose operands the caller may then look up. */
void clone_inline(Builder *b, const Region *region, Map *values);
/* Adds a copy to the end of `module`, which may be the function's own. */
Function *clone_function(Module *module, const Function *fn);
