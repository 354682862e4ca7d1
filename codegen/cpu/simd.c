#include "codegen/cpu/simd.h"

#include "compiler/ir/memory.h"

Simd simd_begin(Emitter e) {
    Arena *arena = &e.unit->arena;
    return (Simd){.e = e,
                  .shapes = lanes_analyse(e.launch->op, arena),
                  .firsts = ARENA_ARRAY(arena, LLVMValueRef, op_function(e.launch->op)->num_values)};
}

LLVMTypeRef simd_type(const Simd *s, LLVMTypeRef element) {
    return LLVMVectorType(element, (unsigned)s->e.launch->threads);
}

LLVMValueRef simd_spread(Simd *s, LLVMValueRef x) {
    if (LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMVectorTypeKind)
        return x;
    LLVMValueRef none = LLVMGetPoison(simd_type(s, LLVMTypeOf(x)));
    LLVMValueRef one = LLVMBuildInsertElement(s->e.builder, none, x, ll_i32(&s->e, 0), "");
    return LLVMBuildShuffleVector(s->e.builder, one, none, LLVMConstNull(simd_type(s, ll_int_type(&s->e, 32))), "");
}

LLVMValueRef simd_first(Simd *s, const Value *value) {
    return simd_varies(s, value) ? s->firsts[value->id] : emit_value(&s->e, value);
}

LLVMValueRef simd_running(Simd *s, LLVMValueRef condition) {
    condition = simd_spread(s, condition);
    return s->mask ? ll_binary(&s->e, LLVMAnd, s->mask, condition) : condition;
}

LLVMValueRef simd_bits(Simd *s, LLVMValueRef mask) {
    return LLVMBuildBitCast(s->e.builder, mask, ll_int_type(&s->e, s->e.launch->threads), "");
}

LLVMValueRef simd_any(Simd *s, LLVMValueRef mask) { return ll_compare_int(&s->e, LLVMIntNE, simd_bits(s, mask), 0); }

/* In lane n, n xor `flip`. */
static LLVMValueRef lane_numbers(Simd *s, int64_t flip) {
    int lanes = s->e.launch->threads;
    LLVMValueRef *numbers = ARENA_ARRAY(&s->e.unit->arena, LLVMValueRef, lanes);
    for (int lane = 0; lane < lanes; lane++)
        numbers[lane] = ll_i32(&s->e, (lane ^ flip) & (lanes - 1));
    return LLVMConstVector(numbers, (unsigned)lanes);
}

/* A source value in the form that `like` has. */
static LLVMValueRef value_like(Simd *s, const Value *value, const Value *like) {
    return simd_varies(s, like) ? simd_value(s, value) : emit_value(&s->e, value);
}

static void emit_elementwise(Simd *s, const Op *op) {
    const Value *result = op_result(op, 0);
    LLVMValueRef operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = simd_value(s, op_operand(op, i));
    define(&s->e, result, emit_elementwise_of(&s->e, op, operands));
    if (s->shapes[result->id].kind != LANES_LINEAR)
        return;
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = simd_first(s, op_operand(op, i));
    s->firsts[result->id] = emit_elementwise_of(&s->e, op, operands);
}

static void emit_shuffle(Simd *s, const Op *op) {
    Emitter *e = &s->e;
    LLVMValueRef x = emit_operand(e, op, 0), lane = emit_operand(e, op, 1), moved = x;
    bool lane_varies = simd_varies(s, op_operand(op, 1));
    if (op->kind == OP_SHUFFLE)
        lane = ll_binary_int(e, LLVMAnd, lane, e->launch->threads - 1);
    if (!simd_varies(s, op_operand(op, 0))) {
        moved = value_like(s, op_operand(op, 0), op_result(op, 0));
    } else if (op->kind == OP_SHUFFLE_XOR) {
        moved = LLVMBuildShuffleVector(e->builder, x, x, lane_numbers(s, (int64_t)op_operand(op, 1)->bits), "");
    } else if (!lane_varies) {
        moved = LLVMBuildExtractElement(e->builder, x, lane, "");
    } else {
        for (int to = 0; to < e->launch->threads; to++) {
            LLVMValueRef from = LLVMBuildExtractElement(e->builder, lane, ll_i32(e, to), "");
            moved = LLVMBuildInsertElement(e->builder, moved, LLVMBuildExtractElement(e->builder, x, from, ""),
                                           ll_i32(e, to), "");
        }
    }
    define(e, op_result(op, 0), moved);
}

/* Each branch runs if any lane takes it. */
static void emit_masked_if(Simd *s, const Op *op) {
    Emitter *e = &s->e;
    LLVMValueRef condition = emit_operand(e, op, 0), outer = s->mask, *yielded[2];
    for (int arm = 0; arm < 2; arm++) {
        LLVMValueRef takes = arm ? LLVMBuildNot(e->builder, condition, "") : condition;
        if (lanes_diverge(s->shapes, op)) {
            s->mask = simd_running(s, takes);
            takes = simd_any(s, s->mask);
        }
        Guard guard = guard_begin(e, takes);
        emit_region(e, op_region(op, arm));
        yielded[arm] = ARENA_ARRAY(&e->unit->arena, LLVMValueRef, op->results.count);
        for (int i = 0; i < op->results.count; i++)
            yielded[arm][i] = value_like(s, op_operand(op_region(op, arm)->last, i), op_result(op, i));
        guard_end(e, guard, yielded[arm], op->results.count);
        s->mask = outer;
    }
    for (int i = 0; i < op->results.count; i++)
        define(e, op_result(op, i), ll_select(e, condition, yielded[0][i], yielded[1][i]));
}

