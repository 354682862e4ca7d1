#include "codegen/schedule/survey/repeated_exp.h"

#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/match.h"

/* The accumulator behind `top`, if that is the maximum of a running sum with no filter. */
static Op *running_maximum(const Value *top) {
    if (!value_def(top, OP_REDUCE))
        return NULL;
    const Value *partial = op_operand(loop_body(top->op)->last, top->index);
    if (partial->op->kind != OP_ACCUMULATE || !value_is_int(op_operand(partial->op, 0), 1))
        return NULL;
    FOR_USES(use, partial)
        if (use->user->kind == OP_ACCUMULATE && use->user->operands.count == 3 && op_operand(use->user, 2) == partial)
            return partial->op;
    return NULL;
}

static bool is_same_row(const Op *maximum, const Op *loop, const Value *x, Arena *arena) {
    const Op *reduce = op_parent(maximum);
    if (!loop_is_parallel(loop) || loop->parent != reduce->parent || !loops_share_range(reduce, loop))
        return false;
    FOR_NESTED_OPS(op, loop_body(reduce))
        if (op->kind == OP_LOAD && !array_is_read_only(access_array(op)))
            return false;
    Match match = match_create(arena);
    match_assume(&match, loop_body(reduce), loop_body(loop));
    return match_values(&match, op_operand(maximum, 1), x);
}

bool find_repeated_exp(const Op *op, Arena *arena, RepeatedExp *found) {
    const Op *exp = op->kind == OP_DIV ? value_def(op_operand(op, 0), OP_EXP) : op, *loop = op_parent(op);
    *found = (RepeatedExp){.divisor = exp == op ? NULL : op_operand(op, 1)};
    found->difference = exp && exp->kind == OP_EXP ? value_def(op_operand(exp, 0), OP_SUB) : NULL;
    found->maximum = found->difference ? running_maximum(op_operand(found->difference, 1)) : NULL;
    return found->maximum && loop && !(found->divisor && value_is_inside(found->divisor, loop)) &&
           is_same_row(found->maximum, loop, op_operand(found->difference, 0), arena);
}
