#include "compiler/passes/regions.h"

#include "compiler/ir/memory.h"

bool op_only_computes(const Op *op) {
    return op->kind != OP_YIELD && !op_holds(op, WRITES | PINNED | DECLARES_ARRAY) && !op_holds_kind(op, OP_GRID);
}

void region_move_ops(Region *region, Op *before) {
    while (region->first != region->last)
        op_move(region->first, before->parent, before);
}

bool value_forward(Value *old, Value *with) {
    bool used = old->uses && old != with;
    if (!with->name && with->op)
        with->name = old->name;
    value_replace(old, with);
    return used;
}

Value *reduce_add_result(Value *partial) {
    op_add_operand(partial->op->parent->last, partial);
    return op_add_result(op_parent(partial->op), partial->type);
}

bool is_plain_accumulator(const Op *op, Monoid monoid) {
    return op && op->kind == OP_ACCUMULATE && op->operands.count == 2 && op_attr(op, ATTR_MONOID, -1) == monoid;
}

Op *accumulator_of(const Value *value, const Region *region) {
    const Op *reduce = value_def(value, OP_REDUCE);
    return reduce && reduce->parent == region ? region_yielded(loop_body(reduce), value->index)->op : NULL;
}

Value *clamped_value(const Value *shift) {
    const Op *upper = value_def(shift, OP_MIN), *lower = upper ? value_def(op_operand(upper, 0), OP_MAX) : NULL;
    if (!lower)
        return NULL;
    Function *fn = op_function(upper);
    double largest = bits_to_double(shift->type, bits_largest_finite(shift->type));
    bool to_finite = op_operand(upper, 1) == const_float(fn, shift->type, largest) &&
                     op_operand(lower, 1) == const_float(fn, shift->type, -largest);
    return to_finite ? op_operand(lower, 0) : NULL;
}

OpList repeatable_ops(const Op *loop, Arena *arena) {
    OpList ops = {0};
    Map known = {.arena = arena};
    map_put(&known, loop_index(loop), loop_index(loop));
    FOR_OPS(op, loop_body(loop)) {
        bool is_known = op_has(op, ELEMENTWISE) || (op->kind == OP_LOAD && array_is_read_only(access_array(op)));
        VEC_FOR(use, &op->operands)
            is_known &= !value_is_inside((*use)->value, loop) || map_get(&known, (*use)->value);
        if (is_known) {
            map_put(&known, op_result(op, 0), op);
            VEC_PUSH(arena, &ops, op);
        }
    }
    return ops;
}

bool op_follows_check(const Op *op) {
    for (op = op->prev; op; op = op->prev)
        if (op_holds(op, FAULTS))
            return true;
    return false;
}
