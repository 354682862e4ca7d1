#include "compiler/passes/variation.h"

enum { ALL_FLAGS = LINEAR | MONOTONE | INVARIANT };

/* Of an integer op on x and y, which are not both invariant. A unary op has an invariant y. */
static unsigned combine_flags(Variation *v, const Op *op, unsigned x, unsigned y) {
    unsigned of_either = x & INVARIANT ? y : y & INVARIANT ? x : 0, of_first = y & INVARIANT ? x : 0;
    unsigned kept = (op_result(op, 0)->type == TYPE_I64 ? LINEAR : 0) | (range_is_exact(v->ranges, op) ? MONOTONE : 0);
    switch (op->kind) {
    case OP_ADD:
    case OP_SUB: return kept & (of_either | (x & y & LINEAR));
    case OP_MUL: return kept & of_either;
    case OP_NEG:
    case OP_SHL: return kept & of_first;
    case OP_CAST:
    case OP_DIV: return kept & of_first & MONOTONE;
    case OP_SHR: return of_first & MONOTONE;
    case OP_MIN:
    case OP_MAX: return of_either & MONOTONE;
    default: return 0;
    }
}

static unsigned flags_of_op(Variation *v, const Op *op) {
    if (!op_has(op, ELEMENTWISE) || op_has(op, MATH))
        return 0;
    unsigned flags[] = {ALL_FLAGS, ALL_FLAGS, ALL_FLAGS};
    for (int i = 0; i < op->operands.count; i++)
        flags[i] = variation_of(v, op_operand(op, i));
    if (flags[0] & flags[1] & flags[2] & INVARIANT)
        return ALL_FLAGS;
    return type_is_integer(op_result(op, 0)->type) ? combine_flags(v, op, flags[0], flags[1]) : 0;
}

unsigned variation_of(Variation *v, Value *value) {
    if (!value_is_inside(value, v->loop))
        return ALL_FLAGS;
    if (!value->op)
        return value == loop_index(v->loop) ? LINEAR | MONOTONE : 0;
    unsigned *flags = map_get(&v->known, value);
    if (!flags) {
        flags = ARENA_NEW(v->known.arena, unsigned);
        *flags = flags_of_op(v, value->op);
        map_put(&v->known, value, flags);
    }
    return *flags;
}

static Value *copy_out(const Variation *v, Value *value, Map *copies) {
    if (!value_is_inside(value, v->loop))
        return value;
    Value *copy = map_get(copies, value);
    if (!copy) {
        Value *operands[3] = {0};
        for (int i = 0; i < value->op->operands.count; i++)
            operands[i] = copy_out(v, op_operand(value->op, i), copies);
        Builder b = builder_before(v->loop);
        copy = build_elementwise(&b, value->op->kind, value->type, operands);
        map_put(copies, value, copy);
    }
    return copy;
}

Value *build_at_step(Variation *v, Value *value, Value *index) {
    Map copies = {.arena = v->known.arena};
    map_put(&copies, loop_index(v->loop), index);
    return copy_out(v, value, &copies);
}

static Value *slope_of(Variation *v, Value *value, Map *slopes) {
    Builder b = builder_before(v->loop);
    if (variation_of(v, value) & INVARIANT)
        return const_i64(b.fn, 0);
    if (!value->op)
        return const_i64(b.fn, 1);
    Value *slope = map_get(slopes, value);
    if (!slope) {
        bool scales = value->op->kind == OP_MUL || value->op->kind == OP_SHL;
        Value *operands[3] = {0};
        for (int i = 0; i < value->op->operands.count; i++) {
            Value *operand = op_operand(value->op, i);
            bool is_scale = scales && variation_of(v, operand) & INVARIANT;
            operands[i] = is_scale ? build_at_step(v, operand, NULL) : slope_of(v, operand, slopes);
        }
        slope = build_elementwise(&b, value->op->kind, TYPE_I64, operands);
        map_put(slopes, value, slope);
    }
    return slope;
}

Value *build_slope(Variation *v, Value *value) { return slope_of(v, value, &(Map){.arena = v->known.arena}); }
