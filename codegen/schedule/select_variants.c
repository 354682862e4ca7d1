#include "codegen/schedule/select_variants.h"

#include "compiler/ir/eval.h"

typedef struct {
    const Target *target;
    const Bits *arguments;
    const bool *given;
    Value **constants; // By value id: what a value equals in this call, or NULL.
} Selector;

static Value *constant_of(const Selector *s, Value *value) {
    return value_is_const(value) ? value : s->constants[value->id];
}

static Value *evaluate(const Selector *s, const Op *op) {
    Function *fn = op_function(op);
    Type type = op_result(op, 0)->type;
    if (op->kind == OP_PARAM) {
        int64_t position = op_attr(op, ATTR_POSITION, 0);
        return s->given[position] ? const_bits(fn, type, s->arguments[position]) : NULL;
    }
    if (op->kind == OP_IS_ALIGNED)
        return s->given[op_attr(op_operand(op, 0)->op, ATTR_POSITION, 0)] ? const_bool(fn, true) : NULL;
    if (!op_has(op, ELEMENTWISE) || op_has(op, MATH))
        return NULL;
    Bits operands[3] = {0};
    bool all_known = true;
    for (int i = 0; i < op->operands.count; i++) {
        Value *operand = constant_of(s, op_operand(op, i));
        if (operand && op->kind == OP_AND && operand->bits == 0)
            return operand;
        all_known &= operand != NULL;
        operands[i] = operand ? operand->bits : 0;
    }
    return all_known ? const_bits(fn, type, eval_elementwise(op->kind, type, op_operand(op, 0)->type, operands)) : NULL;
}

/* Returns the op to go on from. */
static Op *take_branch(Op *op, const Region *branch) {
    Op *next = branch->first->kind == OP_YIELD ? op->next : branch->first;
    while (branch->first->kind != OP_YIELD)
        op_move(branch->first, op->parent, op);
    VEC_FOR(result, &op->results)
        value_replace(*result, op_operand(branch->last, (*result)->index));
    op_erase(op);
    return next;
}

static void select_in(const Selector *s, const Region *region) {
    for (Op *op = region->first; op;) {
        Value *condition = op->kind == OP_IF ? constant_of(s, op_operand(op, 0)) : NULL;
        if (condition) {
            op = take_branch(op, op_region(op, !condition->bits));
            continue;
        }
        if (op->results.count == 1)
            s->constants[op_result(op, 0)->id] = evaluate(s, op);
        for (int i = 0; op->kind != OP_GRID && op->kind != OP_LAUNCH && i < op->regions.count; i++)
            select_in(s, op_region(op, i));
        op = op->next;
    }
}

void select_variants(Function *fn, const Target *target, const Bits *values, const bool *known) {
    Arena arena = {0};
    select_in(&(Selector){target, values, known, ARENA_ARRAY(&arena, Value *, fn->num_values)}, fn->body);
    arena_release(&arena);
}
