/* The kernel's side of launch.h: its slots, and its faults. A thread that fails a check goes on to the end, since a
 * trap would kill the context and an early return would hang a barrier. */
#include "codegen/llvm/emitter.h"

Emitter emitter_begin(Unit *unit, const Dialect *dialect, const Launch *launch, LLVMValueRef function) {
    Emitter e = {.unit = unit,
                 .builder = unit->builder,
                 .dialect = dialect,
                 .launch = launch,
                 .function = function,
                 .values = ARENA_ARRAY(&unit->arena, LLVMValueRef, op_function(launch->op)->num_values),
                 .slots = LLVMGetParam(function, 0)};
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, ll_attribute(unit, "nounwind", 0));
    LLVMPositionBuilderAtEnd(e.builder, LLVMAppendBasicBlockInContext(unit->context, function, "entry"));
    e.fault = ll_alloca(&e, ll_int_type(&e, 32));
    LLVMBuildStore(e.builder, ll_i32(&e, 0), e.fault);
    return e;
}

LLVMValueRef emit_slot(Emitter *e, int slot, LLVMTypeRef type) {
    LLVMValueRef index = ll_i32(e, slot);
    LLVMValueRef address = LLVMBuildInBoundsGEP2(e->builder, ll_int_type(e, 64), e->slots, &index, 1, "");
    return LLVMBuildLoad2(e->builder, type, address, "");
}

LLVMTypeRef capture_type(const Unit *unit, const Dialect *dialect, const Value *capture) {
    return value_is_array(capture) ? LLVMPointerTypeInContext(unit->context, dialect->device_space)
                                   : ll_type(unit, capture->type);
}

LLVMValueRef emit_capture(Emitter *e, int index) {
    const Value *capture = e->launch->captures.items[index];
    int slot = NUM_HEADER_SLOTS + index;
    if (value_is_array(capture))
        return emit_slot(e, slot, capture_type(e->unit, e->dialect, capture));
    return emit_from_bits(e, capture->type, emit_slot(e, slot, ll_int_type(e, 8 * type_bytes(capture->type))));
}

static LLVMValueRef own_fault(Emitter *e) { return LLVMBuildLoad2(e->builder, ll_int_type(e, 32), e->fault, ""); }

static LLVMValueRef fault_word(Emitter *e) {
    return emit_slot(e, SLOT_FAULT, ll_pointer_type(e, e->dialect->device_space));
}

static LLVMValueRef reported_fault(Emitter *e) {
    LLVMValueRef word = LLVMBuildLoad2(e->builder, ll_int_type(e, 64), fault_word(e), "");
    LLVMSetVolatile(word, true);
    return word;
}

/* Ops are emitted in the order of a walk, which is that of launch->checks. */
void emit_check(Emitter *e, LLVMValueRef holds) {
    LLVMValueRef earlier = own_fault(e);
    LLVMValueRef has_earlier = ll_compare_int(e, LLVMIntNE, earlier, 0);
    LLVMValueRef stays = ll_binary(e, LLVMOr, has_earlier, holds);
    LLVMBuildStore(e->builder, ll_select(e, stays, earlier, ll_i32(e, ++e->num_checks)), e->fault);
}

/* An earlier report stays, since it may be the cause of this fault. */
static void report_fault(Emitter *e) {
    LLVMValueRef own = ll_resize(e, own_fault(e), 64);
    Guard failed = guard_begin(e, ll_compare_int(e, LLVMIntNE, own, 0));
    Guard is_first = guard_begin(e, ll_compare_int(e, LLVMIntEQ, reported_fault(e), 0));
    LLVMValueRef check = ll_binary_int(e, LLVMSub, own, 1);
    LLVMValueRef site = ll_binary(e, LLVMAdd, emit_slot(e, SLOT_SITES, ll_int_type(e, 64)), check);
    LLVMSetVolatile(LLVMBuildStore(e->builder, site, fault_word(e)), true);
    guard_end(e, is_first, NULL, 0);
    guard_end(e, failed, NULL, 0);
}

LLVMValueRef emit_faulted(Emitter *e) {
    report_fault(e);
    return ll_compare_int(e, LLVMIntNE, reported_fault(e), 0);
}

void emit_return(Emitter *e) {
    if (e->num_checks)
        report_fault(e);
    LLVMBuildRetVoid(e->builder);
}
