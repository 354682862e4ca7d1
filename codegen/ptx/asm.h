/* Inline PTX. Each operand is added once, and returns the name by which the text refers to it:
 *
 *   Asm a = asm_begin(e);
 *   const char *to = asm_output(&a, TYPE_U32), *from = asm_input(&a, address);
 *   asm_line(&a, "mapa.shared::cluster.u32 %s, %s, %d;", to, from, 1);
 *   LLVMValueRef remote = asm_end(&a, ASM_PURE)[0];
 *
 * All outputs come before the first input. Text that declares a register or a label goes in braces. */
#pragma once

#include "codegen/llvm/emitter.h"

typedef enum {
    ASM_PURE,       // A function of its inputs: LLVM may move, merge or drop it.
    ASM_ORDERED,    // Stays in place, and may touch any memory. ptxas still moves what the instruction allows.
    ASM_COLLECTIVE, // The same, and threads execute it together.
} AsmEffect;

typedef struct {
    Emitter *e;
    Text text, constraints;
    VEC(LLVMTypeRef) outputs;
    VEC(LLVMValueRef) inputs;
} Asm;

Asm asm_begin(Emitter *e);
const char *asm_output(Asm *a, Type type);
/* A bool, a number of 16 bits or more, or a 64-bit pointer. */
const char *asm_input(Asm *a, LLVMValueRef value);
/* An input that starts in the register of the output with this index, as an accumulator does. */
void asm_tie(Asm *a, int output, LLVMValueRef value);
/* The prefix of an instruction that runs if the bool holds: `@p `, or nothing for the constant true. */
const char *asm_predicate(Asm *a, LLVMValueRef condition);
/* `{a, b}`, or the name itself if there is one. */
const char *asm_vector(Asm *a, const char *const *names, int count);
__attribute__((format(printf, 2, 3))) void asm_line(Asm *a, const char *format, ...);
/* Emits it, and returns the outputs. */
LLVMValueRef *asm_end(Asm *a, AsmEffect effect);

/* An instruction with no operands. */
void asm_statement(Emitter *e, const char *text, AsmEffect effect);
