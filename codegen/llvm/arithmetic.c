/* Kiln's arithmetic is total, where LLVM's leaves division by zero, MIN / -1 and long shifts undefined. */
#include "codegen/llvm/emitter.h"
#include "support/numbers.h"

#include <assert.h>

typedef struct {
    LLVMValueRef quotient, remainder;
} Division;

static Division divide_unsigned(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef by_zero = ll_compare_int(e, LLVMIntEQ, y, 0);
    x = ll_select(e, by_zero, ll_int_like(x, 0), x);
    y = ll_select(e, by_zero, ll_int_like(y, 1), y);
    LLVMValueRef quotient = ll_binary(e, LLVMUDiv, x, y);
    return (Division){quotient, ll_binary(e, LLVMURem, x, y)};
}

/* The divisors 0 and -1 become factors, since x / 0 is x * 0 and x / -1 is x * -1. */
static Division divide_down(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    if (LLVMIsAConstantInt(y) && is_power_of_two(LLVMConstIntGetSExtValue(y))) {
        int64_t divisor = LLVMConstIntGetSExtValue(y);
        LLVMValueRef quotient = ll_binary_int(e, LLVMAShr, x, log2_i64(divisor));
        return (Division){quotient, ll_binary_int(e, LLVMAnd, x, divisor - 1)};
    }
    LLVMValueRef is_factor = ll_compare_int(e, LLVMIntULE, ll_binary_int(e, LLVMAdd, y, 1), 1);
    LLVMValueRef divisor = ll_select(e, is_factor, ll_int_like(y, 1), y);
    LLVMValueRef quotient = ll_binary(e, LLVMSDiv, x, divisor);
    LLVMValueRef remainder = ll_binary(e, LLVMSRem, x, divisor);
    LLVMValueRef is_inexact = ll_compare_int(e, LLVMIntNE, remainder, 0);
    LLVMValueRef signs_differ = ll_compare_int(e, LLVMIntSLT, ll_binary(e, LLVMXor, remainder, y), 0);
    LLVMValueRef rounded_up = ll_binary(e, LLVMAnd, is_inexact, signs_differ);
    quotient = ll_select(e, rounded_up, ll_binary_int(e, LLVMSub, quotient, 1), quotient);
    remainder = ll_select(e, rounded_up, ll_binary(e, LLVMAdd, remainder, y), remainder);
    return (Division){ll_select(e, is_factor, ll_binary(e, LLVMMul, x, y), quotient), remainder};
}

static LLVMValueRef shift(Emitter *e, LLVMOpcode opcode, LLVMValueRef x, LLVMValueRef count) {
    int width = ll_int_width(x);
    LLVMValueRef fits = ll_compare_int(e, LLVMIntULT, count, width);
    if (opcode == LLVMAShr)
        return ll_binary(e, opcode, x, ll_select(e, fits, count, ll_int_like(x, width - 1)));
    // Unmasked, NVPTX would drop the test and leave it to PTX's clamping shift, which sees only 32 bits of the count.
    LLVMValueRef shifted = ll_binary(e, opcode, x, ll_binary_int(e, LLVMAnd, count, width - 1));
    return ll_select(e, fits, LLVMBuildFreeze(e->builder, shifted, ""), ll_int_like(x, 0));
}

