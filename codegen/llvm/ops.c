/* Sends each op to the code that spells it. */
#include "codegen/llvm/emitter.h"

LLVMValueRef emit_value(Emitter *e, const Value *value) {
    if (!value_is_const(value))
        return e->values[value->id];
    LLVMValueRef zero = LLVMConstNull(ll_int_type(e, 8 * type_bytes(value->type)));
    return emit_from_bits(e, value->type, ll_int_like(zero, (int64_t)value->bits));
}

void emit_refusal(Emitter *e, const Op *op, const char *reason) {
    diag_error(e->unit->diags, op->span, "cannot generate code for '%s': %s", op_info[op->kind].text, reason);
    VEC_FOR(result, &op->results)
        define(e, *result, LLVMGetPoison(capture_type(e->unit, e->dialect, *result)));
}

static void refuse_math(Emitter *e, const Op *op) { emit_refusal(e, op, "the pass expand-math must replace it first"); }

LLVMValueRef emit_elementwise_of(Emitter *e, const Op *op, LLVMValueRef *operands) {
    Type from = op_operand(op, 0)->type, to = op_result(op, 0)->type;
    if (op->kind == OP_SELECT)
        return ll_select(e, operands[0], operands[1], operands[2]);
    if (op->kind == OP_CAST)
        return emit_cast(e, to, from, operands[0]);
    if (op->kind == OP_BITCAST)
        return emit_from_bits(e, to, emit_to_bits(e, from, operands[0]));
    return emit_arithmetic(e, op->kind, from, operands);
}

static void emit_elementwise(Emitter *e, const Op *op) {
    LLVMValueRef operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = emit_operand(e, op, i);
    define(e, op_result(op, 0), emit_elementwise_of(e, op, operands));
}

static void emit_op(Emitter *e, const Op *op) {
    if (e->dialect->emit_op(e, op))
        return;
    // clang-format off
    switch (op->kind) {
    case OP_ADD: case OP_SUB: case OP_MUL: case OP_DIV: case OP_MIN: case OP_MAX: case OP_NEG: case OP_ABS:
    case OP_AND: case OP_OR: case OP_XOR: case OP_NOT: case OP_SHL: case OP_SHR: case OP_BIT_WIDTH: case OP_POPCOUNT:
    case OP_ALIGNED: case OP_EQ: case OP_NE: case OP_LT: case OP_LE: case OP_IN_RANGE: case OP_SELECT: case OP_CAST:
    case OP_BITCAST: case OP_FMA: case OP_FLOOR: case OP_CEIL: case OP_ROUND: case OP_SQRT:
        emit_elementwise(e, op);
        break;
    case OP_MOD: (type_is_float(op_result(op, 0)->type) ? refuse_math : emit_elementwise)(e, op); break;
    case OP_RSQRT: case OP_EXP: case OP_EXP2: case OP_EXPM1: case OP_LOG: case OP_LOG2: case OP_LOG1P: case OP_POW:
    case OP_SIN: case OP_COS: case OP_TANH: case OP_ERF: case OP_SIGMOID:
        refuse_math(e, op);
        break;

    case OP_SCRATCH: emit_scratch(e, op); break;
    case OP_READ: emit_read(e, op); break;
    case OP_WRITE: emit_write(e, op); break;
    case OP_UPDATE: emit_update(e, op); break;
    case OP_CHECK: emit_check(e, emit_operand(e, op, 0)); break;
    case OP_FAULTED: define(e, op_result(op, 0), emit_faulted(e)); break;
    case OP_PRINT: emit_print(e, op); break;
    case OP_IF: emit_if(e, op); break;
    case OP_SCAN: case OP_WHILE: emit_loop(e, op); break;
    case OP_YIELD: break; // The op around it reads its operands.
    case OP_BLOCK_ID: define(e, op_result(op, 0), e->block_id); break;

    case OP_THREAD_ID: case OP_CLUSTER_RANK: case OP_SEND: case OP_SHUFFLE: case OP_SHUFFLE_XOR: case OP_BARRIER:
    case OP_MBARRIER_INIT: case OP_MBARRIER_EXPECT: case OP_MBARRIER_ARRIVE: case OP_MBARRIER_TRACK:
    case OP_MBARRIER_WAIT: case OP_BULK_LOAD: case OP_BULK_STORE: case OP_COPY_ASYNC: case OP_SEND_ASYNC:
    case OP_COMMIT: case OP_WAIT_GROUP: case OP_ASYNC_FENCE:
    case OP_MMA: case OP_LOAD_MATRIX: case OP_STORE_MATRIX: case OP_PACK: case OP_UNPACK: case OP_WGMMA:
    case OP_WGMMA_FENCE: case OP_WGMMA_COMMIT: case OP_WGMMA_WAIT: case OP_TENSOR_LOAD: case OP_TENSOR_STORE:
    case OP_ELECT: case OP_NAMED_BARRIER: case OP_RELEASE_REGISTERS: case OP_CLAIM_REGISTERS: case OP_WARM:
        emit_refusal(e, op, "this target has no such instruction");
        break;
    case OP_PARAM: case OP_ARRAY: case OP_SEMAPHORE: case OP_LOAD: case OP_STORE: case OP_ATOMIC: case OP_DMA:
    case OP_WAIT: case OP_REQUIRE: case OP_GRID: case OP_EACH: case OP_REDUCE: case OP_ACCUMULATE: case OP_COMBINE:
    case OP_IS_ALIGNED: case OP_PROCESSORS: case OP_TENSOR_MAP: case OP_LAUNCH: case OP_PREFETCH:
        emit_refusal(e, op, "it does not belong in a launch");
        break;
    }
    // clang-format on
}

void emit_region(Emitter *e, const Region *region) {
    FOR_OPS(op, region)
        emit_op(e, op);
}
