/* Memory in plain LLVM: an element at a time, under a branch. That is the form that LLVM's vectorisers take, and in
 * which it keeps local scratch in registers. */
#include "codegen/llvm/emitter.h"
#include "compiler/ir/memory.h"

#include <string.h>

enum { MAX_READ_ELEMENTS = 16 };

void emit_scratch(Emitter *e, const Op *op) {
    const Value *array = op_result(op, 0);
    define(e, array,
           ll_alloca(e, LLVMArrayType2(ll_stored_type(e, array->type), (uint64_t)array_constant_elements(array))));
}

/* Of the access's i-th element. It is reached only under the predicate, and so lies inside the array. */
static LLVMValueRef access_address(Emitter *e, const Op *op, int i) {
    LLVMValueRef offset = emit_value(e, access_index(op, 0));
    offset = LLVMBuildNSWAdd(e->builder, offset, ll_int_like(offset, i), "");
    const Value *array = access_array(op);
    return LLVMBuildInBoundsGEP2(e->builder, ll_stored_type(e, array->type), emit_value(e, array), &offset, 1, "");
}

static LLVMValueRef load_element(Emitter *e, const Op *op, int i) {
    const Value *array = access_array(op);
    LLVMValueRef x = LLVMBuildLoad2(e->builder, ll_stored_type(e, array->type), access_address(e, op, i), "");
    // Unwritten scratch holds some value, and the same one for a range check as for the access that it guards.
    if (array_space(array) != SPACE_DEVICE)
        x = LLVMBuildFreeze(e->builder, x, "");
    return emit_from_bits(e, array->type, x);
}

void emit_read(Emitter *e, const Op *op) {
    LLVMValueRef elements[MAX_READ_ELEMENTS] = {0};
    Guard guard = guard_begin(e, emit_value(e, access_predicate(op)));
    for (int i = 0; i < op->results.count; i++)
        elements[i] = load_element(e, op, i);
    guard_end(e, guard, elements, op->results.count);
    for (int i = 0; i < op->results.count; i++)
        define(e, op_result(op, i), elements[i]);
}

void emit_write(Emitter *e, const Op *op) {
    LLVMTypeRef type = ll_stored_type(e, access_array(op)->type);
    Guard guard = guard_begin(e, emit_value(e, access_predicate(op)));
    for (int i = 0; FIRST_WRITTEN_OPERAND + i < op->operands.count; i++) {
        LLVMValueRef x = LLVMBuildZExtOrBitCast(e->builder, emit_operand(e, op, FIRST_WRITTEN_OPERAND + i), type, "");
        LLVMBuildStore(e->builder, x, access_address(e, op, i));
    }
    guard_end(e, guard, NULL, 0);
}

static LLVMValueRef apply(Emitter *e, Monoid monoid, Type type, LLVMValueRef old, LLVMValueRef x) {
    return emit_arithmetic(e, monoid_op(monoid), type, (LLVMValueRef[3]){old, x});
}

static unsigned atomic_scope(Emitter *e) {
    return LLVMGetSyncScopeID(e->unit->context, e->dialect->atomic_scope, strlen(e->dialect->atomic_scope));
}

/* The exchange compares bits, so a NaN ends the loop like any other value. An update that changes nothing,
 * as most of a minimum's or a maximum's do, needs no exchange. */
static LLVMValueRef update_by_exchange(Emitter *e, Monoid monoid, Type type, LLVMValueRef address, LLVMValueRef x) {
    LLVMValueRef first = LLVMBuildLoad2(e->builder, ll_int_type(e, 8 * type_bytes(type)), address, "");
    LLVMSetVolatile(first, true);
    Repeat attempt = repeat_begin(e, first);
    LLVMValueRef old = emit_from_bits(e, type, attempt.carry);
    LLVMValueRef updated = emit_to_bits(e, type, apply(e, monoid, type, old, x));
    LLVMValueRef changes = LLVMBuildICmp(e->builder, LLVMIntNE, updated, attempt.carry, "");
    Guard guard = guard_begin(e, changes);
    LLVMValueRef exchange =
        LLVMBuildAtomicCmpXchgSyncScope(e->builder, address, attempt.carry, updated, LLVMAtomicOrderingMonotonic,
                                        LLVMAtomicOrderingMonotonic, atomic_scope(e));
    LLVMValueRef found = LLVMBuildExtractValue(e->builder, exchange, 0, "");
    guard_end(e, guard, &found, 1);
    found = ll_select(e, changes, found, attempt.carry);
    repeat_end(e, attempt, found, LLVMBuildICmp(e->builder, LLVMIntNE, found, attempt.carry, ""));
    return old;
}

/* For an update that changes nothing: many threads can poll one word without queueing for it. */
static LLVMValueRef load_atomically(Emitter *e, LLVMValueRef address, LLVMTypeRef type) {
    LLVMValueRef x = LLVMBuildLoad2(e->builder, type, address, "");
    LLVMSetOrdering(x, LLVMAtomicOrderingMonotonic);
    LLVMSetAtomicSyncScopeID(x, atomic_scope(e));
    return x;
}

static LLVMValueRef update_atomically(Emitter *e, Monoid monoid, Type type, LLVMValueRef address, LLVMValueRef x) {
    if (monoid == MONOID_OR && LLVMIsNull(x))
        return load_atomically(e, address, LLVMTypeOf(x));
    if (monoid == MONOID_MUL || (type_is_float(type) && monoid != MONOID_ADD))
        return update_by_exchange(e, monoid, type, address, x);
    const LLVMAtomicRMWBinOp instructions[] = {
        [MONOID_ADD] = type_is_float(type) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd,
        [MONOID_MIN] = type_is_signed(type) ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin,
        [MONOID_MAX] = type_is_signed(type) ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax,
        [MONOID_AND] = LLVMAtomicRMWBinOpAnd,
        [MONOID_OR] = LLVMAtomicRMWBinOpOr,
        [MONOID_XOR] = LLVMAtomicRMWBinOpXor,
    };
    return LLVMBuildAtomicRMWSyncScope(e->builder, instructions[monoid], address, x, LLVMAtomicOrderingMonotonic,
                                       atomic_scope(e));
}

void emit_update(Emitter *e, const Op *op) {
    const Value *array = access_array(op);
    Monoid monoid = (Monoid)op_attr(op, ATTR_MONOID, MONOID_ADD);
    Guard guard = guard_begin(e, emit_value(e, access_predicate(op)));
    LLVMValueRef address = access_address(e, op, 0), x = emit_value(e, access_value(op)), old;
    if (array_space(array) == SPACE_LOCAL) {
        old = load_element(e, op, 0);
        LLVMBuildStore(e->builder, apply(e, monoid, array->type, old, x), address);
    } else {
        old = update_atomically(e, monoid, array->type, address, x);
    }
    guard_end(e, guard, &old, 1);
    VEC_FOR(result, &op->results)
        define(e, *result, old);
}
