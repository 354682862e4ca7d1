/* Structured regions to blocks and phis. */
#include "codegen/llvm/emitter.h"

static LLVMBasicBlockRef new_block(Emitter *e, const char *name) {
    return LLVMCreateBasicBlockInContext(e->unit->context, name);
}

/* Blocks join the function as they are entered, which keeps them in the source's order. */
static void enter_block(Emitter *e, LLVMBasicBlockRef block) {
    LLVMAppendExistingBasicBlock(e->function, block);
    LLVMPositionBuilderAtEnd(e->builder, block);
}

/* Ends the current block with a jump, and returns it. */
static LLVMBasicBlockRef jump(Emitter *e, LLVMBasicBlockRef to) {
    LLVMBuildBr(e->builder, to);
    return LLVMGetInsertBlock(e->builder);
}

static LLVMBasicBlockRef branch(Emitter *e, LLVMValueRef condition, LLVMBasicBlockRef yes, LLVMBasicBlockRef no) {
    LLVMBuildCondBr(e->builder, condition, yes, no);
    return LLVMGetInsertBlock(e->builder);
}

static LLVMValueRef new_phi(Emitter *e, LLVMValueRef value, LLVMBasicBlockRef from) {
    LLVMValueRef phi = LLVMBuildPhi(e->builder, LLVMTypeOf(value), "");
    LLVMAddIncoming(phi, &value, &from, 1);
    return phi;
}

static LLVMValueRef add_to_phi(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef from) {
    LLVMAddIncoming(phi, &value, &from, 1);
    return phi;
}

Guard guard_begin(Emitter *e, LLVMValueRef condition) {
    if (condition == ll_int_like(condition, 1))
        return (Guard){0};
    LLVMBasicBlockRef guarded = new_block(e, "guarded"), after = new_block(e, "after");
    Guard guard = {branch(e, condition, guarded, after), after};
    enter_block(e, guarded);
    return guard;
}

void guard_end(Emitter *e, Guard guard, LLVMValueRef *values, int count) {
    if (!guard.after)
        return;
    LLVMBasicBlockRef guarded = jump(e, guard.after);
    enter_block(e, guard.after);
    for (int i = 0; i < count; i++) {
        LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(values[i]));
        values[i] = add_to_phi(new_phi(e, values[i], guarded), zero, guard.skipped_from);
    }
}

Repeat repeat_begin(Emitter *e, LLVMValueRef first) {
    LLVMBasicBlockRef body = new_block(e, "repeat"), before = jump(e, body);
    enter_block(e, body);
    return (Repeat){body, new_phi(e, first, before)};
}

void repeat_end(Emitter *e, Repeat repeat, LLVMValueRef next, LLVMValueRef again) {
    LLVMBasicBlockRef after = new_block(e, "after");
    add_to_phi(repeat.carry, next, branch(e, again, repeat.body, after));
    enter_block(e, after);
}

void emit_if(Emitter *e, const Op *op) {
    LLVMBasicBlockRef arms[2] = {new_block(e, "then"), new_block(e, "else")}, after = new_block(e, "after");
    branch(e, emit_operand(e, op, 0), arms[0], arms[1]);
    for (int arm = 0; arm < 2; arm++) {
        enter_block(e, arms[arm]);
        emit_region(e, op_region(op, arm));
        arms[arm] = jump(e, after);
    }
    enter_block(e, after);
    for (int i = 0; i < op->results.count; i++) {
        LLVMValueRef phi = new_phi(e, emit_operand(e, op_region(op, 0)->last, i), arms[0]);
        define(e, op_result(op, i), add_to_phi(phi, emit_operand(e, op_region(op, 1)->last, i), arms[1]));
    }
}

/* Advances a scan's index, and tells whether it is still in range. It was below hi, so it cannot overflow. */
static LLVMValueRef step_index(Emitter *e, const Op *scan, LLVMValueRef *next) {
    LLVMValueRef index = emit_value(e, loop_index(scan));
    *next = LLVMBuildNSWAdd(e->builder, index, ll_int_like(index, 1), "");
    // LLVM turns `i + 1 < 1` into an unsigned test, which ptxas 13.0 gets wrong where the index passes from -1 to 0.
    const Value *lo = loop_lo(scan), *hi = loop_hi(scan);
    bool may_pass_zero = value_is_const(hi) && (value_is_const(lo) ? (int64_t)lo->bits < 0 : (int64_t)hi->bits <= 1);
    return LLVMBuildICmp(e->builder, may_pass_zero ? LLVMIntNE : LLVMIntSLT, *next, emit_value(e, hi), "");
}

/* The test is at the bottom, and a scan has another before its first step. */
void emit_loop(Emitter *e, const Op *op) {
    const Region *region = loop_body(op);
    bool counts = op->kind == OP_SCAN;
    int first_operand = counts ? 2 : 0, first_arg = counts ? 1 : 0;
    LLVMBasicBlockRef body = new_block(e, "loop"), after = new_block(e, "after"), before;
    if (counts) {
        LLVMValueRef lo = emit_value(e, loop_lo(op)), hi = emit_value(e, loop_hi(op));
        before = branch(e, LLVMBuildICmp(e->builder, LLVMIntSLT, lo, hi, ""), body, after);
        enter_block(e, body);
        define(e, loop_index(op), new_phi(e, lo, before));
    } else {
        before = jump(e, body);
        enter_block(e, body);
    }
    for (int i = 0; i < op->results.count; i++)
        define(e, region->args.items[first_arg + i], new_phi(e, emit_operand(e, op, first_operand + i), before));

    emit_region(e, region);
    LLVMValueRef again = emit_operand(e, region->last, 0), next_index = NULL;
    if (counts)
        again = ll_binary(e, LLVMAnd, again, step_index(e, op, &next_index));
    LLVMBasicBlockRef bottom = branch(e, again, body, after);
    if (counts)
        add_to_phi(emit_value(e, loop_index(op)), next_index, bottom);

    enter_block(e, after);
    for (int i = 0; i < op->results.count; i++) {
        LLVMValueRef next = emit_operand(e, region->last, 1 + i), result = new_phi(e, next, bottom);
        add_to_phi(emit_value(e, region->args.items[first_arg + i]), next, bottom);
        if (counts)
            add_to_phi(result, emit_operand(e, op, first_operand + i), before);
        define(e, op_result(op, i), result);
    }
}
