/* On a CPU an exponential costs more than a pass over a row that is in the cache. So where a later loop repeats those
 * of a running sum (repeated_exp.h), and the row is short enough, the maximum gets its own pass again and each
 * exponential is taken once. A row that fits one vector keeps them in a register.
 *
 *   %top, %sum = reduce %j { running sum of exp(%x − r) }        %top = reduce %j { max %x }
 *   each %j { … exp(%x − %top) / %total … }               =>     each %j { %kept[%j] = exp(%x − r(%top)) }
 *                                                                %sum = reduce %j { add %kept[%j] }
 *                                                                each %j { … %kept[%j] * %factor … }
 */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/plans/plans.h"
#include "codegen/schedule/survey/repeated_exp.h"
#include "codegen/schedule/survey/rewrite_grids.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/passes.h"

enum { KEPT_BYTES = 64 << 10 };

/* The last op that repeats the exponentials of `reduce`, or of any team loop if that is NULL. */
static Op *find_last_repeat(const Survey *s, const Op *reduce, RepeatedExp *found) {
    Op *last = NULL;
    RepeatedExp one;
    FOR_NESTED_OPS(op, loop_body(s->grid)) {
        if (!op_has(op, ELEMENTWISE) || !op_result(op, 0)->uses || !find_repeated_exp(op, s->arena, &one))
            continue;
        VEC_FOR(team, &s->teams)
            if (*team == op_parent(one.maximum) && (!reduce || reduce == *team)) {
                last = op;
                *found = one;
            }
    }
    return last;
}

static Value *place_in(Builder *b, const Op *loop) { return build_binary(b, OP_SUB, loop_index(loop), loop_lo(loop)); }

static Value *load_kept(Op *before, Value *kept) {
    Builder b = builder_before(before);
    return build_load(&b, kept, const_bool(b.fn, true), (Value *[]){place_in(&b, op_parent(before))});
}

static void build_keeping(Builder *b, const Op *maximum, Value *top, Value *kept, Arena *arena) {
    const Op *reduce = op_parent(maximum);
    Value *shift = build_finite_clamp(b, top);
    Op *each = build_loop(b, OP_EACH, loop_lo(reduce), loop_hi(reduce), loop_index(reduce)->name);
    Builder inner = builder_at_end(loop_body(each), b->span);
    Map values = {.arena = arena};
    map_put(&values, loop_index(reduce), loop_index(each));
    for (const Op *op = loop_body(reduce)->first; op != maximum; op = op->next)
        if (!op_has(op, ACCUMULATES))
            clone_op(&inner, op, &values);
    Value *x = clone_lookup(b->fn, &values, op_operand(maximum, 1));
    Value *exp = build_unary(&inner, OP_EXP, build_binary(&inner, OP_SUB, x, shift));
    build_store(&inner, kept, const_bool(b->fn, true), (Value *[]){place_in(&inner, each)}, exp);
    build_yield(&inner, NULL, 0);
}

/* Whether it is the exp(x − r(m)) of the running sums. */
static bool is_running_exp(const Op *op, const Op *maximum) {
    const Op *difference = op->kind == OP_EXP ? value_def(op_operand(op, 0), OP_SUB) : NULL;
    const Op *upper = difference ? value_def(op_operand(difference, 1), OP_MIN) : NULL;
    const Op *lower = upper ? value_def(op_operand(upper, 0), OP_MAX) : NULL;
    return lower && op_operand(lower, 0)->op == maximum && op_operand(difference, 0) == op_operand(maximum, 1);
}

/* With the final maximum in place of the running one, the running sums are plain sums. */
static void settle_sums(Op *maximum, Value *top, Value *kept) {
    FOR_OPS_SAFE(op, maximum->parent) {
        if (kept && is_running_exp(op, maximum))
            op_replace(op, load_kept(op, kept));
        else if (op->kind == OP_ACCUMULATE && op->operands.count == 3 && op_operand(op, 2)->op == maximum)
            op_remove_operand(op, 2);
    }
    FOR_OPS(op, maximum->parent)
        for (int i = 0; op->kind != OP_YIELD && i < op->operands.count; i++)
            if (op_operand(op, i)->op == maximum)
                op_set_operand(op, i, top);
}

/* With no `elements` of scratch, the exponentials are only spelled alike, for `share` to find. */
static void keep_in(const Survey *s, int64_t elements) {
    RepeatedExp found;
    find_last_repeat(s, NULL, &found);
    Op *maximum = found.maximum, *reduce = op_parent(maximum);
    Value *old_top = op_operand(found.difference, 1);
    Builder b = builder_before(reduce);
    Value *top = op_result(clone_op(&b, reduce, &(Map){.arena = s->arena}), old_top->index);
    Value *size = const_i64(b.fn, elements), *shift = build_finite_clamp(&b, top);
    Value *kept = elements ? build_scratch(&b, top->type, SPACE_POINT, &size, 1) : NULL;
    if (kept)
        build_keeping(&b, maximum, top, kept, s->arena);
    for (Op *op; (op = find_last_repeat(s, reduce, &found)) && found.maximum == maximum;) {
        b = builder_before(op_parent(op));
        Value *factor = build_unary(&b, OP_EXP, build_binary(&b, OP_SUB, shift, top));
        factor = found.divisor ? build_binary(&b, OP_DIV, factor, found.divisor) : factor;
        b = builder_before(op);
        Value *exp = kept ? load_kept(op, kept)
                          : build_unary(&b, OP_EXP, build_binary(&b, OP_SUB, op_operand(found.difference, 0), shift));
        op_replace(op, build_binary(&b, OP_MUL, exp, factor));
    }
    settle_sums(maximum, top, kept);
    value_replace(old_top, top);
}

/* Gives the launches where `condition` holds a copy of the grid, with these values replaced. */
static void add_keeping(const Survey *s, Value *condition, Map *values, int64_t elements) {
    if (value_is_int(condition, 0))
        return;
    Builder alternative = add_alternative(s->grid, condition);
    Survey copy = survey_grid(clone_op(&alternative, s->grid, values), s->target, s->arena);
    keep_in(&copy, elements);
}

static bool keep_if_short(Builder *b, const Survey *s) {
    RepeatedExp found;
    if (!prefers_teams(s) || s->team_scratch_bytes || !find_last_repeat(s, NULL, &found) ||
        !survey_host_knows_range(s, op_parent(found.maximum)))
        return false;
    const Op *reduce = op_parent(found.maximum);
    int64_t most = KEPT_BYTES / type_bytes(op_result(found.maximum, 0)->type), lanes = s->target->simd_lanes;
    Value *fits = build_binary_int(b, OP_LE, build_extent(b, reduce), most);
    if (value_is_int(loop_lo(reduce), 0)) {
        Map bounded = {.arena = s->arena}; // So that the schedule can see how short the row is.
        map_put(&bounded, loop_hi(reduce), build_binary_int(b, OP_MIN, loop_hi(reduce), lanes));
        add_keeping(s, build_binary_int(b, OP_LE, loop_hi(reduce), lanes), &bounded, 0);
    }
    add_keeping(s, fits, &(Map){.arena = s->arena}, most);
    return true;
}

bool pass_keep_exponentials(Function *fn, const Target *target) {
    if (!target->simd_lanes || !rewrite_grids(fn, target, keep_if_short))
        return false;
    pass_dce(fn);
    return true;
}
