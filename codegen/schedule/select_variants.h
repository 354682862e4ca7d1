/* Drops the variants that one call cannot reach, so that they are not compiled. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"

/* Removes the branches of the host's `if`s that the known arguments decide, and leaves the rest as it is. Both lists
 * go by position. An array that is known is taken to be 256-byte aligned. */
void select_variants(Function *fn, const Target *target, const Bits *values, const bool *known);
