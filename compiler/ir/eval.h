/* The meaning of each elementwise op, shared by the folder, the interpreter and the simulator. */
#pragma once

#include "compiler/ir/ops.h"
#include "compiler/ir/type.h"

/* `operand_type` is the first operand's. Math functions are computed in double and rounded once. */
Bits eval_elementwise(OpKind kind, Type result_type, Type operand_type, const Bits *operands);
