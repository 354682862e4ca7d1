/* Casts, as bits_convert defines them, with no call of a compiler's support library.
 *
 * Everything reaches a 16-bit float through f32. Two roundings to nearest can differ from one, so the steps before the
 * last round to odd: they truncate, and set the lowest bit if anything was lost. */
#include "codegen/llvm/emitter.h"

enum { BF16_SHIFT = 16, BF16_QUIET_BIT = 0x40, DOUBLE_DIGITS = 53 };

static bool is_half(Type type) { return type == TYPE_F16 || type == TYPE_BF16; }

static LLVMTypeRef type_like(Emitter *e, LLVMValueRef x, Type type) {
    return ll_shaped_like(x, ll_type(e->unit, type));
}

LLVMValueRef emit_to_bits(Emitter *e, Type type, LLVMValueRef x) {
    return LLVMBuildZExtOrBitCast(e->builder, x, ll_shaped_like(x, ll_int_type(e, 8 * type_bytes(type))), "");
}

LLVMValueRef emit_from_bits(Emitter *e, Type type, LLVMValueRef bits) {
    if (type == TYPE_BOOL)
        return ll_compare_int(e, LLVMIntNE, bits, 0);
    return LLVMBuildBitCast(e->builder, bits, type_like(e, bits, type), "");
}

static LLVMValueRef f32_from_half(Emitter *e, Type half, LLVMValueRef x) {
    if (half == TYPE_BF16)
        return emit_from_bits(e, TYPE_F32, ll_binary_int(e, LLVMShl, ll_resize(e, x, 32), BF16_SHIFT));
    x = LLVMBuildBitCast(e->builder, x, ll_shaped_like(x, LLVMHalfTypeInContext(e->unit->context)), "");
    return LLVMBuildFPExt(e->builder, x, type_like(e, x, TYPE_F32), "");
}

/* Adding just under half a unit, and the kept part's lowest bit, rounds ties to even. */
static LLVMValueRef bf16_by_integers(Emitter *e, LLVMValueRef x) {
    LLVMValueRef bits = emit_to_bits(e, TYPE_F32, x), kept = ll_binary_int(e, LLVMLShr, bits, BF16_SHIFT);
    LLVMValueRef bias = ll_binary_int(e, LLVMAdd, ll_binary_int(e, LLVMAnd, kept, 1), (1 << (BF16_SHIFT - 1)) - 1);
    LLVMValueRef rounded = ll_binary_int(e, LLVMLShr, ll_binary(e, LLVMAdd, bits, bias), BF16_SHIFT);
    LLVMValueRef is_nan = LLVMBuildFCmp(e->builder, LLVMRealUNO, x, x, "");
    return ll_resize(e, ll_select(e, is_nan, ll_binary_int(e, LLVMOr, kept, BF16_QUIET_BIT), rounded), 16);
}

static LLVMValueRef half_from_f32(Emitter *e, Type half, LLVMValueRef x) {
    if (half == TYPE_BF16 && !e->dialect->has_bfloat)
        return bf16_by_integers(e, x);
    LLVMTypeRef type = (half == TYPE_BF16 ? LLVMBFloatTypeInContext : LLVMHalfTypeInContext)(e->unit->context);
    return emit_to_bits(e, half, LLVMBuildFPTrunc(e->builder, x, ll_shaped_like(x, type), ""));
}

static LLVMValueRef odd_f32_from_f64(Emitter *e, LLVMValueRef x) {
    LLVMValueRef nearest = emit_cast(e, TYPE_F32, TYPE_F64, x), back = emit_cast(e, TYPE_F64, TYPE_F32, nearest);
    LLVMValueRef size = ll_intrinsic(e, "llvm.fabs", &x, 1), size_back = ll_intrinsic(e, "llvm.fabs", &back, 1);
    LLVMValueRef grew = ll_resize(e, LLVMBuildFCmp(e->builder, LLVMRealOGT, size_back, size, ""), 32);
    LLVMValueRef lost = ll_resize(e, LLVMBuildFCmp(e->builder, LLVMRealONE, back, x, ""), 32);
    LLVMValueRef truncated = ll_binary(e, LLVMSub, emit_to_bits(e, TYPE_F32, nearest), grew);
    return emit_from_bits(e, TYPE_F32, ll_binary(e, LLVMOr, truncated, lost));
}

/* A 64-bit integer that a double cannot hold, rounded to an odd multiple of 2^11. Others stay. */
static LLVMValueRef fit_in_double(Emitter *e, Type type, LLVMValueRef x) {
    const int64_t spare = (1 << (64 - DOUBLE_DIGITS)) - 1;
    LLVMValueRef carried = ll_binary_int(e, LLVMAdd, ll_binary_int(e, LLVMAnd, x, spare), spare);
    LLVMValueRef odd = ll_binary_int(e, LLVMAnd, ll_binary(e, LLVMOr, x, carried), ~spare);
    LLVMValueRef size = emit_arithmetic(e, OP_ABS, type, (LLVMValueRef[3]){x});
    return ll_select(e, ll_compare_int(e, LLVMIntULT, size, (int64_t)1 << DOUBLE_DIGITS), x, odd);
}

static LLVMValueRef cast_to_half(Emitter *e, Type half, Type from, LLVMValueRef x) {
    // An integer that f32 would round is past the largest f16.
    bool f32_suffices = from == TYPE_F32 || type_bytes(from) <= 2 || (type_is_integer(from) && half == TYPE_F16);
    if (f32_suffices)
        return half_from_f32(e, half, emit_cast(e, TYPE_F32, from, x));
    if (type_is_integer(from) && type_bytes(from) == 8)
        x = fit_in_double(e, from, x);
    return half_from_f32(e, half, odd_f32_from_f64(e, emit_cast(e, TYPE_F64, from, x)));
}

static LLVMValueRef cast_float(Emitter *e, Type to, LLVMValueRef x) {
    LLVMTypeRef types[] = {type_like(e, x, to), LLVMTypeOf(x)};
    if (to == TYPE_BOOL)
        return LLVMBuildFCmp(e->builder, LLVMRealUNE, x, ll_float_like(x, 0), "");
    if (type_is_float(to))
        return LLVMBuildFPCast(e->builder, x, types[0], "");
    return ll_intrinsic_of_types(e, type_is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat", types, 2, &x, 1);
}

LLVMValueRef emit_cast(Emitter *e, Type to, Type from, LLVMValueRef x) {
    if (to == from)
        return x;
    if (is_half(from))
        return emit_cast(e, to, TYPE_F32, f32_from_half(e, from, x));
    if (is_half(to))
        return cast_to_half(e, to, from, x);
    if (type_is_float(from))
        return cast_float(e, to, x);
    if (to == TYPE_BOOL)
        return ll_compare_int(e, LLVMIntNE, x, 0);
    if (type_is_float(to))
        return LLVMBuildCast(e->builder, type_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, type_like(e, x, to), "");
    return LLVMBuildIntCast2(e->builder, x, type_like(e, x, to), type_is_signed(from), "");
}
