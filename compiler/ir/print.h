/* The IR as text, which reads back at every stage. docs/ir.md has the grammar. */
#pragma once

#include "compiler/ir/ir.h"

void ir_print_function(Text *out, const Function *fn);
void ir_print_module(Text *out, const Module *module);

/* By Stage. Ends in NULL. */
extern const char *const ir_stage_names[];
/* Only the places that a running kernel reports are part of its meaning, and so of its text. */
static inline bool ir_prints_place(const Op *op) { return op->kind == OP_CHECK || op->kind == OP_REQUIRE; }
