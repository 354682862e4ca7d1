/* A filter excuses its term from bounds checks, so they cannot simply move to the range's ends. But if both ends are
 * in range, no excuse is needed, and every target may load every source:
 *
 *   reduce %s in 0..%n {                         if (in_range 0, %W) and (in_range %n - 1, %W) {
 *     check (in_range %s, %W) or %s == %t   =>     reduce %s in 0..%n { load %x[%s] … }
 *     load %x[%s] if %s != %t and …              } else { the loop as it was, one index at a time }
 */
#include "codegen/schedule/reshape/free_sources.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/variation.h"

/* The bounds in a loop's checks that hold throughout if they hold at its ends, for all targets alike. */
static ValueList find_bounds(const Survey *s, Variation *variation, const Op *targets) {
    ValueList bounds = {0};
    FOR_OPS(op, loop_body(variation->loop)) {
        Parts parts = op->kind == OP_CHECK ? parts_of(op_operand(op, 0), OP_OR) : (Parts){0};
        for (int i = 0; i < parts.count; i++) {
            const Op *bound = value_def(parts.items[i], OP_IN_RANGE);
            if (bound && op_parent(bound) == variation->loop && !depends_on(&s->deps, parts.items[i], targets) &&
                variation_of(variation, op_operand(bound, 0)) & MONOTONE &&
                variation_of(variation, op_operand(bound, 1)) & INVARIANT)
                VEC_PUSH(s->arena, &bounds, parts.items[i]);
        }
    }
    return bounds;
}

/* Puts the loop in the `else` of a new `if`, and returns its copy in the other branch. */
static Op *branch_around(Op *loop, Value *condition, Map *copies) {
    Builder b = builder_before(loop);
    Op *branch = build_if(&b, condition);
    VEC_FOR(result, &loop->results)
        value_replace(*result, op_add_result(branch, (*result)->type));
    b = builder_at_end(op_region(branch, 0), loop->span);
    Op *copy = clone_op(&b, loop, copies);
    build_yield(&b, copy->results.items, copy->results.count);
    op_move(loop, op_region(branch, 1), NULL);
    b = builder_after(loop);
    build_yield(&b, loop->results.items, loop->results.count);
    return copy;
}

/* Returns the loop that usually runs. */
static Op *drop_bounds(const Survey *s, Op *loop, const Op *targets, Prover *prover) {
    Variation variation = {loop, &prover->ranges, {.arena = s->arena}};
    ValueList bounds = find_bounds(s, &variation, targets);
    if (!bounds.count)
        return loop;
    Builder b = builder_before(loop);
    Value *ends[] = {loop_lo(loop), build_binary_int(&b, OP_SUB, loop_hi(loop), 1)}, *hold = const_bool(b.fn, true);
    VEC_FOR(bound, &bounds)
        for (int end = 0; end < COUNT_OF(ends); end++)
            hold = build_binary(&b, OP_AND, hold, build_at_step(&variation, *bound, ends[end]));
    Map copies = {.arena = s->arena};
    Op *copy = branch_around(loop, hold, &copies);
    VEC_FOR(bound, &bounds)
        value_replace(clone_lookup(b.fn, &copies, *bound), const_bool(b.fn, true));
    op_set_attr(loop, ATTR_IN_ORDER, 1);
    return copy;
}

/* Whether the value has no effect where the filter is false. */
static bool is_filtered(const Value *value, const Value *filter, Map *seen) {
    if (map_get(seen, value))
        return true;
    map_put(seen, value, (void *)value);
    FOR_USES(use, value) {
        const Op *user = use->user;
        bool is_chosen = user->kind == OP_SELECT && op_operand(user, 2) != value;
        if ((is_chosen || op_has(user, ACCUMULATES)) && op_operand(user, 0) != value &&
            parts_include(op_operand(user, 0), OP_AND, filter))
            continue;
        if (!op_has(user, ELEMENTWISE) || !is_filtered(op_result(user, 0), filter, seen))
            return false;
    }
    return true;
}

static bool is_in_range(Prover *prover, const Op *load) {
    prover_enter(prover, load);
    for (int axis = 0; axis < access_num_indices(load); axis++)
        if (!prover_shows_in_range(prover, access_index(load, axis), array_size(access_array(load), axis)))
            return false;
    return true;
}

static void drop_predicate(const Survey *s, Op *load, Prover *prover) {
    if (!array_is_read_only(access_array(load)) || !is_in_range(prover, load))
        return;
    Parts parts = parts_of(access_predicate(load), OP_AND);
    for (int i = 0; i < parts.count; i++)
        if (!is_filtered(op_result(load, 0), parts.items[i], &(Map){.arena = s->arena}))
            return;
    op_set_operand(load, 1, const_bool(op_function(load), true));
}

void free_sources(const Survey *s, Op *loop, const Op *targets) {
    Prover *prover = prover_create(s->arena);
    loop = drop_bounds(s, loop, targets, prover);
    FOR_OPS(op, loop_body(loop))
        if (op->kind == OP_LOAD)
            drop_predicate(s, op, prover);
}
