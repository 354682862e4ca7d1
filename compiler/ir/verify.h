/* Checks every rule of ops.def, so that passes, the interpreter and emitters may rely on them. Linear in the IR's size.
 */
#pragma once

#include "compiler/ir/ir.h"

/* Reports the first broken rule to the module's diagnostics, at the guilty op's place, and returns false. */
bool ir_verify_function(const Function *fn);
bool ir_verify_module(const Module *module);
