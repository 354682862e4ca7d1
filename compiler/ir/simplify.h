/* Exact identities that need no new op: constant operands, x + 0, a select of one value, and the like. */
#pragma once

#include "compiler/ir/ir.h"

/* An existing value or a constant that equals this elementwise op, or NULL. A lone constant operand of a commutative
 * op must be the second. */
Value *simplify_elementwise(Function *fn, OpKind kind, Type type, Value *const *operands);