/* Whether a scan's index is in range: a vector if the loop diverges. A `while` has no such test. */
static LLVMValueRef is_in_range(Simd *s, const Op *op, LLVMValueRef index) {
    LLVMValueRef in_range = LLVMConstAllOnes(ll_int_type(&s->e, 1));
    bool diverges = lanes_diverge(s->shapes, op);
    if (op->kind == OP_SCAN) {
        LLVMValueRef hi = emit_value(&s->e, loop_hi(op));
        index = diverges ? simd_spread(s, index) : index;
        in_range = LLVMBuildICmp(s->e.builder, LLVMIntSLT, index, diverges ? simd_spread(s, hi) : hi, "");
    }
    return diverges ? simd_running(s, in_range) : in_range;
}

static LLVMValueRef load_cell(Simd *s, LLVMValueRef cell) {
    return LLVMBuildLoad2(s->e.builder, LLVMGetAllocatedType(cell), cell, "");
}

/* It runs while any lane does, and a lane that has left keeps its carries. They live in cells, which LLVM promotes. */
static void emit_masked_loop(Simd *s, const Op *op) {
    Emitter *e = &s->e;
    const Region *body = loop_body(op);
    bool counts = op->kind == OP_SCAN, diverges = lanes_diverge(s->shapes, op);
    LLVMValueRef outer = s->mask, index = NULL, *cells = ARENA_ARRAY(&e->unit->arena, LLVMValueRef, body->args.count);
    for (int i = 0; i < body->args.count; i++) {
        LLVMValueRef first = value_like(s, op_operand(op, counts && i ? i + 1 : i), body->args.items[i]);
        cells[i] = ll_alloca(e, LLVMTypeOf(first));
        LLVMBuildStore(e->builder, first, cells[i]);
        index = i ? index : first;
    }
    LLVMValueRef running = is_in_range(s, op, index);
    Guard any = guard_begin(e, diverges ? simd_any(s, running) : running);
    Repeat repeat = repeat_begin(e, running);
    s->mask = diverges ? repeat.carry : outer;
    for (int i = 0; i < body->args.count; i++)
        define(e, body->args.items[i], load_cell(s, cells[i]));
    emit_region(e, body);
    for (int i = counts; i < body->args.count; i++) {
        LLVMValueRef next = value_like(s, op_operand(body->last, i + !counts), body->args.items[i]);
        LLVMBuildStore(e->builder, diverges ? ll_select(e, s->mask, next, load_cell(s, cells[i])) : next, cells[i]);
    }
    if (counts) {
        index = ll_binary_int(e, LLVMAdd, emit_value(e, loop_index(op)), 1);
        LLVMBuildStore(e->builder, index, cells[0]);
    }
    LLVMValueRef go_on = emit_operand(e, body->last, 0);
    running = ll_binary(e, LLVMAnd, diverges ? simd_spread(s, go_on) : go_on, is_in_range(s, op, index));
    repeat_end(e, repeat, running, diverges ? simd_any(s, running) : running);
    guard_end(e, any, NULL, 0);
    s->mask = outer;
    for (int i = 0; i < op->results.count; i++)
        define(e, op_result(op, i), load_cell(s, cells[counts + i]));
}

static bool touches_lanes(const Simd *s, const Op *op) {
    bool touches = op->regions.count && lanes_diverge(s->shapes, op);
    VEC_FOR(result, &op->results)
        touches |= simd_varies(s, *result);
    VEC_FOR(use, &op->operands)
        touches |= simd_varies(s, (*use)->value);
    return touches;
}

static void refuse(Simd *s, const Op *op) {
    emit_refusal(&s->e, op, "on a CPU it needs a block of one thread");
    VEC_FOR(result, &op->results)
        define(&s->e, *result, value_like(s, *result, *result));
}

bool simd_emit_op(Simd *s, const Op *op) {
    Emitter *e = &s->e;
    bool is_each_lanes_own = op->kind == OP_UPDATE || op->kind == OP_PRINT ||
                             (op->kind == OP_SCRATCH && array_space(op_result(op, 0)) == SPACE_LOCAL);
    if (op->kind == OP_YIELD || (!touches_lanes(s, op) && !op_has(op, COLLECTIVE) && !is_each_lanes_own))
        return false;
    switch (op->kind) {
    case OP_THREAD_ID:
        define(e, op_result(op, 0), lane_numbers(s, 0));
        s->firsts[op_result(op, 0)->id] = ll_i32(e, 0);
        break;
    case OP_SHUFFLE:
    case OP_SHUFFLE_XOR: emit_shuffle(s, op); break;
    case OP_READ: simd_read(s, op); break;
    case OP_WRITE: simd_write(s, op); break;
    case OP_IF: emit_masked_if(s, op); break;
    case OP_SCAN:
    case OP_WHILE: emit_masked_loop(s, op); break;
    case OP_CHECK: {
        LLVMValueRef fails = simd_any(s, simd_running(s, LLVMBuildNot(e->builder, emit_operand(e, op, 0), "")));
        emit_check(e, LLVMBuildNot(e->builder, fails, ""));
        break;
    }
    default: {
        bool is_spelled = op_has(op, ELEMENTWISE) && !op_has(op, MATH) &&
                          !(op->kind == OP_MOD && type_is_float(op_result(op, 0)->type));
        (is_spelled ? emit_elementwise : refuse)(s, op);
    }
    }
    return true;
}
