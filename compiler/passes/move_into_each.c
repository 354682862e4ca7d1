#include "compiler/passes/move_into_each.h"

#include "compiler/ir/memory.h"

#include "compiler/passes/regions.h"

bool is_small_each(const Op *op) {
    if (op->kind != OP_EACH && (op->kind != OP_GRID || op_is_on_host(op)))
        return false;
    const Value *lo = loop_lo(op), *hi = loop_hi(op);
    return value_is_const(lo) && value_is_const(hi) && (int64_t)lo->bits < (int64_t)hi->bits &&
           hi->bits - lo->bits <= MAX_SHARING_POINTS;
}

/* Whether `op` may write an array that `other` touches. Transfers are taken to. */
static bool disturbs(const Op *op, const Op *other) {
    if (op_has(op, WRITES) && (op->kind == OP_DMA || op->kind == OP_WAIT || op_may_read(other, access_array(op)) ||
                               op_may_write(other, access_array(op))))
        return true;
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            if (disturbs(inner, other))
                return true;
    return false;
}

static bool conflict(const Op *a, const Op *b) { return disturbs(a, b) || disturbs(b, a); }

static bool has_used_result(const Op *op) {
    VEC_FOR(result, &op->results)
        if ((*result)->uses)
            return true;
    return false;
}

/* The ops from the reduce on, as they are to stand in the `each`. */
typedef struct {
    OpList repeated; // In every point, before the old body.
    OpList once;     // In the first point, after it.
} Move;

static bool is_used_after(const Op *op, const Op *each) {
    VEC_FOR(result, &op->results)
        FOR_USES(use, *result)
            for (const Op *later = each->next; later; later = later->next)
                if (op_is_within(use->user, later))
                    return true;
    return false;
}

static const char *plan_move(Arena *arena, Op *reduce, Op *each, Move *move) {
    bool needed_after = false;
    for (Op *op = reduce; op != each; op = op->next) {
        if (!op_only_computes(op) && has_used_result(op))
            return "a statement between them cannot move";
        VEC_PUSH(arena, op_only_computes(op) ? &move->repeated : &move->once, op);
        needed_after |= is_used_after(op, each);
    }
    Op *yield = each->parent->last;
    if (needed_after && yield->operands.count > 0)
        return "a value before the 'each' may be needed after the block";
    for (Op *op = each->next; needed_after && op != yield; op = op->next)
        VEC_PUSH(arena, &move->once, op);
    return NULL;
}

static const char *check_move(const Move *move, const Op *each) {
    const char *ordered = "the statements around the 'each' must keep their order";
    VEC_FOR(repeated, &move->repeated) {
        if (conflict(*repeated, each))
            return ordered;
        VEC_FOR(once, &move->once)
            if (conflict(*repeated, *once))
                return ordered;
    }
    VEC_FOR(once, &move->once) {
        if (conflict(*once, each))
            return ordered;
        if (op_holds_kind(*once, OP_EACH) || op_holds_kind(*once, OP_GRID))
            return "another 'each' would have to move with it";
    }
    return NULL;
}

static Region *build_first_point(Op *each) {
    Builder b = builder_before(loop_body(each)->last);
    Op *branch = build_if(&b, build_binary(&b, OP_EQ, loop_index(each), loop_lo(each)));
    VEC_FOR(side, &branch->regions) {
        Builder end = builder_at_end(*side, each->span);
        build_yield(&end, NULL, 0);
    }
    return op_region(branch, 0);
}

const char *move_into_each(Arena *arena, Op *reduce, Op *each) {
    Move move = {0};
    const char *reason = plan_move(arena, reduce, each, &move);

    reason = reason ? reason : check_move(&move, each);
    if (reason)
        return reason;
    Region *first_point = move.once.count > 0 ? build_first_point(each) : NULL;
    VEC_FOR(op, &move.once)
        op_move(*op, first_point, first_point->last);
    Op *front = loop_body(each)->first;
    VEC_FOR(op, &move.repeated)
        op_move(*op, front->parent, front);
    return NULL;
}

bool merge_eaches(Op *first, Op *second) {
    if (!loops_share_range(first, second) || !op_attrs_equal(first, second))
        return false;
    for (const Op *op = first->next; op != second->next; op = op->next)
        if (conflict(first, op))
            return false;
    value_replace(loop_index(first), loop_index(second));
    region_move_ops(loop_body(first), loop_body(second)->first);
    op_erase(first);
    return true;
}