static LLVMValueRef integer_arithmetic(Emitter *e, OpKind kind, Type type, LLVMValueRef *operands) {
    LLVMValueRef x = operands[0], y = operands[1];
    LLVMValueRef x_never_poison[] = {x, LLVMConstNull(ll_int_type(e, 1))};
    bool is_signed = type_is_signed(type);
    switch (kind) {
    case OP_ADD: return ll_binary(e, LLVMAdd, x, y);
    case OP_SUB: return ll_binary(e, LLVMSub, x, y);
    case OP_MUL: return ll_binary(e, LLVMMul, x, y);
    case OP_DIV: return (is_signed ? divide_down : divide_unsigned)(e, x, y).quotient;
    case OP_MOD: return (is_signed ? divide_down : divide_unsigned)(e, x, y).remainder;
    case OP_MIN: return ll_intrinsic(e, is_signed ? "llvm.smin" : "llvm.umin", operands, 2);
    case OP_MAX: return ll_intrinsic(e, is_signed ? "llvm.smax" : "llvm.umax", operands, 2);
    case OP_NEG: return LLVMBuildNeg(e->builder, x, "");
    case OP_ABS: return is_signed ? ll_intrinsic(e, "llvm.abs", x_never_poison, 2) : x;
    case OP_AND: return ll_binary(e, LLVMAnd, x, y);
    case OP_OR: return ll_binary(e, LLVMOr, x, y);
    case OP_XOR: return ll_binary(e, LLVMXor, x, y);
    case OP_NOT: return LLVMBuildNot(e->builder, x, "");
    case OP_SHL: return shift(e, LLVMShl, x, y);
    case OP_SHR: return shift(e, is_signed ? LLVMAShr : LLVMLShr, x, y);
    case OP_BIT_WIDTH: {
        LLVMValueRef width = ll_int_like(x, ll_int_width(x));
        return ll_binary(e, LLVMSub, width, ll_intrinsic(e, "llvm.ctlz", x_never_poison, 2));
    }
    case OP_POPCOUNT: return ll_intrinsic(e, "llvm.ctpop", operands, 1);
    case OP_ALIGNED: return x;
    case OP_EQ: return LLVMBuildICmp(e->builder, LLVMIntEQ, x, y, "");
    case OP_NE: return LLVMBuildICmp(e->builder, LLVMIntNE, x, y, "");
    case OP_LT: return LLVMBuildICmp(e->builder, is_signed ? LLVMIntSLT : LLVMIntULT, x, y, "");
    case OP_LE: return LLVMBuildICmp(e->builder, is_signed ? LLVMIntSLE : LLVMIntULE, x, y, "");
    case OP_IN_RANGE: return LLVMBuildICmp(e->builder, LLVMIntULT, x, y, "");
    default: assert(!"not an integer op"); return NULL;
    }
}

static LLVMValueRef float_arithmetic(Emitter *e, OpKind kind, LLVMValueRef *operands) {
    LLVMValueRef x = operands[0], y = operands[1];
    switch (kind) {
    case OP_ADD: return ll_binary(e, LLVMFAdd, x, y);
    case OP_SUB: return ll_binary(e, LLVMFSub, x, y);
    case OP_MUL: return ll_binary(e, LLVMFMul, x, y);
    case OP_DIV: return ll_binary(e, LLVMFDiv, x, y);
    case OP_MIN: return ll_intrinsic(e, "llvm.minimum", operands, 2);
    case OP_MAX: return ll_intrinsic(e, "llvm.maximum", operands, 2);
    case OP_NEG: return LLVMBuildFNeg(e->builder, x, "");
    case OP_ABS: return ll_intrinsic(e, "llvm.fabs", operands, 1);
    case OP_FMA: return ll_intrinsic(e, "llvm.fma", operands, 3);
    case OP_FLOOR: return ll_intrinsic(e, "llvm.floor", operands, 1);
    case OP_CEIL: return ll_intrinsic(e, "llvm.ceil", operands, 1);
    case OP_ROUND: return ll_intrinsic(e, "llvm.roundeven", operands, 1);
    case OP_SQRT: return ll_intrinsic(e, "llvm.sqrt", operands, 1);
    case OP_EQ: return LLVMBuildFCmp(e->builder, LLVMRealOEQ, x, y, "");
    case OP_NE: return LLVMBuildFCmp(e->builder, LLVMRealUNE, x, y, "");
    case OP_LT: return LLVMBuildFCmp(e->builder, LLVMRealOLT, x, y, "");
    case OP_LE: return LLVMBuildFCmp(e->builder, LLVMRealOLE, x, y, "");
    default: assert(!"not a float op"); return NULL;
    }
}

LLVMValueRef emit_arithmetic(Emitter *e, OpKind kind, Type type, LLVMValueRef *operands) {
    return type_is_float(type) ? float_arithmetic(e, kind, operands) : integer_arithmetic(e, kind, type, operands);
}
