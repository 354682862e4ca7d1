/* Remove what has no effect: ops, results, carries and accumulators that nothing needs, even if they need each other,
 * and scratch that is never read, with its stores.
 *
 * Marking starts from writes, checks and pinned ops. A check inside a reduce counts only if the reduce is needed: the
 * language lets a fault in an unused value go unreported. */
#include "compiler/ir/memory.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

typedef struct {
    Arena arena;
    bool *needed; // By value id. A carry's argument and result are needed together.
    Map live;     // A set of ops.
    ValueList pending;
    bool changed;
} Liveness;

static void need(Liveness *l, Value *value) {
    if (value_is_const(value) || l->needed[value->id])
        return;
    l->needed[value->id] = true;
    VEC_PUSH(&l->arena, &l->pending, value);
}

/* Whether each result can be removed by itself. */
static bool has_separate_results(const Op *op) { return op->kind == OP_IF || op->kind == OP_REDUCE || op_carries(op); }

static void keep(Liveness *l, Op *op);

static void keep_checks(Liveness *l, const Op *op) {
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            if (inner->kind == OP_CHECK)
                keep(l, inner);
            else if (inner->kind != OP_REDUCE)
                keep_checks(l, inner);
}

static void keep(Liveness *l, Op *op) {
    if (!op || map_get(&l->live, op))
        return;
    map_put(&l->live, op, op);
    keep(l, op_parent(op));
    int num_controls = op_carries(op) ? first_carry_operand(op) : op->operands.count;
    for (int i = 0; i < num_controls; i++)
        need(l, op_operand(op, i));
    if (op_carries(op))
        need(l, region_yielded(loop_body(op), 0));
    if (op->kind == OP_COMBINE)
        keep(l, op_region(op, 0)->last);
    if (op->kind == OP_REDUCE)
        keep_checks(l, op);
}

static void need_carry(Liveness *l, const Op *loop, int i) {
    need(l, op_operand(loop, first_carry_operand(loop) + i));
    need(l, loop_body(loop)->args.items[first_carry_arg(loop) + i]);
    need(l, region_yielded(loop_body(loop), 1 + i));
    need(l, op_result(loop, i));
}

static void need_sources(Liveness *l, const Value *value) {
    Op *op = value->op ? value->op : value->region->owner;
    keep(l, op);
    if (op_carries(op) && !value_loop(value)) {
        need_carry(l, op, value->op ? value->index : value->index - first_carry_arg(op));
    } else if (value->op && has_separate_results(op)) {
        VEC_FOR(region, &op->regions)
            need(l, region_yielded(*region, value->index));
    } else if (op->kind == OP_SCRATCH) {
        FOR_USES(use, value)
            if (op_has(use->user, WRITES))
                keep(l, use->user);
    }
}

static bool has_effect(const Op *op) {
    if (op_has(op, WRITES) && !op_has(op, PINNED))
        return op->kind == OP_DMA || op->kind == OP_WAIT || !value_def(access_array(op), OP_SCRATCH);
    return op->kind != OP_YIELD && op_has(op, PINNED);
}

static void mark(Liveness *l, const Function *fn) {
    FOR_NESTED_OPS(op, fn->body)
        if (has_effect(op) || (op->kind == OP_CHECK && !op_enclosing(op, OP_REDUCE)))
            keep(l, op);
    while (l->pending.count > 0)
        need_sources(l, l->pending.items[--l->pending.count]);
}

static void remove_sources(Op *op, int i) {
    VEC_FOR(region, &op->regions)
        op_remove_operand((*region)->last, op_carries(op) + i);
    if (op_carries(op))
        op_remove_operand(op, first_carry_operand(op) + i);
}

/* Erases the dead ops, and the operands that feed dead results. After this nothing uses a dead value. */
static void sweep_uses(Liveness *l, Region *region) {
    FOR_OPS_SAFE(op, region) {
        if (op->kind != OP_YIELD && !map_get(&l->live, op)) {
            op_erase(op);
            l->changed = true;
            continue;
        }
        for (int i = op->results.count - 1; i >= 0 && has_separate_results(op); i--)
            if (!l->needed[op_result(op, i)->id])
                remove_sources(op, i);
        VEC_FOR(inner, &op->regions)
            sweep_uses(l, *inner);
    }
}

static void sweep_results(Liveness *l, Op *op) {
    for (int i = op->results.count - 1; i >= 0; i--) {
        if (l->needed[op_result(op, i)->id])
            continue;
        op_remove_result(op, i);
        if (op_carries(op))
            region_remove_arg(loop_body(op), first_carry_arg(op) + i);
        l->changed = true;
    }
}

bool pass_dce(Function *fn) {
    Liveness l = {.live.arena = &l.arena};
    l.needed = ARENA_ARRAY(&l.arena, bool, fn->num_values);
    mark(&l, fn);
    sweep_uses(&l, fn->body);
    FOR_NESTED_OPS(op, fn->body)
        if (has_separate_results(op))
            sweep_results(&l, op);
    arena_release(&l.arena);
    return l.changed;
}
