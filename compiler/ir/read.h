/* Reads the text that print.h writes. docs/ir.md has the grammar. */
#pragma once

#include "compiler/ir/ir.h"

/* Adds the source's functions to the module, exactly as written, and verifies them. The source must outlive the module.
 * On failure it reports to the module's diagnostics and returns false; the module is then fit only to be destroyed. */
bool ir_read_module(Module *module, const Source *source);
