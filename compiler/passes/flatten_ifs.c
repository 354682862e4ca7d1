/* Turn cheap branches inside a grid into straight code, which vectorises, and which the other passes see through.
 *
 *   %r = if %c {                       check (or %ok, (not %c))
 *     check %ok                        %v = load %x, (and %ok, %c), %i
 *     %v = load %x, %ok, %i     =>     %r = select %c, %v, 0.0
 *     yield %v
 *   } else { yield 0.0 }
 *
 * Arithmetic is total, so only accesses and checks need the condition. Inside a reduction the budget is larger, and a
 * branch may hold a small reduction of its own, so that a filtered sum of dot products keeps the shape of a plain one.
 */
#include "compiler/ir/memory.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

/* In simple instructions, for one branch. */
enum { BUDGET = 64, BUDGET_IN_REDUCTION = 256, TOO_DEAR = 1 << 16, MATH_COST = 8, READ_COST = 2, WRITE_COST = 8 };
enum { MAX_INNER_EXTENT = 512 };

static bool is_small_reduction(const Op *reduce) {
    Value *lo = loop_lo(reduce), *hi = loop_hi(reduce);
    if (value_is_const(lo) && value_is_const(hi))
        return hi->bits - lo->bits <= MAX_INNER_EXTENT;
    return value_is_on_host(lo) && value_is_on_host(hi);
}

static int cost_of(const Op *op, const Op *branch) {
    if (op_has(op, ELEMENTWISE))
        return op_has(op, MATH) ? MATH_COST : 1;
    switch (op->kind) {
    case OP_YIELD:
    case OP_CHECK: return 0;
    case OP_ACCUMULATE:
    case OP_COMBINE: return 1;
    case OP_LOAD: return READ_COST;
    case OP_STORE:
    case OP_ATOMIC: return WRITE_COST;
    case OP_REDUCE: return op_enclosing(branch, OP_REDUCE) && is_small_reduction(op) ? 1 : TOO_DEAR;
    default: return TOO_DEAR;
    }
}

static bool is_cheap(const Region *region) {
    int left = op_enclosing(region->owner, OP_REDUCE) ? BUDGET_IN_REDUCTION : BUDGET;
    for (const Op *op = region->first; op && left >= 0; op = op_walk_next(op, region))
        left -= cost_of(op, region->owner);
    return left >= 0;
}

/* Such a load is better without the guard, so that it can leave the loop. Others keep it, and save their traffic. */
static bool loads_same_element(const Op *op) {
    const Op *loop = op_parent(op);
    while (!op_repeats(loop))
        loop = op_parent(loop);
    for (int axis = 0; op->kind == OP_LOAD && axis < access_num_indices(op); axis++)
        if (value_is_inside(access_index(op, axis), loop))
            return false;
    return op->kind == OP_LOAD;
}

static bool flatten_if(Builder *b, Op *op, void *prover) {
    if (op->kind != OP_IF || !op_enclosing(op, OP_GRID) || !is_cheap(op_region(op, 0)) || !is_cheap(op_region(op, 1)))
        return false;
    Value *guards[] = {op_operand(op, 0), build_unary(b, OP_NOT, op_operand(op, 0))};
    for (int side = 0; side < 2; side++)
        FOR_OPS_SAFE(inner, op_region(op, side)) {
            if (inner->kind == OP_YIELD)
                break;
            op_move(inner, op->parent, op);
            guard_op(inner, guards[side], loads_same_element(inner) ? prover : NULL);
        }
    VEC_FOR(result, &op->results) {
        int i = (*result)->index;
        Value *yes = region_yielded(op_region(op, 0), i), *no = region_yielded(op_region(op, 1), i);
        value_forward(*result, build_select(b, guards[0], yes, no));
    }
    op_erase(op);
    return true;
}

bool pass_flatten_ifs(Function *fn) { return rewrite_with_prover(fn, flatten_if); }
