/* A thread that holds its part of a row has already taken each exp(x − r), for a running sum, where r is its own
 * maximum so far. A later exp(x − top) of the same row is then one product, in place of a second exponential:
 *
 *   exp(x − top) / total   =   exp(x − r) · (exp(r − top) / total)
 *
 * `share` finds the first factor, and the second is the same for all the thread's slots. Neither can overflow, since
 * x <= r <= top; and where top is not finite the product has the 0 or the NaN of the plain form. */
#include "codegen/lower/lower.h"

#include "compiler/passes/match.h"

/* The accumulator behind `top`, if that is the maximum of a running sum over one tile, with no filter. */
static const Op *running_maximum(const Value *top) {
    const Op *reduce = value_def(top, OP_REDUCE);
    if (!reduce || !loop_is_team(reduce) || loop_layout(reduce).steps != 1)
        return NULL;
    const Value *partial = op_operand(loop_body(reduce)->last, top->index);
    if (partial->op->kind != OP_ACCUMULATE || !value_is_int(op_operand(partial->op, 0), 1))
        return NULL;
    FOR_USES(use, partial)
        if (use->user->kind == OP_ACCUMULATE && use->user->operands.count == 3 && op_operand(use->user, 2) == partial)
            return partial->op;
    return NULL;
}

/* Whether each thread meets the same elements in `loop` as it did in `reduce`. */
static bool walks_alike(const Op *reduce, const Op *loop) {
    Layout a = loop_layout(reduce), b = loop_layout(loop);
    if (op_parent(loop) != op_parent(reduce) || a.vector != b.vector || a.repeat != b.repeat || a.steps != b.steps ||
        a.whole_vectors != b.whole_vectors)
        return false;
    FOR_NESTED_OPS(op, loop_body(reduce))
        if (op->kind == OP_LOAD && !array_is_read_only(access_array(op)))
            return false;
    return true;
}

static bool is_same_row(Lowering *l, const Op *maximum, const Op *loop, const Value *x) {
    const Op *reduce = op_parent(maximum);
    Match match = match_create(l->arena);
    match_assume(&match, loop_body(reduce), loop_body(loop));
    return walks_alike(reduce, loop) && loop_lo(reduce) == loop_lo(loop) && loop_hi(reduce) == loop_hi(loop) &&
           match_values(&match, op_operand(maximum, 1), x);
}

bool lower_reused_exp(Lowering *l, const Op *op) {
    const Op *exp = op->kind == OP_DIV ? value_def(op_operand(op, 0), OP_EXP) : op;
    const Op *difference = exp && exp->kind == OP_EXP ? value_def(op_operand(exp, 0), OP_SUB) : NULL;
    const Op *loop = op_parent(op), *maximum = difference ? running_maximum(op_operand(difference, 1)) : NULL;
    if (!maximum || !loop || !loop_is_team(loop) || (op != exp && value_is_inside(op_operand(op, 1), loop)) ||
        !is_same_row(l, maximum, loop, op_operand(difference, 0)))
        return false;
    Tile partial = tile_of(l, op_result(maximum, 0)), own = tile_new(l, partial.axes);
    for (int s = 0; s < tile_size(l, own.axes); s++)
        own.slots[s] = build_finite_clamp(&l->b, partial.slots[s]);
    Type type = op_result(op, 0)->type;
    Tile known = tile_apply(l, OP_EXP, type, (Tile[3]){tile_binary(l, OP_SUB, operand_tile(l, difference, 0), own)});
    Tile factor = tile_apply(l, OP_EXP, type, (Tile[3]){tile_binary(l, OP_SUB, own, operand_tile(l, difference, 1))});
    if (op != exp)
        factor = tile_binary(l, OP_DIV, factor, operand_tile(l, op, 1));
    tile_bind(l, op_result(op, 0), tile_binary(l, OP_MUL, known, factor));
    return true;
}
