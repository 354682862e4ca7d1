/* A block's threads as the lanes of vectors. They run in lockstep, so a barrier is nothing and a shuffle is one
 * instruction. A value that is uniform stays a scalar, and lanes that take another branch are masked. */
#pragma once

#include "codegen/cpu/lanes.h"
#include "codegen/llvm/emitter.h"

typedef struct {
    Emitter e; // First, so that an Emitter of a CPU kernel is also this.
    const LaneShape *shapes;
    LLVMValueRef *firsts; // By id: lane 0 of a linear value.
    LLVMValueRef mask;    // The lanes that run, of which there is at least one. NULL: all.
} Simd;

Simd simd_begin(Emitter e);
/* False for an op that is the same in every lane, which the shared code then emits once. */
bool simd_emit_op(Simd *s, const Op *op);

// ---- Shared by simd.c and simd_access.c.

static inline bool simd_varies(const Simd *s, const Value *value) { return s->shapes[value->id].kind != LANES_UNIFORM; }
LLVMTypeRef simd_type(const Simd *s, LLVMTypeRef element);
/* Repeats a scalar in every lane, and leaves a vector as it is. */
LLVMValueRef simd_spread(Simd *s, LLVMValueRef x);
static inline LLVMValueRef simd_value(Simd *s, const Value *value) { return simd_spread(s, emit_value(&s->e, value)); }
/* Of a uniform or linear value. */
LLVMValueRef simd_first(Simd *s, const Value *value);
/* The running lanes in which a bool holds. */
LLVMValueRef simd_running(Simd *s, LLVMValueRef condition);
/* A mask as an integer, with bit n for lane n. */
LLVMValueRef simd_bits(Simd *s, LLVMValueRef mask);
LLVMValueRef simd_any(Simd *s, LLVMValueRef mask);

void simd_read(Simd *s, const Op *op);
void simd_write(Simd *s, const Op *op);
