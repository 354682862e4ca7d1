/* The last passes, on thread IR. passes.def gives their order. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"

bool pass_ease_compares(Function *fn, const Target *target);
bool pass_relax_division(Function *fn, const Target *target);
bool pass_expand_math(Function *fn, const Target *target);
bool pass_contract_fma(Function *fn);
bool pass_fit_target(Function *fn, const Target *target);

/* About how many values expand-math would add. */
int64_t math_expansion_values(const Function *fn, const Target *target);
