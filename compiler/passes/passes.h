/* The target-free passes: see passes.def for their order. Each returns whether it changed the function. */
#pragma once

#include "compiler/ir/ir.h"

// These three work at every stage. They leave the ops that they make unused to `dce`.
bool pass_fold(Function *fn);
bool pass_share(Function *fn);
bool pass_dce(Function *fn);
