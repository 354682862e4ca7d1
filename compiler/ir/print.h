/* The IR as text, which reads back at every stage. docs/ir.md has the grammar. */
#pragma once

#include "compiler/ir/ir.h"

void ir_print_function(Text *out, const Function *fn);
void ir_print_module(Text *out, const Module *module);
