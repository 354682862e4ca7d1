/* Replace what is known at compile time: constant arithmetic, comparisons that ranges decide, branches that cannot be
 * taken, loops that cannot run, accesses that are switched off, checks that cannot fail, carries that never change.
 *
 *   %a = add %x, 1                %b = add %x, 3
 *   %b = add %a, 2         =>     %c = shr %b, 2
 *   %c = div %b, 4
 *
 * Every rewrite is exact, for floats too. algebra.c has those of elementwise ops. */
#include "compiler/ir/memory.h"
#include "compiler/passes/algebra.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

/* A round does not visit the ops that it makes, and seldom leaves work for a third. */
enum { MAX_ROUNDS = 6 };

static bool fold_elementwise(Builder *b, Op *op, Ranges *ranges) {
    Value *simpler = algebra_simplify(b, ranges, op);
    if (simpler)
        op_replace(op, simpler);
    return simpler != NULL;
}

static bool erase_if_constant(Op *op, int operand, bool truth) {
    if (!value_is_int(op_operand(op, operand), truth))
        return false;
    VEC_FOR(result, &op->results)
        value_replace(*result, const_bits(op_function(op), (*result)->type, 0));
    op_erase(op);
    return true;
}

/* Replaces an op by a region of its own that runs exactly once. The last of the yield's operands are the results. */
static void dissolve(Op *op, Region *region) {
    int skipped = region->last->operands.count - op->results.count;
    region_move_ops(region, op);
    VEC_FOR(result, &op->results)
        value_forward(*result, region_yielded(region, skipped + (*result)->index));
    op_erase(op);
}

static bool fold_if(Builder *b, Op *op) {
    Value *condition = op_operand(op, 0);
    if (value_is_const(condition)) {
        dissolve(op, op_region(op, !condition->bits));
        return true;
    }
    bool changed = false;
    VEC_FOR(result, &op->results) {
        Value *yes = region_yielded(op_region(op, 0), (*result)->index);
        Value *no = region_yielded(op_region(op, 1), (*result)->index);
        if ((*result)->uses && !value_is_inside(yes, op) && !value_is_inside(no, op))
            changed |= value_forward(*result, build_select(b, condition, yes, no));
    }
    return changed;
}

static Value *result_of_empty_loop(const Op *loop, int i) {
    if (loop->kind == OP_SCAN)
        return op_operand(loop, first_carry_operand(loop) + i);
    Value *partial = region_yielded(loop_body(loop), i);
    const Op *accumulator = partial->op;
    if (accumulator->kind == OP_COMBINE)
        return op_operand(accumulator, 1 + accumulator->results.count + partial->index);
    return const_identity(op_function(loop), (Monoid)op_attr(accumulator, ATTR_MONOID, MONOID_ADD), partial->type);
}

static bool erase_if_empty(Op *loop, Ranges *ranges) {
    Range lo = range_of(ranges, loop_lo(loop)), hi = range_of(ranges, loop_hi(loop));
    if (loop_lo(loop) != loop_hi(loop) && lo.least < hi.most)
        return false;
    VEC_FOR(result, &loop->results)
        value_replace(*result, result_of_empty_loop(loop, (*result)->index));
    op_erase(loop);
    return true;
}

static bool runs_once(const Op *loop) {
    if (loop->kind == OP_WHILE)
        return value_is_int(region_yielded(loop_body(loop), 0), false);
    // A scan with a schedule word or a layout is left for the pass that reads it.
    Value *lo = loop_lo(loop), *hi = loop_hi(loop);
    return loop->attrs.count == 0 && value_is_const(lo) && value_is_const(hi) && hi->bits - lo->bits == 1;
}

static bool fold_carries(Op *loop) {
    Region *body = loop_body(loop);
    bool once = runs_once(loop), changed = false;
    VEC_FOR(result, &loop->results) {
        int i = (*result)->index;
        Value *first = op_operand(loop, first_carry_operand(loop) + i);
        Value *arg = body->args.items[first_carry_arg(loop) + i], *next = region_yielded(body, 1 + i);
        bool constant = next == arg || next == first;
        if (constant || once)
            changed |= value_forward(arg, first);
        if (constant)
            changed |= value_forward(*result, first);
    }
    if (once) {
        if (loop->kind == OP_SCAN)
            value_replace(loop_index(loop), loop_lo(loop));
        dissolve(loop, body);
    }
    return changed || once;
}

static bool merge_equal_results(Op *reduce) {
    bool changed = false;
    for (int i = 1; i < reduce->results.count; i++)
        for (int earlier = 0; earlier < i && op_result(reduce, i)->uses; earlier++)
            if (region_yielded(loop_body(reduce), earlier) == region_yielded(loop_body(reduce), i))
                changed |= value_forward(op_result(reduce, i), op_result(reduce, earlier));
    return changed;
}

/* An accumulator only sees its terms where it keeps them. */
static bool fold_terms(Op *accumulator) {
    bool changed = false;
    for (int i = 1; i <= accumulator->results.count; i++) {
        Op *select = value_def(op_operand(accumulator, i), OP_SELECT), *inverse = op_operand(accumulator, 0)->op;
        if (!select)
            continue;
        bool kept = op_operand(select, 0) == op_operand(accumulator, 0);
        if (kept || (inverse && inverse->kind == OP_NOT && op_operand(inverse, 0) == op_operand(select, 0))) {
            op_set_operand(accumulator, i, op_operand(select, kept ? 1 : 2));
            changed = true;
        }
    }
    return changed;
}

static bool fold_op(Builder *b, Op *op, void *ranges) {
    if (op_has(op, ELEMENTWISE))
        return fold_elementwise(b, op, ranges);
    if (op_has(op, ACCESS) || op->kind == OP_DMA)
        return erase_if_constant(op, 1, false);
    if (op_has(op, LOOP) && erase_if_empty(op, ranges))
        return true;
    switch (op->kind) {
    case OP_CHECK:
    case OP_REQUIRE: return erase_if_constant(op, 0, true);
    case OP_PRINT: return erase_if_constant(op, 0, false);
    case OP_IF: return fold_if(b, op);
    case OP_SCAN:
    case OP_WHILE: return fold_carries(op);
    case OP_REDUCE: return merge_equal_results(op);
    case OP_ACCUMULATE:
    case OP_COMBINE: return fold_terms(op);
    default: return false;
    }
}

static bool fold_round(Function *fn) {
    Arena scratch = {0};
    Ranges ranges = {.known.arena = &scratch};
    bool changed = rewrite_region(fn->body, fold_op, &ranges);
    arena_release(&scratch);
    return changed;
}

bool pass_fold(Function *fn) {
    int rounds = 0;
    while (rounds < MAX_ROUNDS && fold_round(fn))
        rounds++;
    return rounds > 0;
}
