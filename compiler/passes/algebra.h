/* Exact rewrites of one elementwise op, for `fold`. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/range.h"

/* A simpler value that equals the op's result, built at the cursor if need be; or NULL. */
Value *algebra_simplify(Builder *b, Ranges *ranges, const Op *op);
